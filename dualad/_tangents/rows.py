"""The tangent of a scalar, kept in plain Python because dispatch is all that it costs.

With few directions a row is a tuple with a number for each. With many it is a short dict of
weights, whose keys are a direction, a `(basis, row)` pair, or a `Shared` long row. Like tangents,
rows are never changed once made, and their numbers may be Duals of an older tag.
"""

from __future__ import annotations

import cmath
import functools
import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._tangents import limits
from dualad._tangents.bases import IDENTITY, Basis
from dualad._tangents.dense import Dense
from dualad._tangents.factored import Factored, compact, of_basis
from dualad._tangents.joins import assemble
from dualad._tangents.numeric import iota, is_dual, raw, silent, times, vector
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import term, total

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag

Row = Any
Arithmetic = tuple[Callable[..., Row], Callable[..., Row], Callable[..., Row], Callable[..., Row]]


def arithmetic(tag: Tag) -> Arithmetic:
    """x + y, x - y, a x and a x + b y for rows x, y and Python floats a, b."""
    return _tuple_arithmetic(tag.count) if tag.few else _dict_arithmetic(tag)


def scale_row(tag: Tag, slope: Any, row: Row) -> Row:
    """slope * row for any kind of number."""
    if isinstance(slope, np.generic | np.ndarray):
        slope = slope.item()
    if type(slope) in (float, int, bool):
        return row if slope == 1 else tag.scale(float(slope), row)
    if tag.few:
        return _scale_tuple(slope, row)
    return _scale_dict(tag, slope, row)


def real_row(tag: Tag, row: Row) -> Row:
    if tag.few:
        return tuple([x.real for x in row])
    return from_row(tag, row).real.element(0)


def zero_row(tag: Tag) -> Row:
    return (0.0,) * tag.count if tag.few else {}


def unit_row(tag: Tag, direction: int) -> Row:
    return tuple([float(i == direction) for i in range(tag.count)]) if tag.few else {direction: 1.0}


def _times(weight: Any, slope: Any) -> Any:
    if is_dual(weight) or is_dual(slope):
        return silent().run(times, weight, slope)
    return weight * slope if weight else 0.0


def _scale_tuple(slope: Any, row: Row) -> Row:
    if not cmath.isfinite(raw(slope)):
        return tuple([_times(x, slope) for x in row])
    return tuple([slope * x if is_dual(x) or x else 0.0 for x in row])


@functools.cache
def _tuple_arithmetic(count: int) -> Arithmetic:
    """Written out for each count: a loop over the directions would cost three times as much."""

    def each(pattern: str) -> str:
        return "(" + "".join(pattern.replace("#", str(i)) + ", " for i in range(count)) + ")"

    x, y = f"{each('x#')} = x", f"{each('y#')} = y"
    source = f"""
def add(x, y):
    {x}; {y}
    return {each("x# + y#")}
def subtract(x, y):
    {x}; {y}
    return {each("x# - y#")}
def scale(a, x):
    if a - a:  # NaN unless a is finite
        return carefully(a, x)
    {x}
    return {each("a * x#")}
def mix(a, x, b, y):
    if a * b * 0.0:
        return add(scale(a, x), scale(b, y))
    {x}; {y}
    return {each("a * x# + b * y#")}
"""
    names: dict[str, Any] = {"carefully": _scale_tuple, "__name__": __name__}
    exec(source, names)
    return names["add"], names["subtract"], names["scale"], names["mix"]


def _dict_arithmetic(tag: Tag) -> Arithmetic:
    def add(x: Row, y: Row) -> Row:
        if len(x) < len(y):
            x, y = y, x
        z = x.copy()
        for key, weight in y.items():
            z[key] = z[key] + weight if key in z else weight
        return z if len(z) <= limits.LONG_ROW else {Shared(tag, z): 1.0}

    def subtract(x: Row, y: Row) -> Row:
        return add(x, {key: -weight for key, weight in y.items()})

    def scale(a: float, x: Row) -> Row:
        if a - a or not a:
            return _scale_dict(tag, a, x)
        return {key: a * weight for key, weight in x.items()}

    def mix(a: float, x: Row, b: float, y: Row) -> Row:
        return add(scale(a, x), scale(b, y))

    return add, subtract, scale, mix


def _scale_dict(tag: Tag, slope: Any, row: Row) -> Row:
    value = raw(slope)
    if cmath.isfinite(value):
        if value or all(type(key) is int or _basis_of(tag, key)[0].finite for key in row):
            return {key: slope * weight for key, weight in row.items()}
    elif all(type(key) is int for key in row):
        return {key: _times(weight, slope) for key, weight in row.items()}
    return silent().run(lambda: from_row(tag, row).scale(slope).element(0))


