"""Factored tangents: d out[i] = sum over terms of scale * coef[i] * basis[row[i], :].

Seeds start as one term on the identity. Elementwise steps touch only the coefs, and data movement
only coefs and rows, so the n by n matrix of directions is never formed.

A zero coef always means "nothing here", even against an infinite basis: slopes that are not
finite never go into a coef, but into a new basis for the rows that they affect.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._tangents import precision, thresholds
from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.forward.bases import IDENTITY, Basis
from dualad._tangents.forward.cancelling import cancel_overlaps
from dualad._tangents.forward.collapse import total, weights
from dualad._tangents.forward.infinite import InfiniteRows
from dualad._tangents.forward.storage import DictRow, Forward, Policy
from dualad._tangents.forward.sums import sparse_sum
from dualad._tangents.forward.terms import (
    Scaled,
    Term,
    add_coefs,
    by_basis,
    is_moderate,
    merge,
    multiplied_in,
    slice_term,
    sum_coef,
    term,
    with_coefs,
)
from dualad._tangents.numeric import (
    Array,
    Number,
    Operand,
    Shape,
    bytes_of,
    expand,
    is_complex,
    silent,
    strict,
)
from dualad._tangents.positions import iota, unravel
from dualad._tangents.tag import Row
from dualad._tangents.tangent import Key

_ALL = slice(None)


class Factored(Forward):
    """A sum of terms, times a slope that waits to be multiplied into all of them.

    A chain of elementwise steps then costs one pass each however many terms there are, and
    branches of such a chain that meet again, as in `p * log(p)`, add up their slopes alone.
    """

    __slots__ = ("_state", "_readers")

    def __init__(
        self,
        tag: Policy,
        shape: Shape,
        terms: list[Term],
        number: Number = 1.0,
        slope: Array | None = None,
    ) -> None:
        self.tag, self.shape = tag, shape
        self._state = Scaled([] if 0 in shape else terms, number, slope)
        self._readers: list[Any] | None = None

    def is_compressed(self) -> bool:
        count = self.tag.count
        return count > thresholds.FEW and count * self.size > thresholds.COMPRESSED

    @property
    def terms(self) -> list[Term]:
        terms, number, slope = self._state
        if slope is not None or number != 1:
            terms = silent().run(multiplied_in, terms, number, slope)
            self._state = Scaled(terms)
        return terms

    def add(self, other: Forward) -> Forward:
        if not isinstance(other, Factored):
            return other.add(self)
        (terms, s, a), (others, t, b) = self._state, other._state
        if terms is others and a is not b:
            return Factored(self.tag, self.shape, terms, *add_coefs(s, a, t, b))
        merged = cancel_overlaps(merge(self._state, other._state), terms, others)
        return self.tag.of_terms(self.shape, merged, merged=True)

    def _has_infinite_basis(self) -> bool:
        return not all(t.basis.finite for t in self._state.terms)

    def _aligned(self, x: Array) -> Array:
        missing = len(self.shape) - x.ndim
        return x.reshape((1,) * missing + x.shape) if missing else x

    def _scale_number(self, slope: Number) -> Forward:
        if not slope and self._has_infinite_basis():
            return self._scale_carefully(np.zeros(()))
        terms, number, waiting = self._state
        if is_moderate(number * slope):
            return Factored(self.tag, self.shape, terms, number * slope, waiting)
        terms = [term(s * slope, c, r, b) for s, c, r, b in self.terms]
        return Factored(self.tag, self.shape, terms)

    def _scale_array(self, slope: Array, fresh: bool) -> Forward:
        if self._has_infinite_basis() and not plain(slope).all():
            return self._scale_carefully(slope)
        return self.times_coefs(slope, fresh)

    def times_coefs(self, slope: Array, fresh: bool) -> Factored:
        """Scale by an array whose zeros mean "nothing here", even against an infinite row."""
        slope = self._aligned(slope)
        terms, number, waiting = self._state
        if waiting is not None:
            try:
                combined = strict().run(operator.mul, waiting, slope)
                return Factored(self.tag, self.shape, terms, number, combined)
            except FloatingPointError:  # the coefs may bring it back into range
                terms, number = self.terms, 1.0
        if not fresh and terms and all(t.coef is terms[0][1] is not None for t in terms):
            # One product does for all, and needs no copy.
            return Factored(self.tag, self.shape, with_coefs(terms, lambda c: c * slope), number)
        return Factored(self.tag, self.shape, terms, number, slope if fresh else slope.copy("K"))

    def _scale_carefully(self, slope: Array) -> Forward:
        """Multiply out the rows where inf meets zero, so that they behave as dense ones do."""
        bad = ~np.isfinite(plain(slope))
        if self._has_infinite_basis():
            bad |= plain(slope) == 0
        bad = expand(np.asarray(bad), self.shape)
        at = np.flatnonzero(bad)
        if not at.size:
            return self
        rows = InfiniteRows(
            self.gathered(at), expand(slope, self.shape).ravel()[at]
        ).worked_out_if_cheap()
        return self._replaced(at, rows, slope)

    def cancelled(self, value: Array) -> Forward:
        terms = self._state.terms
        if len(terms) <= precision.PAIRS // 2 and all(t.basis is terms[0][3] for t in terms):
            return self  # `add` has compared every pair
        at = np.flatnonzero(plain(value) == 0)
        picked = self.gathered(at)
        work = sum(t.basis.count(self.tag, t.row) * (at.size // t.row.size) for t in picked.terms)
        if not picked.terms or work > precision.most_to_cancel(self.size):
            return self
        rows = picked.basis()
        own = rows.sparse()
        if own.stored and np.bincount(own.rows(), plain(own.data) != 0, at.size).all():
            return self
        return (
            self._replaced(at, rows)
            if is_dual(own.data)
            else self.mask(_without(at[own.lengths == 0], self.shape))
        )

    def _replaced(self, at: np.ndarray, rows: Basis, slope: Array | None = None) -> Forward:
        """Put these rows in place of the entries `at`, and scale the other entries by a slope."""
        keep = _without(at, self.shape)
        where = np.zeros(self.shape, np.intp)
        where.flat[at] = iota(at.size)
        terms = [Term(1.0, 1.0 - keep, where, rows)]
        if at.size < self.size:
            rest = self.mask(keep)
            terms += (
                rest if slope is None else rest.times_coefs(np.where(keep, slope, 0), True)
            ).terms
        return self.tag.of_terms(self.shape, terms)

    def mask(self, keep: np.ndarray) -> Factored:
        keep = self._aligned(keep)
        terms = with_coefs(
            self.terms, lambda coef: keep.astype(float) if coef is None else np.where(keep, coef, 0)
        )
        return Factored(self.tag, self.shape, terms)

    def _moved(self, shape: Shape, move: Callable[[Array], Array]) -> Factored:
        """Apply one data movement to every coef and row that is not a single number."""
        if 0 in shape:
            return Factored(self.tag, shape, [])
        ones = (1,) * len(shape)
        moved: dict[int, Any] = {id(None): None}
        terms = self.terms
        for t in terms:
            for x in t.coef, t.row:
                if x is not None and id(x) not in moved:
                    moved[id(x)] = x.reshape(ones) if x.size == 1 else move(x)
        terms = [Term(s, moved[id(c)], moved[id(r)], b) for s, c, r, b in terms]
        return Factored(self.tag, shape, terms)

    def index(self, key: Key, shape: Shape) -> Forward:
        return self.tag.picked(self._index(key, shape))

    def _index(self, key: Key, shape: Shape) -> Factored:
        full = self.shape
        return self._moved(shape, lambda x: x[key if x.shape == full else _narrowed(key, x, full)])

    def take(self, positions: np.ndarray) -> Forward:
        return self.tag.picked(self.gathered(positions))

    def gathered(self, positions: np.ndarray) -> Factored:
        full = self.shape
        if len(full) == 1:
            return self._moved(positions.shape, lambda x: x[positions])
        if full and thresholds.SMALL_PART * positions.size < self.size:  # flattening may copy
            return self._index(unravel(positions, full), positions.shape)
        return self._moved(positions.shape, lambda x: expand(x, full).ravel()[positions])

    def reshape(self, shape: Shape) -> Factored:
        full = self.shape
        if shape == full:
            return self
        if [n for n in full if n != 1] != [n for n in shape if n != 1]:
            return self._moved(shape, lambda x: expand(x, full).reshape(shape))

        def regroup(x: Array) -> Array:  # only axes of length 1 come and go
            lengths = (m for m, n in zip(x.shape, full) if n != 1)
            return x.reshape(tuple([1 if n == 1 else next(lengths) for n in shape]))

        return self._moved(shape, regroup)

    def transpose(self, axes: tuple[int, ...]) -> Forward:
        return self._moved(tuple(self.shape[a] for a in axes), lambda x: x.transpose(axes))

    def broadcast_to(self, shape: Shape) -> Forward:
        ones = (1,) * (len(shape) - len(self.shape))
        if not ones:
            return Factored(self.tag, shape, self.terms)
        return self._moved(shape, lambda x: x.reshape(ones + x.shape))

    def _sum(self, axes: tuple[int, ...]) -> Forward:
        tag, full = self.tag, self.shape
        shape = tuple([1 if a in axes else n for a, n in enumerate(full)])
        size = math.prod(shape)
        done: list[Term] = []
        long: list[Term] = []
        for t in self.terms:
            t = sum_coef(t, full, axes)
            lengths = [t.row.shape[a] for a in axes]
            length = math.prod(lengths)
            if length == 1:
                done.append(t)
            elif length <= thresholds.SHORT_AXIS and (size > 1 or length < 3):
                done += [slice_term(t, axes, at) for at in np.ndindex(*lengths)]
            else:
                long.append(t)
        if long and size == 1:
            done.append(Term(1.0, None, np.zeros(shape, np.intp), total(tag, long)))
        elif long:
            order = (*(a for a in range(len(full)) if a not in axes), *axes)
            groups: dict[tuple[Basis, Shape], list[Term]] = {}
            for s, c, r, b in long:
                extent = tuple(r.shape[a] if a in axes else full[a] for a in order)
                t = Term(s, None if c is None else c.transpose(order), r.transpose(order), b)
                groups.setdefault((b, extent), []).append(t)
            maps = [(weights(tag, extent, g, size), b) for (b, extent), g in groups.items()]
            done += Factored(tag, (size,), sparse_sum(tag, size, maps)).reshape(shape).terms
        return tag.of_terms(shape, done)

    def scatter(self, positions: np.ndarray, size: int) -> Forward:
        return self.tag.scatter(self, positions, size)

    def part(self, name: str) -> Forward:
        terms: list[Term] = []
        for scale, coef, row, basis in self.terms:
            if name == "conj":
                conjugate = basis.part(name) if basis.is_complex else basis
                coef = coef if coef is None else coef.conj()
                terms.append(Term(scale.conjugate(), coef, row, conjugate))
                continue
            scale = scale if name == "real" else -1j * scale  # Im z = Re(-i z)
            # Re(c B) = Re(c) Re(B) + Re(i c) Im(B)
            pairs = [(scale, basis)]
            if basis.is_complex:
                pairs = [(scale, basis.part("real")), (1j * scale, basis.part("imag"))]
            for s, b in pairs:
                if coef is not None and is_complex(coef):
                    terms.append(Term(1.0, (coef * s).real.copy(), row, b))
                elif s.real:
                    terms.append(term(s.real, coef, row, b))
        return self.tag.of_terms(self.shape, terms)

    def is_complex(self) -> bool:
        return any(
            type(s) is complex or b.is_complex or (c is not None and is_complex(c))
            for s, c, _, b in self.terms
        )

    @property
    def nbytes(self) -> int:
        terms, _, slope = self._state
        arrays = {id(x): x for x in (slope, *(t.coef for t in terms)) if x is not None}
        stored = sum(basis.stored for basis in by_basis(terms))
        return sum(map(bytes_of, arrays.values())) + 8 * stored

    def element(self, position: int) -> Row:
        if self._readers is None:
            full = self.shape
            self._readers = [
                (s, c if c is None else _reader(c, full), _reader(r, full), b)
                for s, c, r, b in self.terms
            ]
        entries: DictRow = {}
        for scale, coef, row, basis in self._readers:
            if coef is not None:
                scale = scale * coef(position)
                if not is_dual(scale) and not scale:
                    continue
            key = row(position) if basis is IDENTITY else (basis, row(position))
            entries[key] = entries[key] + scale if key in entries else scale
        if not self.tag.rows_are_tuples:
            return entries
        if all(type(key) is int for key in entries):
            return tuple([entries.get(i, 0.0) for i in range(self.tag.count)])
        return tuple(silent().run(self.gathered(np.array([position])).dense)[0].tolist())

    def retagged(self, tag: Policy) -> Forward:
        return Factored(tag, self.shape, self.terms)

    def detached(self) -> Factored:
        whole = Term(1.0, None, iota(self.size).reshape(self.shape), self.basis())
        return Factored(self.tag, self.shape, [whole])

    def __reduce__(self) -> tuple[object, ...]:
        return Factored, (self.tag, self.shape, self.detached().terms)


def factored(t: Forward) -> Factored:
    return t if type(t) is Factored else Factored(t.tag, t.shape, t.terms)


def _without(at: np.ndarray, shape: Shape) -> np.ndarray:
    keep = np.ones(shape, bool)
    keep.flat[at] = False
    return keep


def _reader(x: Array, shape: Shape) -> Callable[[int], Operand]:
    """From a flat position to the entry of x that broadcasts there."""
    if x.size == 1:
        only = x.item()
        return lambda position: only
    return expand(x, shape).item


def _narrowed(key: Key, x: Array, shape: Shape) -> Key:
    """The key for an array that broadcasts to `shape`, leaving its broadcast axes unexpanded."""
    parts = []
    axis = 0
    for part in key:
        if part is Ellipsis:
            axis += len(shape) - sum(p is not None and p is not Ellipsis for p in key)
        elif part is not None:
            if x.shape[axis] != shape[axis]:
                part = _ALL if type(part) is slice else np.zeros((1,) * np.ndim(part), np.intp)
            axis += 1
        parts.append(part)
    return tuple(parts)
