"""Fourier transforms. They are linear, so the tangent of a transform is the tangent's transform."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from dualad._rules.kinds import Linearized, moves_data, primitive
from dualad._tangents import LinearMap, Tangent
from dualad._tangents.numeric import Array

Transform = Callable[..., Array]
Pass = tuple[Transform, int | None, int]  # a transform along one axis, its `n`, and that axis
_FROM_HALF = np.fft.irfft, np.fft.hfft  # from half a spectrum to a real signal
_TO_HALF = np.fft.rfft, np.fft.ihfft
_INVERSES: dict[Transform, Transform] = {np.fft.fft: np.fft.ifft, **dict(zip(_FROM_HALF, _TO_HALF))}  # type: ignore[arg-type]
_INVERSES |= {inverse: function for function, inverse in _INVERSES.items()}
_OTHER_WAY = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}

moves_data(np.fft.fftshift, np.fft.ifftshift)


def _transformed(
    da: Tangent, steps: list[Pass], norm: str | None, shape: tuple[int, ...]
) -> Tangent:
    """The axes that no step touches go first, so that they index blocks which stay apart."""
    ndim = da.ndim
    touched = {axis % ndim for _, _, axis in steps}
    order, batch = sorted(range(ndim), key=touched.__contains__), ndim - len(touched)
    da, shape = da.transpose(tuple(order)), tuple(shape[axis] for axis in order)
    steps = [(function, n, order.index(axis % ndim) - ndim) for function, n, axis in steps]

    def fft(d: Array) -> Array:
        for function, n, axis in steps:
            d = function(d, n, axis, norm)
        return d

    lengths = list(da.shape)  # along its axis, of what each step reads
    read = []
    for function, n, axis in steps:
        read.append(length := lengths[axis])
        full = n or (2 * (length - 1) if function in _FROM_HALF else length)
        lengths[axis] = full // 2 + 1 if function in _TO_HALF else full

    def adjoint(g: Array) -> Array:
        for (function, n, axis), length in zip(steps[::-1], read[::-1]):
            g = _adjoint(function, g, n, axis, norm, length)
        return g

    is_complex = steps[-1][0] not in _FROM_HALF if steps else None
    result = da.apply(LinearMap(fft, adjoint, shape, batch, is_complex))
    return result.transpose(tuple(map(order.index, range(ndim))))


def _adjoint(
    function: Transform, g: Array, n: int | None, axis: int, norm: str | None, length: int
) -> Array:
    """The adjoint of one transform, whose input has this length along the axis.

    That of a full transform is its inverse, scaled the other way. The others cut its matrix, or
    use its rows twice.
    """
    norm, back = _OTHER_WAY[norm], _INVERSES[function]
    if function in _TO_HALF:
        h = back(g / _uses(n or length, axis), n or length, axis, norm)
    elif function in _FROM_HALF:
        h = back(g.real, None, axis, norm) * _uses(g.shape[axis], axis)
    else:
        h = back(g, None, axis, norm)
    have, after = h.shape[axis], (slice(None),) * (-1 - axis)
    if have >= length:
        return h if have == length else h[(..., slice(length), *after)]  # type: ignore[arg-type]
    return np.concatenate(
        [h, np.zeros((*h.shape[:axis], length - have, *h.shape[axis:][1:]))], axis
    )


def _uses(n: int, axis: int) -> np.ndarray:
    """How often each frequency of half a spectrum occurs in the whole one."""
    uses = np.full(n // 2 + 1, 2.0)
    uses[0], uses[n // 2] = 1, 1 + n % 2 if n > 1 else 1
    return uses.reshape((-1, *(1,) * (-1 - axis)))


def _along_one_axis(function: Transform) -> None:
    @primitive(function, linear=True)
    def rule(
        a: Array, n: int | None = None, axis: int = -1, norm: str | None = None, out: None = None
    ) -> Linearized:
        value = function(a, n, axis, norm)
        return value, lambda da: _transformed(da, [(function, n, axis)], norm, value.shape)


def _along_several(
    function: Transform, last: Transform, others: Transform, default: Sequence[int] | None
) -> None:
    """`last` runs along the last of the axes, and `others` along the rest."""

    @primitive(function, linear=True)
    def rule(
        a: Array,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = default,
        norm: str | None = None,
        out: None = None,
    ) -> Linearized:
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
