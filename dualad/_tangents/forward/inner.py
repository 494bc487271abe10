"""Products of two tangents of one tag, summed over its directions: <a, b>[i] = sum a[i, k] b[i, k].

Nothing is conjugated. Factored tangents are multiplied term by term, so that sparse and low-rank
ones are never filled in. A zero gives zero, even against an infinity.
"""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.forward.bases import IDENTITY, Basis, Matrix, SparseRows
from dualad._tangents.forward.collapse import is_low_rank
from dualad._tangents.forward.dense import Dense, of_basis
from dualad._tangents.forward.factored import Factored, factored
from dualad._tangents.forward.local import Local
from dualad._tangents.forward.storage import Forward, Policy
from dualad._tangents.forward.terms import Term
from dualad._tangents.numeric import Array, Shape, expand, scatter_add, silent, times
from dualad._tangents.positions import agreeing, in_step, iota, is_run

_TABLE = 4  # a table of all products pays until it has this many times the entries that are wanted
_LOOKUP = 8  # the same for a dense copy of a sparse basis, in place of a search

Peel = Callable[[Array], tuple[Array, Forward | None]]
# A chain of elementwise steps keeps one list of terms, whose square is then worked out once.
Squares = list[tuple[list[Term], Array]]


def inner(a: Forward, b: Forward, known: Squares) -> Array:
    """<a, b>, which broadcasts to their common shape. `known` is brought up to date."""
    tag = a.tag
    if type(a) is Dense and type(b) is Dense:
        return _dot(tag, a.data, b.data)
    if type(a) is Local and type(b) is Local and all(type(k) is int for k in a.keys + b.keys):
        place = {key: j for j, key in enumerate(b.keys)}
        both = [(i, place[key]) for i, key in enumerate(a.keys) if key in place]
        return _dot(tag, a.data[..., [i for i, _ in both]], b.data[..., [j for _, j in both]])
    (left, s, x), (right, t, y) = factored(a)._state, factored(b)._state
    if not all(term.basis.finite for term in left + right):  # what cancels must do so first
        return _of_rows(tag, a.basis(), iota(a.size), b.basis(), iota(b.size)).reshape(a.shape)
    total = _square(tag, left, known) if left is right else _of_terms(tag, left, right)
    for slope in x, y:
        total = total if slope is None else total * slope
    return total if s * t == 1 else total * (s * t)


def inner_of_rows(tag: Policy, x: Any, y: Any) -> Array:
    """<x, y> for two scalars, in plain Python where that will do."""
    if tag.rows_are_tuples:
        total = sum(map(operator.mul, x, y), 0.0)
    elif all(type(key) is int for key in (*x, *y)):
        total = sum((weight * y[key] for key, weight in x.items() if key in y), 0.0)
    else:
        total = math.nan
    if not cmath.isnan(plain(total)):
        return total  # type: ignore[return-value]
    a, b = (tag.from_rows([row], True) for row in (x, y))
    return silent().run(inner, a, b, []).item()


def inner_product(a: Forward, b: Forward, known: Squares) -> Array:
    """a @ b with <,> for the products of entries. The shapes are (B, M, J) and (B, J, P)."""
    tag, (blocks, rows, length), columns = a.tag, a.shape, b.shape[2]
    shape = blocks, rows, length, columns
    wide = min(rows, columns) > 1  # each entry then meets many others
    if wide and _is_full(a) and _is_full(b):
        tag.reserve(max(a.size, b.size) * tag.count)
        left = a.dense().reshape((blocks, rows, length * tag.count))
        return left @ b.dense().mT.reshape((blocks, length * tag.count, columns))
    if wide and math.prod(shape) > 4 * thresholds.SCIPY and _is_short(a) and _is_short(b):
        return _sparse_product(a.basis().sparse(), b.basis().sparse(), shape)
    a = factored(a.reshape((blocks, rows, length, 1))).broadcast_to(shape)
    b = factored(b.reshape((blocks, 1, length, columns))).broadcast_to(shape)
    return expand(inner(a, b, known), shape).sum(2)


