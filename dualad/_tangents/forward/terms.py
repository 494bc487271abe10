"""The algebra of factored terms: scaling, slicing and merging them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dualad._tangents import precision
from dualad._tangents.forward.bases import Basis
from dualad._tangents.numeric import Array, Number, Shape, sum_over
from dualad._tangents.positions import in_step

Summand = tuple[Number, Any, Any]  # scale, coef and slope: only if there is a coef is there a slope


class Term(NamedTuple):
    """scale * coef[i] * basis[row[i], :]

    `coef` and `row` have as many axes as the tangent, of length 1 where they broadcast.
    """

    scale: Number  # so that constants cost nothing
    coef: Array | None  # None for 1
    row: np.ndarray
    basis: Basis


class Scaled(NamedTuple):
    """Terms, times a number and a slope that have not been multiplied into them yet."""

    terms: list[Term]
    number: Number = 1.0
    slope: Array | None = None


def is_moderate(number: Number) -> bool:
    return 1 / precision.MODERATE < abs(number) < precision.MODERATE


def term(scale: Number, coef: Array | None, row: np.ndarray, basis: Basis) -> Term:
    """A term whose scale is kept moderate, so that it cannot overflow before its product does."""
    if is_moderate(scale):
        return Term(scale, coef, row, basis)
    return Term(1.0, weight(scale, coef, row.ndim), row, basis)


def weight(scale: Number, coef: Array | None, ndim: int) -> Array:
    if coef is None:
        return np.full((1,) * ndim, scale)
    return coef if scale == 1 else coef * scale


def by_basis(terms: Iterable[Term]) -> dict[Basis, list[Term]]:
    groups: dict[Basis, list[Term]] = {}
    for t in terms:
        groups.setdefault(t.basis, []).append(t)
    return groups


def merge(*sums: Scaled) -> list[Term]:
    """Multiply in the waiting slopes, and add up the terms that pick the same rows of a basis."""
    groups: dict[Hashable, tuple[np.ndarray, Basis, list[Summand]]] = {}
    for terms, number, slope in sums:
        for scale, coef, row, basis in terms:
            key: Hashable = basis, row.shape, row.item(0), row.item(row.size // 2), row.item(-1)
            while (group := groups.get(key)) is not None and not _same(group[0], row):
                key = key, None
            part = (
                (scale * number, coef, slope) if coef is not None else (scale * number, slope, None)
            )
            if group is None:
                groups[key] = row, basis, [part]
            else:
                group[2].append(part)
    merged = []
    products: dict[tuple[int, int], Array] = {}  # terms that share a coef go on sharing it
    for row, basis, parts in groups.values():
        scale, coef, slope = parts[0]
        if len(parts) > 1:
            scale, coef = _add_parts(parts)
            if not scale and basis.finite:
                continue
        elif slope is not None:
            key = id(coef), id(slope)
            coef = products[key] if key in products else products.setdefault(key, coef * slope)
        merged.append(term(scale, coef, row, basis))
    return merged


def _add_parts(parts: list[Summand]) -> tuple[Number, Array]:
    """The sum of scale * coef * slope, built up in the first product that is new memory."""
    parts.sort(key=lambda part: (part[2] is None, part[1] is None or -part[1].size))
    scale, total, slope = parts[0]
    own = slope is not None
    total = total * slope if own else total
    for s, coef, slope in parts[1:]:
        coef = coef if slope is None else coef * slope
        if coef is total:
            scale += s
        elif not scale:
            scale, total, own = s, coef, False
        elif own and coef is not None and _can_hold(total, coef, s / scale):
            add_scaled(total, s / scale, coef)
        else:
            (scale, total), own = add_coefs(scale, total, s, coef), True
    return scale, total


def add_scaled(target: np.ndarray, scale: Number, x: np.ndarray) -> None:
    if scale == -1:
        target -= x
    else:
        target += x if scale == 1 else x * scale


def _can_hold(total: Array, x: Array, scale: Number) -> bool:
    if not (
        type(total) is type(x) is np.ndarray and total.dtype == x.dtype and type(scale) is float
    ):
        return False
    return total.shape == x.shape or all(m >= n for m, n in zip(total.shape, x.shape))


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    if a is b or a.size <= 3 or in_step(a, b):
        return True
    return bool((a == b).all())


def add_coefs(s: Number, a: Array | None, t: Number, b: Array | None) -> tuple[Number, Array]:
    """s a + t b in as few passes as may be."""
    if a is None:
        return t, b + s / t  # type: ignore[operator, return-value]  # they are not both None
    if b is None:
        return s, a + t / s
    if s == t:
        return s, a + b
    if s == -t:
        return s, a - b
    return s, a + b * (t / s)  # NumPy adds into the temporary


def multiplied_in(terms: list[Term], number: Number, slope: Array | None) -> list[Term]:
    if slope is not None:
        terms = with_coefs(terms, lambda coef: slope if coef is None else coef * slope)
    return terms if number == 1 else [term(s * number, c, r, b) for s, c, r, b in terms]


def with_coefs(terms: list[Term], change: Callable[[Any], Array]) -> list[Term]:
    """Change each term's coef. Terms that share one go on sharing it."""
    changed: dict[int, Array] = {}
    for t in terms:
        if id(t.coef) not in changed:
            changed[id(t.coef)] = change(t.coef)
    return [Term(scale, changed[id(coef)], row, basis) for scale, coef, row, basis in terms]


def sum_coef(t: Term, shape: Shape, axes: tuple[int, ...]) -> Term:
    """Sum a term over those of the axes along which its row does not change."""
    scale, coef, row, basis = t
    summed = []
    for a in axes:
        if row.shape[a] == 1 != shape[a]:
            if coef is None or coef.shape[a] == 1:
                scale = scale * shape[a]
            else:
                summed.append(a)
    return term(scale, sum_over(coef, summed) if summed else coef, row, basis)  # type: ignore[arg-type]


def slice_term(t: Term, axes: tuple[int, ...], at: tuple[int, ...]) -> Term:
    def cut(x: Array) -> Array:
        key = [slice(None)] * x.ndim
        for a, i in zip(axes, at):
            if x.shape[a] > 1:
                key[a] = slice(i, i + 1)
        return x[tuple(key)]

    return Term(t.scale, None if t.coef is None else cut(t.coef), cut(t.row), t.basis)
