"""Products that sum over axes. Each is one loop, which a later stage may hand to BLAS."""

from __future__ import annotations

import string
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.ties import lower_if_finite
from dualad._jit.functions import ADD, MULTIPLY
from dualad._jit.lowering.elementwise import from_parts, typed
from dualad._jit.lowering.indexing import add_at
from dualad._jit.lowering.reductions import folded, total, without
from dualad._jit.program import BOOL
from dualad._tangents.numeric import Array
from dualad._types import Integers

Labels = Sequence[Hashable]


def _aligned(x: Captured, own: Labels, labels: Labels) -> Captured:
    """A view with an axis for each label. One that x has twice is its diagonal."""
    lengths = dict(zip(own, x.shape, strict=True))
    steps = [sum(s for mine, s in zip(own, x.steps) if mine == label) for label in labels]
    return x.viewed(x.offset, tuple([lengths.get(label, 1) for label in labels]), tuple(steps))


def contract(a: ArrayLike, first: Labels, b: ArrayLike, second: Labels, out: Labels) -> Captured:
    """einsum(a, first, b, second, out)"""
    a, b = lifted(a), lifted(b)
    dtype = np.promote_types(a.dtype, b.dtype)
    if dtype == BOOL:
        raise NotLowered
    labels = [*dict.fromkeys([*out, *first, *second])]
    summed, real = range(len(out), len(labels)), np.empty(0, dtype).real.dtype
    xs, ys = (
        [_aligned(typed(part, real), own, labels) for part in x.parts()]
        for x, own in ((a, first), (b, second))
    )
    products = [[folded(MULTIPLY, ADD, (x, y), summed, real) for y in ys] for x in xs]
    parts = [product for row in products for product in row]
    if len(parts) == 4:
        parts = [parts[0] - parts[3], parts[1] + parts[2]]
    result = from_parts(dtype, *parts) if parts[1:] else parts[0]
    if result.imaginary:
        lower_if_finite(result)
    return without(result, summed)


@lowers(np.matmul, np.linalg.matmul)
def _matmul(a: Any, b: Any) -> Captured:
    if hasattr(type(a), "tocoo"):
        return _sparse_product(a, b)
    if hasattr(type(b), "tocoo") and a.ndim < 3:
        return _sparse_product(b.T, a.T).T
    a, b = lifted(a), lifted(b)
    left = [*range(2 - a.ndim, 0), "i", "j"][-a.ndim :]
    right = [*range(2 - b.ndim, 0), "j", "k"] if b.ndim > 1 else ["j"]
    out = [*range(2 - max(a.ndim, b.ndim), 0), *"i" * (a.ndim > 1), *"k" * (b.ndim > 1)]
    return contract(a, left, b, right, out)


def _sparse_product(matrix: Any, x: Captured) -> Captured:
    if matrix.ndim != 2 or x.ndim > 2 or type(getattr(matrix, "data", None)) is Captured:
        raise NotLowered
    entries = matrix.copy().tocsr().tocoo()  # a conversion may leave notes on the original
    if not entries.data.all():  # SciPy skips a stored zero in some formats
        lower_if_finite(x)
    return by_entries(entries.data, entries.row, entries.col, matrix.shape[0], x)


def by_entries(
    data: Array, row: np.ndarray, column: np.ndarray, rows: int, x: Captured
) -> Captured:
    """A @ x. The first entry of every row comes first, so that no sum waits for the one before."""
    order = np.argsort(row, kind="stable")
    rank = np.arange(len(row)) - np.searchsorted(row[order], row[order])
    order = order[np.argsort(rank, kind="stable")]
    terms = data[order].reshape((-1,) + (1,) * (x.ndim - 1)) * x[column[order]]
    result = lifted(np.zeros_like(terms, order="C", shape=(rows, *x.shape[1:])))
    add_at(result, row[order], terms)
    return result


