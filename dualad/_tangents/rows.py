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
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._tangents import dense, factored, joins, limits, local
from dualad._tangents.bases import IDENTITY, Basis, Matrix, Sparse, stack_bases
from dualad._tangents.collapse import total
from dualad._tangents.compaction import compact, of_basis
from dualad._tangents.numeric import finite, iota, is_dual, is_nested, raw, silent, times, vector
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import term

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
        if value or all_finite(row):
            return {key: slope * weight for key, weight in row.items()}
    elif all(type(key) is int for key in row):
        return {key: _times(weight, slope) for key, weight in row.items()}
    return silent().run(lambda: terms_of_row(tag, row).scale(slope).element(0))


class Shared:
    """A long row that later rows refer to, so that `s += x[i]` does not copy it.

    Shared rows refer to each other. They are added up into one basis whenever enough of them are
    pending, which keeps a step amortized O(1) and memory independent of the number of steps.
    """

    __slots__ = ("row", "age", "oldest", "pending", "longest", "finite", "is_complex")
    _ages = itertools.count()

    def __init__(self, tag: Tag, row: Row) -> None:
        self.row = row
        self.age = self.oldest = next(self._ages)
        self.pending: int = len(row)
        self.longest: int = 0
        check = sum(map(raw, row.values())) if is_nested(row.values()) else sum(row.values())
        self.finite: bool = cmath.isfinite(check)
        self.is_complex: bool = isinstance(check, complex | np.complexfloating)
        for key in row:
            if type(key) is int:
                continue
            part: Any = key if type(key) is Shared else key[0]
            self.finite, self.is_complex = (
                self.finite and part.finite,
                self.is_complex or part.is_complex,
            )
            if part is key:
                self.pending += key.pending
                self.longest = max(self.longest, key.longest)
                self.oldest = min(self.oldest, key.oldest if key.pending else self.age)
            else:
                self.longest = max(self.longest, min(part.stored, tag.count))
                if not part.counted:  # it is kept alive by us, so it brings the day forward
                    part.counted = True
                    self.oldest -= part.stored // 1024
                    self.pending += part.stored // 64
        # A row that is reached by two ways is counted twice above; its age is a second bound.
        self.pending = min(self.pending, (self.age - self.oldest + 1) * (limits.LONG_ROW + 1))
        if self.pending > max(limits.PENDING, self.longest // 16):
            self.settle(tag)

    def settle(self, tag: Tag) -> tuple[Basis, int]:
        if self.pending:
            basis = silent().run(_add_up, tag, self.row)
            self.row, self.pending, self.longest = {(basis, 0): 1.0}, 0, basis.stored
        return next(iter(self.row))


def all_finite(keys: Iterable[Any]) -> bool:
    return all((k if type(k) is Shared else k[0]).finite for k in keys if type(k) is not int)


def any_complex(keys: Iterable[Any]) -> bool:
    return any((k if type(k) is Shared else k[0]).is_complex for k in keys if type(k) is not int)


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
        return dense.Dense(tag, (), vector(row))
    if local.starts_local(tag, 1):
        return local.Local(tag, tuple(row), vector(list(row.values())))
    return terms_of_row(tag, row)


def terms_of_row(tag: Tag, row: Row) -> Tangent:
    terms = []
    for key, weight in row.items():
        basis, index = _basis_of(tag, key)
        if not cmath.isfinite(raw(weight)):
            return of_basis(tag, (), _add_up(tag, row))
        if type(weight) in (float, complex):
            terms.append(term(weight, None, np.array(index), basis))
        else:
            terms.append((1.0, vector([weight]).reshape(()), np.array(index), basis))
    return compact(tag, (), terms)


def from_rows(tag: Tag, rows: Sequence[Row]) -> Tangent:
    """The rows of many scalars as the tangent of a vector."""
    n = len(rows)
    if tag.few:
        numbers = vector(list(itertools.chain.from_iterable(rows)))
        return dense.Dense(tag, (n,), numbers.reshape((n, tag.count)))
    return local.of_rows(tag, (n,), rows) if local.starts_local(tag, n) else stack_rows(tag, rows)


def stack_rows(tag: Tag, rows: Sequence[Row]) -> Tangent:
    keys = list(itertools.chain.from_iterable(rows))
    out = iota(len(rows)).repeat(list(map(len, rows)))
    weights = vector([weight for row in rows for weight in row.values()])
    if set(map(type, keys)) <= {int}:
        picked: Tangent = _rows_of(tag, IDENTITY, keys)
    else:
        picked = _pick(tag, keys)
    if not finite(weights):
        picked = picked if is_dual(weights) else picked.mask(weights != 0)
        return picked.scale(weights, True).as_factored().spread_over(out, len(rows))
    # As coefs and not as a slope, so that a zero weight stays nothing against an infinite row.
    return picked.as_factored()._multiply(weights, True).spread_over(out, len(rows))


def _rows_of(tag: Tag, basis: Basis, indices: Any) -> Tangent:
    return factored.Factored(tag, (len(indices),), [(1.0, None, np.array(indices), basis)])


def _pick(tag: Tag, keys: list[Any]) -> Tangent:
    """What each of these keys stands for."""
    for shared in sorted({key for key in keys if type(key) is Shared}, key=lambda s: s.age):
        shared.settle(tag)  # oldest first, so that each builds on the one before
    pairs = [_basis_of(tag, key) for key in keys]
    singles = [
        b for b in {b: None for b, _ in pairs} if b.size == 1 and type(b) in (Matrix, Sparse)
    ]
    if len(singles) > limits.TERMS:
        stacked = stack_bases(tag, singles)
        moved = {(basis, 0): (stacked, i) for i, basis in enumerate(singles)}
        pairs = [moved.get(pair, pair) for pair in pairs]
    groups: dict[Basis, list[tuple[int, int]]] = {}
    for at, (basis, index) in enumerate(pairs):
        groups.setdefault(basis, []).append((at, index))
    pieces = []
    for basis, group in groups.items():
        places, indices = np.array(group).T
        pieces.append((places, _rows_of(tag, basis, indices)))
    return joins.overlay(tag, len(keys), pieces)
