"""The sums of exponentials of `dualad.scipy.special`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped, typed, where
from dualad._jit.lowering.reductions import axes_of, without
from dualad._types import Axis
from dualad.scipy import special


def _below_peak(a: ArrayLike, axis: Axis) -> tuple[Captured, Captured, Captured]:
    """The peak, the entries less that, and the sum of the exponentials of those, less 1.

    The peak is the mean of the entries that tie. It varies with them, so that a weight near 1 gets
    its slope from the small ones.
    """
    a = lifted(a)
    if a.dtype.kind != "f" or not a.size or not a.ndim:
        raise NotLowered
    value = np.max(stopped(a), axis, keepdims=True)
    lower_if_finite(value)
    wins = stopped(a) == value
    count = np.sum(wins, axis, a.dtype, keepdims=True)
    peak = value + np.sum(where(wins, a - value, 0), axis, keepdims=True) / count
    below = a - peak
    terms = np.exp(below)
    return peak, below, np.sum(terms - wins, axis, keepdims=True) + (count - 1)


@lowers(special.logsumexp)
def _logsumexp(
    a: ArrayLike, axis: Axis = None, b: ArrayLike | None = None, keepdims: bool = False
) -> Captured:
    if b is not None:
        if np.result_type(a := lifted(a), b := lifted(b), np.float32) != a.dtype or b.imaginary:
            raise NotLowered
        lower_unless(~(stopped(b) > 0), "weights keep being zero or negative")
        a = a + np.log(typed(b, a.dtype))
    peak, below, rest = _below_peak(a, axis)
    return without(peak + np.log1p(rest), axes_of(below, axis), keepdims)


@lowers(special.softmax)
def _softmax(x: ArrayLike, axis: Axis = None) -> Captured:
    _, below, rest = _below_peak(x, axis)
    return np.exp(below) / (1 + rest)


@lowers(special.log_softmax)
def _log_softmax(x: ArrayLike, axis: Axis = None) -> Captured:
    _, below, rest = _below_peak(x, axis)
    return below - np.log1p(rest)


lowers(special.softplus)(lambda x: np.logaddexp(0, lifted(x)))
