"""Factors and solves for a long stack of small matrices, with the stack in the lanes of vectors.

A call of LAPACK for each matrix would take longer than its arithmetic. Rounding may decide whether
a matrix is singular, so one that is nearly so fails, and a careful capture calls LAPACK.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dualad._jit.capture.array import viewing
from dualad._jit.capture.recorder import Recorder
from dualad._jit.program import Call, Step
from dualad._jit.routines import Routine
from dualad._tangents.numeric import Array

_LARGEST, _SHORTEST = 8, 16  # the side of a matrix, and the length of a stack
_MOST_ROWS = 400  # of all matrices together, since each takes some steps
_CANCELLED = 1e-11  # the product of the shares that cancellation has left of the pivots

# In the functions below, the two axes of a matrix come first. They work in their last argument.


def _from(k: int, a: Array) -> Array:
    return np.arange(k, len(a)).reshape(-1, *[1] * (a.ndim - 1))


def _swap(a: Array, k: int, other: Array) -> None:
    is_other, own = _from(k, a) == other, a[k].copy()
    pivot = np.sum(np.where(is_other, a[k:], 0), 0)
    a[k + 1 :], a[k] = np.where(is_other[1:], own, a[k + 1 :]), pivot


def _getrf(transposed: bool, a: Array) -> list[Array]:
    n, left = len(a), np.ones(())
    pivots = np.full_like(a[:, :1], n, np.int64)
    for k in range(n):
        if k < n - 1:
            sizes = abs(a[k:, k : k + 1])
            other = np.min(np.where(sizes == np.max(sizes, 0), _from(k, a), n - 1), 0)
            pivots[k] = other + 1
            _swap(a, k, other)
        if k:
            left = left * abs(a[k, k]) / np.max(abs(a[: k + 1, k]), 0)
            a[k, k] = np.where(left > _CANCELLED, a[k, k], 0)
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return [a, pivots]


def _potrf(transposed: bool, a: Array) -> list[Array]:
    sizes, left = [abs(a[k, k]) for k in range(len(a))], np.ones(())
    for k in range(len(a)):
        left = left * np.maximum(a[k, k], 0) / sizes[k]
        a[k:, k] /= np.sqrt(a[k, k])
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k + 1 :, k]
    return [a, ~(left > _CANCELLED)]


def _substitute(a: Array, b: Array, is_lower: bool, has_diagonal: bool = True) -> None:
    for k in range(len(a))[:: 1 if is_lower else -1]:
        rest = slice(k + 1, None) if is_lower else slice(k)
        if has_diagonal:
            b[k] /= a[k, k]
        b[rest] -= a[rest, k, None] * b[k]


def _trtrs(transposed: bool, a: Array, b: Array) -> list[Array]:
    _substitute(a.swapaxes(0, 1) if transposed else a, b, not transposed)
    return [b]


def _getrs(transposed: bool, a: Array, pivots: Array, b: Array) -> list[Array]:
    a, swaps = a.swapaxes(0, 1) if transposed else a, range(len(a) - 1)
    for k in () if transposed else swaps:
        _swap(b, k, pivots[k] - 1)
    _substitute(a, b, True, transposed)
    _substitute(a, b, False, not transposed)
    for k in swaps[::-1] if transposed else ():
        _swap(b, k, pivots[k] - 1)
    return [b]


_ROUTINES: dict[str, Callable[..., list[Array]]]
_ROUTINES = {"getrf": _getrf, "potrf": _potrf, "trtrs": _trtrs, "getrs": _getrs}


def _longest_axis(step: Step) -> int | None:
    """Of the stack of a call that is to be written out."""
    if not (isinstance(step, Call) and isinstance(step.callee, Routine)):
        return None
    ref, shape = step.ins[0]
    lengths = [n if stride else 1 for n, stride in zip(shape[:-2], ref.strides)]
    if step.callee.name not in _ROUTINES or step.callee.is_shown:
        return None
    if shape[-1] > _LARGEST or max(lengths, default=0) < max(_SHORTEST, shape[-1] ** 3 / 4, *shape):
        return None
    return lengths.index(max(lengths))


def _record(call: Call, longest: int) -> None:
    assert isinstance(routine := call.callee, Routine)
    given, outs = ([viewing(v).moved(-1).moved(-1) for v in own if v] for own in call[1:])
    given, outs = ([x.moved(2 + longest, -1) for x in own] for own in (given, outs))
    *fixed, last = given
    fixed = [x[:, :, *(slice(None if s else 1) for s in x.steps[2:])] for x in fixed]
    for out, result in zip(outs, _ROUTINES[routine.name](routine.transposed, *fixed, last.copy())):
        out[...] = result


def write_out_stacks(current: Recorder) -> None:
    """For a capture that is complete."""
    calls = [s for s in current.steps if isinstance(s, Call) and _longest_axis(s) is not None]
    if current.careful or not 0 < sum(call.ins[0].shape[-1] for call in calls) <= _MOST_ROWS:
        return
    with np.errstate(all="ignore"):
        for step in current.take(0):
            if isinstance(step, Call) and (longest := _longest_axis(step)) is not None:
                _record(step, longest)
            else:
                current.steps.append(step)
