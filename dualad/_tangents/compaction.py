"""The one place that decides when terms stay, when they collapse, and when they go dense."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from dualad._tangents import dense, factored, limits
from dualad._tangents.bases import IDENTITY, Basis, Matrix
from dualad._tangents.collapse import collapse, densify, is_low_rank, total
from dualad._tangents.numeric import (
    Shape,
    iota,
)
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import Term, merge

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag


def of_basis(tag: Tag, shape: Shape, basis: Basis) -> Tangent:
    """The tangent whose entries are the rows of a matrix."""
    if isinstance(basis, Matrix):
        return dense.Dense(tag, shape, basis.data.reshape((*shape, tag.count)))
    return factored.Factored(tag, shape, [(1.0, None, iota(basis.size).reshape(shape), basis)])


def compact(tag: Tag, shape: Shape, terms: list[Term]) -> Tangent:
    """The sum of terms, in the storage that will be cheapest to carry on with."""
    if 0 in shape or len(terms) < 2:
        return factored.Factored(tag, shape, terms)
    return cheapest(tag, shape, merge((terms, 1.0, None)))


def cheapest(tag: Tag, shape: Shape, terms: list[Term]) -> Tangent:
    size, count = math.prod(shape), tag.count
    n = len(terms)
    if n <= limits.TERMS and n <= count:
        return factored.Factored(tag, shape, terms)
    if n <= count and size > 4 * abs(limits.TERM_OVERHEAD) and tag.fits(n * size):
        if all(t[2].size == 1 and t[3] is IDENTITY for t in terms):  # just the columns in use
            return factored.Factored(tag, shape, terms)
    dense_is_cheap = size * count <= 2 * n * (size + limits.TERM_OVERHEAD)
    if not (dense_is_cheap and tag.fits(size * count)):
        terms = _fewer(tag, shape, terms)
        n = len(terms)
        if n <= limits.TERMS or (4 * n <= count and tag.fits(n * size / 4)):
            return factored.Factored(tag, shape, terms)
        tag.reserve(size * count)
    return dense.Dense(tag, shape, densify(tag, shape, terms))


def _fewer(tag: Tag, shape: Shape, terms: list[Term]) -> list[Term]:
    """Collapse the terms with short rows into one basis; add up long rows that share a coef."""
    size = math.prod(shape)
    short: list[Term] = []
    kept: list[Term] = []
    shared: dict[int, list[Term]] = {}
    for t in terms:
        if not is_low_rank(tag, size, t):
            short.append(t)
        elif t[2].size == 1:
            shared.setdefault(id(t[1]), []).append(t)
        else:
            kept.append(t)
    for group in shared.values():
        if len(group) > 1:
            row = total(tag, [(s, None, r, b) for s, _, r, b in group])
            group = [(1.0, group[0][1], np.zeros((1,) * len(shape), np.intp), row)]
        kept += group
    if 2 * len(short) > limits.TERMS:
        short = [(1.0, None, iota(size).reshape(shape), collapse(tag, shape, short))]
    return short + kept
