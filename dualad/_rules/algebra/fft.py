"""Fourier transforms. They are linear, so the tangent of a transform is the tangent's transform."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualad._rules.kinds import moves_data, primitive
from dualad._tangents import Tangent, apply_linear

Step = tuple[Any, int | None, int]  # a transform along one axis, its `n`, and that axis

moves_data(np.fft.fftshift, np.fft.ifftshift)


def _transformed(da: Tangent, steps: list[Step], norm: Any, shape: tuple[int, ...]) -> Tangent:
    """The axes that no step touches go first, so that they index blocks which stay apart."""
    touched = {axis % da.ndim for _, _, axis in steps}
    order = sorted(range(da.ndim), key=touched.__contains__)

    def fft(d: Any) -> Any:
        for function, n, axis in steps:
            d = function(d, n, order.index(axis % da.ndim) + 1, norm)
        return d

    moved = tuple(shape[axis] for axis in order)
    result = apply_linear(fft, da.transpose(tuple(order)), moved, da.ndim - len(touched))
    return result.transpose(tuple(map(order.index, range(da.ndim))))


def _along_one_axis(function: Any) -> None:
    @primitive(function, linear=True)
    def rule(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Any:
        value = function(a, n, axis, norm)
        return value, lambda da: _transformed(da, [(function, n, axis)], norm, value.shape)


def _along_several(function: Any, last: Any, others: Any, default: Any) -> None:
    """`last` runs along the last of the axes, and `others` along the rest."""

    @primitive(function, linear=True)
    def rule(a: Any, s: Any = None, axes: Any = default, norm: Any = None, out: Any = None) -> Any:
        value = function(a, s, axes, norm)

        def tangent_of(da: Tangent) -> Tangent:
            along = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
            lengths = [a.shape[axis] for axis in along]
            if s is not None:
                lengths = [whole if n == -1 else n for n, whole in zip(s, lengths)]
            elif last is np.fft.irfft:
                lengths[-1] = 2 * (lengths[-1] - 1)
            steps = list(zip([others] * (len(along) - 1) + [last], lengths, along))
            return _transformed(
                da, steps if last is np.fft.irfft else steps[::-1], norm, value.shape
            )

        return value.copy() if value is a else value, tangent_of


for _name in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    _along_one_axis(getattr(np.fft, _name))
for _name in "fft", "ifft", "rfft", "irfft":
    _parts = getattr(np.fft, _name), getattr(np.fft, _name.replace("r", ""))
    _along_several(getattr(np.fft, _name + "2"), *_parts, (-2, -1))
    _along_several(getattr(np.fft, _name + "n"), *_parts, None)