def divergence(t: Forward, peel: Peel) -> tuple[Forward, Array]:
    """For a tangent whose numbers vary in its own tag: its value, and the sum of d_k t[i, k].

    `peel` takes such numbers apart into their value and their tangent.
    """
    tag, basis = t.tag, t.basis()
    if isinstance(basis, Matrix):
        data, moving = peel(basis.data)
        rows, columns = iota(t.size).repeat(tag.count), np.tile(iota(tag.count), t.size)
        basis = Matrix(data)
    else:
        own = basis.sparse()
        data, moving = peel(own.data)
        rows, columns = own.rows(), own.columns.astype(np.intp)
        basis = SparseRows(own.starts, own.columns, data, own.width)
    value = of_basis(tag, t.shape, basis)
    if moving is None:
        return value, np.zeros(t.shape)
    units = Factored(tag, data.shape, [Term(1.0, None, columns.reshape(data.shape), IDENTITY)])
    diagonal = expand(inner(moving, units, []), data.shape).ravel()
    return value, scatter_add(diagonal, rows, t.size).reshape(t.shape)


def _is_full(t: Forward) -> bool:
    """Whether dense arithmetic on it is quicker than visiting its entries."""
    per_entry = sum(x.basis.count(t.tag, x.row) / x.row.size for x in t.terms)
    return thresholds.SPARSE_COST * per_entry > t.tag.count and t.tag.fits(t.size * t.tag.count)


def _is_short(t: Forward) -> bool:
    """Whether its rows can be multiplied out cheaply, into numbers that SciPy can take."""
    numbers = [x for term in t.terms for x in (term.coef, getattr(term.basis, "data", None))]
    if t.tag.met_infinity or any(map(is_dual, numbers)):
        return False
    return not any(is_low_rank(t.tag, t.size, term) for term in t.terms)