@lowers(np.tensordot, np.linalg.tensordot)
def _tensordot(a: ArrayLike, b: ArrayLike, axes: Integers = 2) -> Captured:
    a, b = lifted(a), lifted(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    pairs = dict(zip(normalize_axis_tuple(right, b.ndim), normalize_axis_tuple(left, a.ndim)))
    first, second = [*range(a.ndim)], [pairs.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    out = [label for label in first + second if label not in pairs.values()]
    return contract(a, first, b, second, out).standing_for(np.ndarray)


def _summed_over(a: ArrayLike, b: ArrayLike, axis: int) -> Captured:
    a, b = lifted(a), lifted(b)
    if not (a.ndim and b.ndim):
        lower_if_finite(a, b)  # BLAS may let a zero beat them
        return a.standing_for(np.ndarray) * b.standing_for(np.ndarray)
    return without(_tensordot(a, b, (-1, axis if b.ndim > 1 else 0)), ())


lowers(np.dot)(lambda a, b: _summed_over(a, b, -2))
lowers(np.inner)(lambda a, b: _summed_over(a, b, -1))
lowers(np.vdot)(lambda a, b: _summed_over(lifted(a).ravel().conj(), lifted(b).ravel(), 0))
lowers(np.outer, np.linalg.outer)(lambda a, b: lifted(a).ravel()[:, None] * lifted(b).ravel())
lowers(np.matvec)(lambda a, b: _matmul(a, lifted(b)[..., None])[..., 0])
lowers(np.vecmat)(lambda a, b: _matmul(lifted(a).conj()[..., None, :], b)[..., 0, :])


@lowers(np.vecdot, np.linalg.vecdot)
def _vecdot(a: ArrayLike, b: ArrayLike) -> Captured:
    a, b = lifted(a), lifted(b)
    first, second = ([*range(-x.ndim, 0)] for x in (a, b))
    return contract(a.conj(), first, b, second, max(first, second, key=len)[:-1])


@lowers(np.einsum)
def _einsum(spec: str, *operands: ArrayLike, optimize: object = False) -> Captured:
    if not isinstance(spec, str):
        raise NotLowered
    arrays = [lifted(x) for x in operands]
    terms, arrow, result = spec.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in spec)
    dots = [x.ndim - len(term) + 3 for term, x in zip(terms.split(","), arrays) if "..." in term]
    shared = spare[: max(dots, default=0)]
    labels = [
        term.replace("...", shared[len(shared) - (x.ndim - len(term) + 3) :])
        for term, x in zip(terms.split(","), arrays)
    ]
    once = sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1)
    out = result.replace("...", shared) if arrow else shared + "".join(once)
    if len(arrays) == 1:
        every = [*dict.fromkeys(out + labels[0])]
        view = _aligned(arrays[0], labels[0], every)
        summed = tuple(range(len(out), len(every)))
        return total(view, summed, view.dtype) if summed or not out else view
    path: list[tuple[int, ...]] = [(0, 1)]
    if len(arrays) > 2:
        forms = [np.broadcast_to(0.0, x.shape) for x in arrays]
        spec = f"{','.join(labels)}->{out}"
        path = np.einsum_path(spec, *forms, optimize=("greedy", 2**62))[0][1:]
    dtype = np.result_type(*[x.dtype for x in arrays])
    pool = [(typed(x, dtype) if len(arrays) > 2 else x, own) for x, own in zip(arrays, labels)]
    for group in path:
        chosen = [pool.pop(i) for i in sorted(group, reverse=True)]
        x, own = chosen.pop()
        while chosen:
            y, other = chosen.pop()
            later = out + "".join(term for _, term in pool + chosen)
            kept = "".join(letter for letter in dict.fromkeys(own + other) if letter in later)
            kept = kept if pool or chosen else out
            x, own = contract(x, own, y, other, kept), kept
        pool.append((x, own))
    if len(arrays) > 2:  # NumPy multiplies before it adds
        lower_if_finite(pool[0][0])
    return pool[0][0]


@lowers(np.convolve)
def _convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Captured:
    short, long = sorted([np.atleast_1d(lifted(a)), np.atleast_1d(lifted(v))], key=len)
    n = len(short)
    widths = {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}
    if mode not in widths:
        raise NotLowered
    lower_if_finite(lifted(short))  # which meets the zeros
    padded = np.pad(long, widths[mode])
    return _matmul(sliding_window_view(padded, n), short[::-1])


@lowers(np.correlate)
def _correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Captured:
    a, v = lifted(a), lifted(v)
    if len(v) > len(a):
        raise NotLowered
    return _convolve(a, v[::-1].conj(), mode)
