"""Sparse matrices times bases, as a sum along an axis makes them, without filling in."""

from __future__ import annotations

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.forward.bases import IDENTITY, Basis, SparseRows, add_bases
from dualad._tangents.forward.terms import Term
from dualad._tangents.positions import iota
from dualad._tangents.tag import Tag


def sparse_sum(tag: Tag, size: int, maps: list[tuple[SparseRows, Basis]]) -> list[Term]:
    """The sum of matrix @ basis over pairs."""
    terms: list[Term] = []
    bases = []
    for matrix, basis in maps:
        if few := _as_terms(tag, matrix, basis):
            terms += few
        else:
            bases.append(basis.combine(tag, matrix))
    if bases:
        terms.append(Term(1.0, None, iota(size), add_bases(tag, size, bases)))
    return terms


def _as_terms(tag: Tag, matrix: SparseRows, basis: Basis) -> list[Term]:
    """A term for each entry of a row, if the product would copy long rows many times."""
    slots = int(matrix.lengths.max(initial=0))
    if basis is IDENTITY or slots > thresholds.LONG_SUM:
        return []
    copies = min(basis.count(tag, matrix.columns), matrix.size * tag.count)
    if copies <= thresholds.LOW_RANK * (matrix.size * slots + basis.stored):
        return []
    terms: list[Term] = []
    for slot in range(slots):
        filled = matrix.lengths > slot
        at = np.where(filled, matrix.starts[:-1] + slot, 0)
        row = matrix.columns[at].astype(np.intp)
        row = row[:1] if (row == row[0]).all() else row
        terms.append(Term(1.0, np.where(filled, matrix.data[at], 0), row, basis))
    return terms