class Shared:
    """A long row that later rows refer to, so that `s += x[i]` does not copy it.

    Shared rows refer to each other. They are added up into one basis whenever enough of them are
    pending, which keeps a step amortized O(1) and memory independent of the number of steps.
    """

    __slots__ = ("row", "age", "pending", "longest")
    _ages = itertools.count()

    def __init__(self, tag: Tag, row: Row) -> None:
        self.row, self.age = row, next(self._ages)
        self.pending: int = len(row)
        self.longest: int = 0
        for key in row:
            if type(key) is Shared:
                self.pending += key.pending
                self.longest = max(self.longest, key.longest)
            elif type(key) is tuple:
                basis = key[0]
                self.longest = max(self.longest, min(basis.stored, tag.count))
                if not basis.counted:
                    basis.counted = True
                    self.pending += basis.stored // 64
        if self.pending > max(limits.PENDING, self.longest // 16):
            self.settle(tag)

    def settle(self, tag: Tag) -> tuple[Basis, int]:
        if self.pending:
            basis = silent().run(_add_up, tag, self.row)
            self.row, self.pending, self.longest = {(basis, 0): 1.0}, 0, basis.stored
        return next(iter(self.row))


def _basis_of(tag: Tag, key: Any) -> tuple[Basis, int]:
    return (IDENTITY, key) if type(key) is int else key if type(key) is tuple else key.settle(tag)


def _add_up(tag: Tag, row: Row) -> Basis:
    row = row.copy()
    waiting = [(-key.age, key) for key in row if type(key) is Shared]
    heapq.heapify(waiting)
    while waiting:  # newest first, so that each is opened once
        shared = heapq.heappop(waiting)[1]
        factor = row.pop(shared)
        for key, weight in shared.row.items():
            if key in row:
                row[key] = row[key] + factor * weight
            else:
                row[key] = factor * weight
                if type(key) is Shared:
                    heapq.heappush(waiting, (-key.age, key))
    groups: dict[Basis, tuple[list[int], list[Any]]] = {}
    for key, weight in row.items():
        basis, index = (IDENTITY, key) if type(key) is int else key
        indices, weights = groups.get(basis) or groups.setdefault(basis, ([], []))
        indices.append(index)
        weights.append(weight)
    return total(tag, [(1.0, vector(w), np.array(i), b) for b, (i, w) in groups.items()])


def from_row(tag: Tag, row: Row) -> Tangent:
    """A scalar's row as a tangent of shape ()."""
    if tag.few:
        return Dense(tag, (), vector(row))
    terms = []
    for key, weight in row.items():
        basis, index = _basis_of(tag, key)
        if type(weight) not in (float, complex):
            terms.append((1.0, vector([weight]).reshape(()), np.array(index), basis))
        elif cmath.isfinite(weight):
            terms.append(term(weight, None, np.array(index), basis))
        else:
            return of_basis(tag, (), _add_up(tag, row))
    return compact(tag, (), terms)


def from_rows(tag: Tag, rows: Sequence[Row]) -> Tangent:
    """The rows of many scalars as the tangent of a vector."""
    n = len(rows)
    if tag.few:
        numbers = vector(list(itertools.chain.from_iterable(rows)))
        return Dense(tag, (n,), numbers.reshape((n, tag.count)))
    keys = list(itertools.chain.from_iterable(rows))
    out = iota(n).repeat(list(map(len, rows)))
    weights = vector([weight for row in rows for weight in row.values()])
    if set(map(type, keys)) <= {int}:
        picked: Tangent = Factored(tag, out.shape, [(1.0, None, np.array(keys), IDENTITY)])
    else:
        for shared in sorted({key for key in keys if type(key) is Shared}, key=lambda s: s.age):
            shared.settle(tag)  # oldest first, so that each builds on the one before
        groups: dict[Basis, list[tuple[int, int]]] = {}
        for at, key in enumerate(keys):
            basis, index = _basis_of(tag, key)
            groups.setdefault(basis, []).append((at, index))
        pieces = []
        for basis, pairs in groups.items():
            places, indices = np.array(pairs).T
            pieces.append((places, Factored(tag, places.shape, [(1.0, None, indices, basis)])))
        picked = assemble(tag, out.shape, pieces)
    if not is_dual(weights):
        picked = picked.mask(weights != 0)
    return picked.scale(weights, True).scatter(out, n)
