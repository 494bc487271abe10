"""Fourier transforms. They are linear, so the tangent of a transform is the tangent's transform."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dualad._rules.algebra.matrices import Map
from dualad._rules.kinds import moves_data, primitive
from dualad._tangents import Tangent, apply_linear, concatenate

Step = tuple[Any, int | None, int]  # a transform along one axis, its `n`, and that axis
_FROM_HALF = np.fft.irfft, np.fft.hfft  # from half a spectrum to a real signal
_LARGE = 2**22  # entries from which a dense tangent is worth avoiding

moves_data(np.fft.fftshift, np.fft.ifftshift)


def _transformed(da: Tangent, steps: list[Step], norm: Any, shape: tuple[int, ...]) -> Tangent:
    """The axes that no step touches go first, so that they index blocks which stay apart."""
    ndim = da.ndim
    touched = {axis % ndim for _, _, axis in steps}
    order, batch = sorted(range(ndim), key=touched.__contains__), ndim - len(touched)
    da, shape = da.transpose(tuple(order)), tuple(shape[axis] for axis in order)
    steps = [(function, n, order.index(axis % ndim) - ndim) for function, n, axis in steps]

    def fft(d: Any) -> Any:
        for function, n, axis in steps:
            d = function(d, n, axis, norm)
        return d

    def transposed(weights: Any) -> Any:
        for function, n, axis in reversed(steps):
            weights = _transposed(function, weights, n, axis, norm, da.shape[axis])
        return weights

    large = da.size * da.tag.count > _LARGE and math.prod(da.shape[batch:]) > 16
    if large and not da.tag.few and len(touched) == len(steps):
        result = _as_real_map(fft, transposed, da, shape, batch, steps[-1][0] in _FROM_HALF)
    else:
        result = apply_linear(fft, da, shape, batch)
    return result.transpose(tuple(map(order.index, range(ndim))))


def _transposed(function: Any, g: Any, n: int | None, axis: int, norm: Any, length: int) -> Any:
    """The h for which Re(g . function(x)) = Re(h . x), where x has this length along the axis.

    The matrix of a full transform is symmetric. The others cut it, or use its rows twice.
    """
    from_half = function in _FROM_HALF
    n = g.shape[axis] if from_half else n or length
    full = np.fft.fft if function in (np.fft.fft, np.fft.rfft, np.fft.hfft) else np.fft.ifft
    h = np.moveaxis(full(g, n, axis, norm), axis, -1)
    if from_half:
        k = np.arange(n // 2 + 1)
        h = h[..., : len(k)] * np.where((k == 0) | (2 * k == n), 1.0, 2.0)
    unread = np.zeros((*h.shape[:-1], max(length - h.shape[-1], 0)))
    return np.moveaxis(np.concatenate([h[..., :length], unread], -1), -1, axis)


def _as_real_map(
    f: Map, transposed: Map, t: Tangent, shape: Any, batch: int, real: bool
) -> Tangent:
    """With real and imaginary parts on a last axis, a gradient can pass without going dense."""
    parts = [t.real, t.imag] if t.is_complex() else [t]
    pairs = [(1, part[..., None]) for part in parts]
    planes = concatenate(t.tag, (*t.shape, len(parts)), pairs, t.ndim)

    def fft(d: Any) -> Any:
        y = f(d[..., 0] + 1j * d[..., 1] if len(parts) == 2 else d[..., 0])
        return y if real else np.stack([y.real, y.imag], -1)

    def pull(g: Any) -> Any:
        if g.dtype.kind == "c":
            return pull(g.real) + 1j * pull(g.imag)
        h = transposed(g if real else g[..., 0] - 1j * g[..., 1])
        return np.stack([h.real, -h.imag][: len(parts)], -1)

    result = apply_linear(fft, planes, shape if real else (*shape, 2), batch, pull)
    return result if real else result[..., 0] + result[..., 1] * 1j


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
