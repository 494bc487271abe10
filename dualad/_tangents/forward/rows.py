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
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.forward.bases import IDENTITY, Basis
from dualad._tangents.forward.collapse import total
from dualad._tangents.forward.dense import of_basis
from dualad._tangents.forward.storage import DictRow, Forward, Policy, TupleRow
from dualad._tangents.forward.terms import Term, term
from dualad._tangents.numeric import Operand, is_nested, silent, times, vector
from dualad._tangents.tag import Row

Arithmetic = tuple[Callable[..., Row], Callable[..., Row], Callable[..., Row], Callable[..., Row]]


def _times(weight: Operand, slope: Operand) -> Operand:
    if is_dual(weight) or is_dual(slope):
        return silent().run(times, weight, slope)  # type: ignore[arg-type]
    return weight * slope if weight else 0.0


def scale_tuple(slope: Operand, row: TupleRow) -> TupleRow:
    if not cmath.isfinite(plain(slope)):
        return tuple([_times(x, slope) for x in row])
    return tuple([slope * x if is_dual(x) or x else 0.0 for x in row])


@functools.cache
def tuple_arithmetic(count: int) -> Arithmetic:
    """Generate the arithmetic of rows of this length. A loop would cost three times as much."""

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
    names: dict[str, Any] = {"carefully": scale_tuple, "__name__": __name__}
    exec(source, names)
    return names["add"], names["subtract"], names["scale"], names["mix"]


def dict_arithmetic(tag: Policy) -> Arithmetic:
    def add(x: DictRow, y: DictRow) -> DictRow:
        if len(x) < len(y):
            x, y = y, x
        z = x.copy()
        for key, weight in y.items():
            z[key] = z[key] + weight if key in z else weight
        return z if len(z) <= thresholds.LONG_ROW else {Shared(tag, z): 1.0}

    def subtract(x: DictRow, y: DictRow) -> DictRow:
        return add(x, {key: -weight for key, weight in y.items()})

    def scale(a: float, x: DictRow) -> DictRow:
        if a - a or not a:
            return scale_dict(tag, a, x)
        return {key: a * weight for key, weight in x.items()}

    def mix(a: float, x: DictRow, b: float, y: DictRow) -> DictRow:
        return add(scale(a, x), scale(b, y))

    return add, subtract, scale, mix


def scale_dict(tag: Policy, slope: Operand, row: DictRow) -> DictRow:
    value = plain(slope)
    if cmath.isfinite(value):
        if value or all_finite(row):
            return {key: slope * weight for key, weight in row.items()}
    elif all(type(key) is int for key in row):
        return {key: _times(weight, slope) for key, weight in row.items()}
    return silent().run(lambda: terms_of_row(tag, row).scale(slope).element(0))  # type: ignore[arg-type, return-value]


class Shared:
    """A long row that later rows refer to, so that `s += x[i]` does not copy it.

    Shared rows refer to each other. They are added up into one basis whenever enough of them are
    waiting, which keeps a step amortized O(1) and memory independent of the number of steps.
    """

    __slots__ = ("row", "age", "oldest", "waiting", "longest", "finite", "is_complex")
    _ages = itertools.count()

    def __init__(self, tag: Policy, row: DictRow) -> None:
        self.row = row
        self.age = self.oldest = next(self._ages)
        self.waiting: int = len(row)
        self.longest: int = 0
        check = sum(map(plain, row.values())) if is_nested(row.values()) else sum(row.values())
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
                self.waiting += key.waiting
                self.longest = max(self.longest, key.longest)
                self.oldest = min(self.oldest, key.oldest if key.waiting else self.age)
            else:
                self.longest = max(self.longest, min(part.stored, tag.count))
                if not part.counted:  # we keep its memory alive, so the rows are added up sooner
                    part.counted = True
                    self.oldest -= part.stored // 1024
                    self.waiting += part.stored // 64
        # A row that is reached by two ways is counted twice above; its age is a second bound.
        self.waiting = min(self.waiting, (self.age - self.oldest + 1) * (thresholds.LONG_ROW + 1))
        if self.waiting > max(thresholds.WAITING, self.longest // 16):
            self.added_up(tag)

    def added_up(self, tag: Policy) -> tuple[Basis, int]:
        if self.waiting:
            basis = silent().run(_add_up, tag, self.row)
            self.row, self.waiting, self.longest = {(basis, 0): 1.0}, 0, basis.stored
        return next(iter(self.row))


def all_finite(keys: Iterable[Any]) -> bool:
    return all((k if type(k) is Shared else k[0]).finite for k in keys if type(k) is not int)


def any_complex(keys: Iterable[Any]) -> bool:
    return any((k if type(k) is Shared else k[0]).is_complex for k in keys if type(k) is not int)


def basis_of(tag: Policy, key: Any) -> tuple[Basis, int]:
    return (IDENTITY, key) if type(key) is int else key if type(key) is tuple else key.added_up(tag)


def _add_up(tag: Policy, row: DictRow) -> Basis:
    row = row.copy()
    queue = [(-key.age, key) for key in row if type(key) is Shared]
    heapq.heapify(queue)
    while queue:  # newest first, so that each is opened once
        shared = heapq.heappop(queue)[1]
        factor = row.pop(shared)
        for key, weight in shared.row.items():
            if key in row:
                row[key] = row[key] + factor * weight
            else:
                row[key] = factor * weight
                if type(key) is Shared:
                    heapq.heappush(queue, (-key.age, key))
    groups: dict[Basis, tuple[list[int], list[Operand]]] = {}
    for key, weight in row.items():
        basis, index = (IDENTITY, key) if type(key) is int else key
        indices, weights = groups.get(basis) or groups.setdefault(basis, ([], []))
        indices.append(index)
        weights.append(weight)
    return total(tag, [Term(1.0, vector(w), np.array(i), b) for b, (i, w) in groups.items()])


def terms_of_row(tag: Policy, row: DictRow) -> Forward:
    terms = []
    for key, weight in row.items():
        basis, index = basis_of(tag, key)
        if not cmath.isfinite(plain(weight)):
            return of_basis(tag, (), _add_up(tag, row))
        if type(weight) in (float, complex):
            terms.append(term(weight, None, np.array(index), basis))  # type: ignore[arg-type]
        else:
            terms.append(Term(1.0, vector([weight]).reshape(()), np.array(index), basis))
    return tag.of_terms((), terms)
