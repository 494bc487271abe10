"""Convolution and correlation: full[k] = sum over j of a[k - j] v[j], linear in a and in v."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from dualad._dual import as_array
from dualad._rules.kinds import composed, multilinear
from dualad._tangents import LinearMap, Tangent, iota
from dualad._tangents.numeric import Array


@composed(np.convolve)
def _convolve(a: ArrayLike, v: ArrayLike, mode: Literal["valid", "same", "full"] = "full") -> Array:
    a, v = np.atleast_1d(as_array(a), as_array(v))

    def partial(i: int, factors: list[Any]) -> Tangent:
        length = _length(len(a), len(v), mode)
        return _convolved(factors[i], factors[1 - i], (len(a) + len(v) - 1 - length) // 2, length)

    return multilinear(lambda x, y: np.convolve(x, y, mode), (a, v), partial)


@composed(np.correlate)
def _correlate(
    a: ArrayLike, v: ArrayLike, mode: Literal["valid", "same", "full"] = "valid"
) -> Array:
    a, v = as_array(a), as_array(v)

    def partial(i: int, factors: list[Any]) -> Tangent:
        factors = [factors[0], factors[1][::-1].conj()]
        length = _length(len(a), len(v), mode)
        # NumPy cuts the odd one from the other end if v is longer.
        spare = len(a) + len(v) - 1 - length
        return _convolved(factors[i], factors[1 - i], (spare + (len(v) > len(a))) // 2, length)

    return multilinear(lambda x, y: np.correlate(x, y, mode), (a, v), partial)


def _length(m: int, n: int, mode: Literal["valid", "same", "full"]) -> int:
    """NumPy has several spellings for each mode, and tells them apart on a small example."""
    return [abs(m - n) + 1, max(m, n), m + n - 1][len(np.correlate([1, 1], [1, 1], mode)) - 1]


def _convolved(t: Tangent, c: Array, start: int, length: int) -> Tangent:
    """Entries `start` to `start + length` of the full convolution of a tangent with a constant."""
    taps = min(t.size, len(c))
    step = _by_direction(t, c.copy(), start, length)
    return t.apply_band(step, taps, lambda t: _as_band(t, c, start, length))


def _as_band(t: Tangent, c: Array, start: int, length: int) -> Tangent:
    """Each entry of the result is a window on the longer operand, times the shorter."""
    n, m = t.size, len(c)
    taps = min(m, n)
    windows = sliding_window_view(iota(start + length + taps - 1)[start:], taps)
    if m > n:
        border = np.zeros(taps - 1)
        return np.concatenate([border, c, border])[windows] @ t[::-1]
    parts = [(taps - 1, None), (n, t), (taps - 1, None)]
    padded = t.tag.concatenate((n + 2 * taps - 2,), parts, 0)
    if taps > 8:
        return padded.take(windows) @ c[::-1]
    shifted = (padded[start + j : start + j + length] * c[-1 - j] for j in range(taps))
    return sum(shifted, next(shifted))


def _by_direction(t: Tangent, c: Array, start: int, length: int) -> LinearMap:
    n = t.size

    def convolve(d: Array) -> Array:
        return np.stack([_part(row, c, start, length) for row in d])

    def correlate(g: Array) -> Array:
        return np.stack([_part(row, c[::-1].conj(), len(c) - 1 - start, n) for row in g])

    is_complex = t.is_complex() or c.dtype.kind == "c"
    return LinearMap(convolve, correlate, (length,), 0, is_complex, c.nbytes)


def _part(a: Array, v: Array, start: int, length: int) -> Array:
    """The mode "valid" spares the ends, which are most of the work for operands of one length."""
    skipped = min(len(a), len(v)) - 1
    if skipped <= start and start + length <= max(len(a), len(v)):
        return np.convolve(a, v, "valid")[start - skipped : start - skipped + length]
    return np.convolve(a, v)[start : start + length]