def _sparse_product(a: SparseRows, b: SparseRows, shape: Shape) -> np.ndarray:
    """One product of sparse matrices, whose inner index is a block, an entry and a direction."""
    from scipy.sparse import csr_array

    blocks, rows, length, columns = shape
    (i, j), (k, p) = np.divmod(a.rows(), length), np.divmod(b.rows(), columns)
    keys = [(i // rows * length + j) * a.width + a.columns, k * b.width + b.columns]
    used, places = np.unique(np.concatenate(keys), return_inverse=True)
    left = csr_array((a.data, (i, places[: a.stored])), shape=(blocks * rows, len(used)))
    right = csr_array((b.data, (places[a.stored :], p)), shape=(len(used), columns))
    return (left @ right).toarray().reshape((blocks, rows, columns))


def _square(tag: Policy, terms: list[Term], known: Squares) -> Array:
    for seen, square in known:
        if seen is terms:
            return square
    square = _of_terms(tag, terms, terms)
    known[:] = [(terms, square), *known[:1]]
    return square


def _of_terms(tag: Policy, left: list[Term], right: list[Term]) -> Array:
    total: Any = None
    for i, (s, a, row, basis) in enumerate(left):
        part = None
        for j in range(i if left is right else 0, len(right)):
            t, b, other_row, other = right[j]
            rows: Any = (
                _equal(row, other_row)
                if basis is IDENTITY and other is IDENTITY
                else _of_rows(tag, basis, row, other, other_row)
            )
            if rows is None:
                continue
            piece = b if rows is True else rows if b is None else b * rows
            factor = s * t * (2.0 if left is right and j > i else 1.0)
            piece = factor if piece is None else piece if factor == 1 else piece * factor
            part = piece if part is None else part + piece
        if part is not None:
            part = part if a is None else a * part
            total = part if total is None else total + part
    return total if hasattr(total, "shape") else np.asarray(total or 0.0)


def _of_rows(tag: Policy, x: Basis, i: np.ndarray, y: Basis, j: np.ndarray) -> Array:
    """<x[i], y[j]>, for indices that broadcast and bases that are not both the identity."""
    if x is IDENTITY:
        return _entries(y, j, i)
    if y is IDENTITY:
        return _entries(x, i, j)
    count = math.prod(np.broadcast_shapes(i.shape, j.shape))
    if x is y and x.size <= _TABLE * count and _equal(i, j) is True:
        return _squares(tag, x)[i]
    if isinstance(x, Matrix) and isinstance(y, Matrix):
        if x.size * y.size <= _TABLE * count and x.finite and y.finite:
            return (x.data @ y.data.T)[i, j]
        return _dot(tag, _picked(tag, x, i), _picked(tag, y, j))
    if x.size * y.size < count:
        return _of_rows(tag, x, iota(x.size)[:, None], y, iota(y.size))[i, j]
    i, j = np.broadcast_arrays(i, j)
    if isinstance(x, Matrix) or (not isinstance(y, Matrix) and y.count(tag, j) < x.count(tag, i)):
        x, i, y, j = y, j, x, i
    if (visited := x.count(tag, i)) > thresholds.FILLED_ROW * count:
        tag.reserve(visited)
    which, columns, data = x.sparse().pick(i.ravel())
    others = _entries(y, j.ravel()[which], columns)
    return scatter_add(_times(tag, data, others), which, count).reshape(i.shape)


def _squares(tag: Policy, basis: Basis) -> Array:
    """<row, row> for each row, which is kept with the basis."""
    kept = vars(basis)
    if "squares" not in kept:
        if isinstance(basis, Matrix):
            kept["squares"] = _dot(tag, basis.data, basis.data)
        else:
            own = basis.sparse()
            kept["squares"] = scatter_add(_times(tag, own.data, own.data), own.rows(), own.size)
    return kept["squares"]


def _equal(i: np.ndarray, j: np.ndarray) -> np.ndarray | bool | None:
    """Where two indices agree: True if everywhere, and None if nowhere."""
    if i is j:
        return True
    if i.shape == j.shape and i.size and in_step(i, j):
        return i.item(0) == j.item(0) or None
    hit = agreeing(i, j)
    count = np.count_nonzero(hit)
    return True if count == hit.size else hit if count else None


def _entries(basis: Basis, rows: np.ndarray, columns: np.ndarray) -> Array:
    """basis[rows, columns]"""
    if isinstance(basis, Matrix):
        return basis.data[rows, columns]
    own = basis.sparse()
    wanted = rows.astype(np.intp) * own.width + columns
    if not own.stored:
        return np.zeros(wanted.shape)
    if own.size * own.width <= _LOOKUP * (own.stored + wanted.size):
        return own.toarray().ravel()[wanted]
    keys = own.rows() * own.width + own.columns
    order = np.argsort(keys, kind="stable")
    at = order[np.minimum(keys[order].searchsorted(wanted), own.stored - 1)]
    return np.where(keys[at] == wanted, own.data[at], 0)


def _picked(tag: Policy, basis: Matrix, rows: np.ndarray) -> Array:
    if rows.size == basis.size and is_run(rows):
        return basis.data.reshape((*rows.shape, tag.count))
    tag.reserve(rows.size * tag.count)
    return basis.data[rows]


def _times(tag: Policy, a: Array, b: Array) -> Array:
    if not tag.met_infinity:
        return a * b
    steep = ~np.isfinite(plain(a))
    return times(np.where(steep, b, a), np.where(steep, a, b))


def _dot(tag: Policy, a: Array, b: Array) -> Array:
    if not (is_dual(a) or is_dual(b)):
        total = np.einsum("...k,...k->...", a, b)
        if not tag.met_infinity or not np.isnan(total).any():
            return total
    return _times(tag, a, b).sum(-1)
