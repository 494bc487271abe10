"""Fourier transforms. They are linear, so a tangent goes through the very same call."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from types import EllipsisType

import numpy as np
from numpy.fft import _pocketfft_umath as loops  # type: ignore[attr-defined]
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, empty, lifted, steps_like
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.recorder import recorder
from dualad._jit.capture.ties import lower_if_finite
from dualad._jit.lowering.elementwise import typed
from dualad._jit.lowering.gufuncs import paired, unpaired
from dualad._jit.program import FLOAT, Call
from dualad._jit.routines import Gufunc, Linear
from dualad._tangents.numeric import Array

_COMPLEX = np.dtype(complex)


@dataclasses.dataclass(frozen=True)
class _Fourier(Gufunc, Linear):
    """Along the last axis, of a signal with this `length`."""

    length: int = 0

    @classmethod
    def of(cls, is_inverse: bool, is_real: bool, n: int, scale: float) -> _Fourier:
        if not is_real:
            return cls(
                loops.ifft if is_inverse else loops.fft, "Dd->D", ((n,),), (scale,), length=n
            )
        if is_inverse:
            return cls(loops.irfft, "Dd->d", ((n,),), (scale,), length=n)
        ufunc = loops.rfft_n_odd if n % 2 else loops.rfft_n_even
        return cls(ufunc, "dd->D", ((n // 2 + 1,),), (scale,), length=n)

    @property
    def adjoint(self) -> _Fourier:
        is_inverse = self.ufunc in (loops.ifft, loops.irfft)
        return self.of(not is_inverse, self.types != "Dd->D", self.length, *self.numbers)

    def weights(self) -> tuple[Array | float, Array | float]:
        """Each entry of half a spectrum stands for its conjugate too, but for those at the ends."""
        k = np.arange(self.length // 2 + 1)[:, None]
        twice = np.where((k > 0) & (2 * k < self.length), 2.0, 1.0)
        return twice if self.types == "Dd->d" else 1.0, twice if self.types == "dd->D" else 1.0

    def along(self, x: Captured, axis: int) -> Captured:
        """The axis counts from the start. Complex arrays are paired."""
        takes_pairs, gives_pairs = self.types[0] == "D", self.types[-1] == "D"
        x = _resized(x, axis, self.length // 2 + 1 if self.types == "Dd->d" else self.length)
        shape = [*x.shape[: x.ndim - takes_pairs]]
        shape[axis], last = self.shapes[0][0], len(shape) - 1
        made = empty((*shape, *[2] * gives_pairs), FLOAT)
        given, result = (z.moved(axis, last).as_view() for z in (x, made))
        recorder().call(Call(self, [given], [result]))
        return made


def _resized(z: Captured, axis: int, length: int) -> Captured:
    rows = z.moved(axis)[:length]
    widths = [(0, length - len(rows)), *[(0, 0)] * (z.ndim - 1)]
    return lifted(np.pad(rows, widths) if len(rows) < length else rows).moved(0, axis)


def _transform(
    keeps_layout: bool,
    is_inverse: bool,
    is_real: bool,
    axes: Sequence[int] | None,
    a: object,
    lengths: Sequence[int] | None = None,
    norm: str | None = None,
) -> Captured:
    x = lifted(a)
    takes_reals, gives_reals = is_real and not is_inverse, is_real and is_inverse
    if x.dtype.kind not in "fc" or not x.size or (takes_reals and x.imaginary):
        raise NotLowered
    axes = range(-len(lengths) if lengths else -x.ndim, 0) if axes is None else axes
    axes = normalize_axis_tuple(axes, x.ndim, None, True)
    if not axes or len(set(axes)) < len(axes):
        raise NotLowered
    sizes = [x.shape[axis] for axis in axes]
    if gives_reals:
        sizes[-1] = 2 * sizes[-1] - 2
    sizes = sizes if lengths is None else [int(n) for n in lengths]
    if min(sizes) < 1:
        raise NotLowered
    lower_if_finite(x)
    z = paired(typed(x, FLOAT if takes_reals else _COMPLEX))
    power = 0.5 if norm == "ortho" else (norm == "forward") != is_inverse
    for axis, n in [*zip(axes, sizes)][:: 1 if gives_reals else -1]:
        z = _Fourier.of(is_inverse, is_real and axis == axes[-1], n, 1 / n**power).along(z, axis)
    dtype = np.finfo(x.dtype).dtype if gives_reals else np.promote_types(x.dtype, "F")
    z = z if gives_reals else unpaired(z)
    made = empty(
        z.shape, dtype, steps_like(x.viewed(0, z.shape, x.steps)) if keeps_layout else None
    )
    made[...] = z
    return made


def _along_one(
    kind: tuple[bool, bool, bool],
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
) -> Captured:
    return _transform(*kind, [axis], a, n if n is None else [n], norm)


def _along_several(
    kind: tuple[bool, bool, bool],
    usual: Sequence[int] | None,
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | EllipsisType | None = ...,
    norm: str | None = None,
) -> Captured:
    return _transform(*kind, usual if axes is ... else axes, a, s, norm)


def register(module: object) -> None:
    for name in "fft", "ifft", "rfft", "irfft":
        kind = module is np.fft, name.startswith("i"), "r" in name
        lowers(getattr(module, name))(functools.partial(_along_one, kind))
        lowers(getattr(module, f"{name}2"))(functools.partial(_along_several, kind, (-2, -1)))
        lowers(getattr(module, f"{name}n"))(functools.partial(_along_several, kind, None))


register(np.fft)
