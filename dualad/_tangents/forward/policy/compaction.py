"""When terms stay, when they collapse, and when they go dense."""

from __future__ import annotations

import math

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.forward.bases import IDENTITY
from dualad._tangents.forward.collapse import collapse, densify, is_low_rank, total
from dualad._tangents.forward.dense import Dense
from dualad._tangents.forward.factored import Factored
from dualad._tangents.forward.storage import Forward, Policy
from dualad._tangents.forward.terms import Scaled, Term, merge
from dualad._tangents.numeric import Shape
from dualad._tangents.positions import iota

_LONG_COLUMN = 12_000  # entries from which an array for each direction in use beats a dense one
_SAVING = 4  # many terms are kept if they take this many times less memory than a dense tangent


def compact(tag: Policy, shape: Shape, terms: list[Term]) -> Forward:
    """The sum of terms, in the storage that will be cheapest to carry on with."""
    if 0 in shape or len(terms) < 2:
        return Factored(tag, shape, terms)
    return cheapest(tag, shape, merge(Scaled(terms)))


def cheapest(tag: Policy, shape: Shape, terms: list[Term]) -> Forward:
    size, count = math.prod(shape), tag.count
    n = len(terms)
    if n <= thresholds.TERMS and n <= count:
        return Factored(tag, shape, terms)
    if n <= count and size > _LONG_COLUMN and tag.fits(n * size):
        if all(t.row.size == 1 and t.basis is IDENTITY for t in terms):  # just the columns in use
            return Factored(tag, shape, terms)
    dense_is_cheap = size * count <= 2 * n * (size + thresholds.TERM_OVERHEAD)
    if not (dense_is_cheap and tag.fits(size * count)):
        terms = _fewer(tag, shape, terms)
        n = len(terms)
        if n <= thresholds.TERMS or (_SAVING * n <= count and tag.fits(n * size / _SAVING)):
            return Factored(tag, shape, terms)
        tag.reserve(size * count)
    return Dense(tag, shape, densify(tag, shape, terms))


def _fewer(tag: Policy, shape: Shape, terms: list[Term]) -> list[Term]:
    """Collapse the terms with short rows into one basis; add up long rows that share a coef."""
    size = math.prod(shape)
    short: list[Term] = []
    kept: list[Term] = []
    shared: dict[int, list[Term]] = {}
    for t in terms:
        if not is_low_rank(tag, size, t):
            short.append(t)
        elif t.row.size == 1:
            shared.setdefault(id(t.coef), []).append(t)
        else:
            kept.append(t)
    for group in shared.values():
        if len(group) > 1:
            row = total(tag, [Term(s, None, r, b) for s, _, r, b in group])
            group = [Term(1.0, group[0][1], np.zeros((1,) * len(shape), np.intp), row)]
        kept += group
    if 2 * len(short) > thresholds.TERMS:
        short = [Term(1.0, None, iota(size).reshape(shape), collapse(tag, shape, short))]
    return short + kept
