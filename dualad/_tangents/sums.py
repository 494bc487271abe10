"""Sparse matrices times bases, as a sum along an axis makes them, without filling in."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dualad._tangents import factored, limits
from dualad._tangents.bases import IDENTITY, Basis, Deferred, Sparse, add_bases
from dualad._tangents.compaction import of_basis
from dualad._tangents.numeric import iota
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import Term

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag


def sparse_sum(tag: Tag, size: int, maps: list[tuple[Sparse, Basis]]) -> factored.Factored:
    """The sum of matrix @ basis over pairs."""
    terms: list[Term] = []
    bases = []
    for matrix, basis in maps:
        if few := _as_terms(tag, matrix, basis):
            terms += few
        elif _fills_in(tag, matrix, basis):
            terms.append((1.0, None, iota(size), _deferred(tag, matrix, basis)))
        else:
            bases.append(basis.combine(tag, matrix))
    if bases:
        terms.append((1.0, None, iota(size), add_bases(tag, size, bases)))
    return factored.Factored(tag, (size,), terms)


def _as_terms(tag: Tag, matrix: Sparse, basis: Basis) -> list[Term]:
    """A term for each entry of a row, if the product would copy long rows many times."""
    slots = int(matrix.lengths.max(initial=0))
    if basis is IDENTITY or slots > 256:
        return []
    copies = min(basis.count(tag, matrix.columns), matrix.size * tag.count)
    if copies <= 8 * (matrix.size * slots + basis.stored):
        return []
    terms: list[Term] = []
    for slot in range(slots):
        filled = matrix.lengths > slot
        at = np.where(filled, matrix.starts[:-1] + slot, 0)
        row = matrix.columns[at].astype(np.intp)
        row = row[:1] if (row == row[0]).all() else row
        terms.append((1.0, np.where(filled, matrix.data[at], 0), row, basis))
    return terms


def _fills_in(tag: Tag, matrix: Sparse, basis: Basis) -> bool:
    """As when sums along one axis are summed along the other: every row would be dense."""
    if type(basis) is not Sparse or tag.few or min(matrix.size, basis.size) <= limits.SHORT_AXIS:
        return False
    entries = basis.count(tag, matrix.columns)
    costly = entries > max(matrix.size * tag.count / 4, 4 * (matrix.stored + basis.stored))
    return costly and basis.finite


def _deferred(tag: Tag, matrix: Sparse, basis: Basis) -> Basis:
    inner, is_complex = of_basis(tag, (basis.size,), basis), matrix.is_complex or basis.is_complex

    def work_out() -> Tangent:
        return of_basis(tag, (matrix.size,), basis.combine(tag, matrix))

    return Deferred("sum", inner, matrix.size, work_out, matrix.pull, is_complex)
