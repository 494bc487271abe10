"""Fourier transforms. They are linear, so a tangent goes through the very same call."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, empty, joined, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.recorder import recorder
from dualad._jit.capture.ties import lower_if_finite
from dualad._jit.lowering.elementwise import typed
from dualad._jit.program import Call
from dualad._jit.routines import Linear
from dualad._types import Integers

_COMPLEX = np.dtype(complex)


@dataclasses.dataclass(frozen=True)
class _Fourier(Linear):
    """The plain sums, of a real and an imaginary part. `axes` count from the end."""

    axes: tuple[int, ...]
    is_inverse: bool
    linear = 2

    @property
    def adjoint(self) -> _Fourier:
        return _Fourier(self.axes, not self.is_inverse)

    def __call__(self, wanted: Sequence[int], *arrays: np.ndarray) -> list[np.ndarray]:
        from scipy import fft

        z, norm = joined(*arrays), "forward" if self.is_inverse else "backward"
        if len(self.axes) > 1:
            z = (fft.ifftn if self.is_inverse else fft.fftn)(z, None, self.axes, norm, True)
        else:
            z = (fft.ifft if self.is_inverse else fft.fft)(z, None, self.axes[0], norm, True)
        return [z.imag if i else z.real for i in wanted]


def _summed(parts: Sequence[Captured], axes: tuple[int, ...], is_inverse: bool) -> Captured:
    made = empty(parts[0].shape, _COMPLEX)
    ins, outs = ([x.as_view() for x in side] for side in (parts, made.parts()))
    recorder().call(Call(_Fourier(axes, is_inverse), ins, outs))
    return made


def _resized(z: Captured, axis: int, length: int) -> Captured:
    rows = z.moved(axis)[:length]
    widths = [(0, length - len(rows)), *[(0, 0)] * (z.ndim - 1)]
    return lifted(np.pad(rows, widths) if len(rows) < length else rows).moved(0, axis)


def _transform(
    is_inverse: bool,
    is_real: bool,
    axes: Any,
    a: object,
    lengths: Any = None,
    norm: str | None = None,
) -> Captured:
    """A real transform is a complex one, of which half is dropped or filled in."""
    x = lifted(a)
    if (
        x.dtype not in (float, complex)
        or not x.size
        or (is_real and not is_inverse and x.imaginary)
    ):
        raise NotLowered
    axes = range(-len(lengths) if lengths else -x.ndim, 0) if axes is None else axes
    axes = tuple([axis - x.ndim for axis in normalize_axis_tuple(axes, x.ndim, None, True)])
    if not axes or len(set(axes)) < len(axes):
        raise NotLowered
    sizes = [x.shape[axis] for axis in axes]
    if is_real and is_inverse:
        sizes[-1] = 2 * sizes[-1] - 2
    sizes = sizes if lengths is None else [int(n) for n in lengths]
    if min(sizes) < 1:
        raise NotLowered
    lower_if_finite(x)
    z, half = typed(x, _COMPLEX), sizes[-1] // 2 + 1
    if is_real and is_inverse:  # each entry but those at the ends stands for its conjugate too
        twice = np.where((np.arange(half) > 0) & (2 * np.arange(half) < sizes[-1]), 2.0, 1.0)
        z = _resized(z, axes[-1], half) * twice.reshape(-1, *[1] * ~axes[-1])
    for axis, length in zip(axes, sizes):
        z = _resized(z, axis, length)
    z = _summed(z.parts(), axes, is_inverse)
    if is_real:
        z = z.real if is_inverse else _resized(z, axes[-1], half)
    if is_real and not is_inverse and len(axes) == 1:  # or else rounding would pick a phase
        z.imag.moved(axes[0])[:: half if sizes[0] % 2 else half - 1] = 0
    power = 0.5 if norm == "ortho" else (norm == "forward") != is_inverse
    return z / math.prod(sizes) ** power if power else z.copy()


def _along_one(
    kind: tuple[bool, bool],
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
) -> Captured:
    return _transform(*kind, [axis], a, n if n is None else [n], norm)


def _along_several(
    kind: tuple[bool, bool],
    usual: object,
    a: object,
    s: Integers | None = None,
    axes: object = ...,
    norm: str | None = None,
) -> Captured:
    return _transform(*kind, usual if axes is ... else axes, a, s, norm)


def register(module: object) -> None:
    for name in "fft", "ifft", "rfft", "irfft":
        kind = name.startswith("i"), "r" in name
        lowers(getattr(module, name))(functools.partial(_along_one, kind))
        lowers(getattr(module, f"{name}2"))(functools.partial(_along_several, kind, (-2, -1)))
        lowers(getattr(module, f"{name}n"))(functools.partial(_along_several, kind, None))


register(np.fft)
