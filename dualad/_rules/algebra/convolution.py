"""Convolution and correlation: full[k] = sum over j of a[k - j] v[j], linear in a and in v."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dualad._dual import as_array
from dualad._rules.kinds import composed, multilinear
from dualad._tangents import Tangent, apply_linear, concatenate, iota

_FEW_TAPS = 4  # up to here a band costs no more than a call to NumPy for each direction


@composed(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.atleast_1d(as_array(a), as_array(v))

    def partial(i: int, factors: list[Any]) -> Tangent:
        length = _length(len(a), len(v), mode)
        return _convolved(factors[i], factors[1 - i], (len(a) + len(v) - 1 - length) // 2, length)

    return multilinear(lambda x, y: np.convolve(x, y, mode), (a, v), partial)


@composed(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = as_array(a), as_array(v)

    def partial(i: int, factors: list[Any]) -> Tangent:
        factors = [factors[0], factors[1][::-1].conj()]
        length = _length(len(a), len(v), mode)
        spare = (
            len(a) + len(v) - 1 - length
        )  # NumPy cuts the odd one from the other end if v is longer
        return _convolved(factors[i], factors[1 - i], (spare + (len(v) > len(a))) // 2, length)

    return multilinear(lambda x, y: np.correlate(x, y, mode), (a, v), partial)


def _length(m: int, n: int, mode: Any) -> int:
    """NumPy has several spellings for each mode, and tells them apart on a small example."""
    return [abs(m - n) + 1, max(m, n), m + n - 1][len(np.correlate([1, 1], [1, 1], mode)) - 1]


def _convolved(t: Tangent, c: Any, start: int, length: int) -> Tangent:
    """Entries `start` to `start + length` of the full convolution of a tangent with a constant."""
    n, m = t.size, len(c)
    taps = min(m, n)
    if taps > _FEW_TAPS and (t.tag.count < taps or not t.tag.fits(taps * length)):
        return _by_direction(t, c.copy(), start, length)
    # A band: each entry of the result is a window on the longer operand, times the shorter.
    windows = sliding_window_view(iota(start + length + taps - 1)[start:], taps)
    if m > n:
        border = np.zeros(taps - 1)
        return np.concatenate([border, c, border])[windows] @ t[::-1]
    parts = [(taps - 1, None), (n, t), (taps - 1, None)]
    padded = concatenate(t.tag, (n + 2 * taps - 2,), parts, 0)
    if taps > 8:
        return padded.take(windows) @ c[::-1]
    shifted = (padded[start + j : start + j + length] * c[-1 - j] for j in range(taps))
    return sum(shifted, next(shifted))


def _by_direction(t: Tangent, c: Any, start: int, length: int) -> Tangent:
    # "valid" spares the ends, which are most of the work when the operands are equally long.
    valid = length == abs(t.size - len(c)) + 1
    wanted = slice(None) if valid else slice(start, start + length)

    def convolve(d: Any) -> Any:
        return np.stack([np.convolve(row, c, "valid" if valid else "full")[wanted] for row in d])

    def transposed(weights: Any) -> Any:
        first = len(c) - 1 - start
        return np.convolve(weights, c[::-1])[first : first + t.size]

    real = c.dtype.kind != "c"
    return apply_linear(convolve, t, (length,), 0, transposed if real else None)
