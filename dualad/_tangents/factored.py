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
from typing import TYPE_CHECKING, Any

import numpy as np

from dualad._tangents import dense, joins, limits, local
from dualad._tangents.bases import IDENTITY, Basis
from dualad._tangents.cancelling import cancel_overlaps
from dualad._tangents.collapse import collapse, densify, resolved, total, weights
from dualad._tangents.compaction import cheapest, compact, of_basis
from dualad._tangents.infinite import InfiniteRows
from dualad._tangents.numeric import (
    Array,
    Shape,
    expand,
    iota,
    is_complex,
    is_dual,
    is_run,
    raw,
    scatter_add,
    silent,
    strict,
    unravel,
)
from dualad._tangents.sums import sparse_sum
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import (
    Term,
    add_coefs,
    by_basis,
    merge,
    multiplied_in,
    slice_term,
    sum_coef,
    term,
    with_coefs,
)

if TYPE_CHECKING:
    from dualad._tangents.tag import Tag

_ALL = slice(None)


class Factored(Tangent):
    """A slope is not multiplied into the terms at once, but kept pending for all of them.

    A chain of elementwise steps then costs one pass each however many terms there are, and
    branches of such a chain that meet again, as in `p * log(p)`, add up their slopes alone.
    """

    __slots__ = ("_state", "_readers")

    def __init__(
        self, tag: Tag, shape: Shape, terms: list[Term], number: Any = 1.0, slope: Array = None
    ) -> None:
        self.tag, self.shape = tag, shape
        self._state = ([] if 0 in shape else terms), number, slope
        self._readers: list[Any] | None = None

    @property
    def terms(self) -> list[Term]:
        terms, number, slope = self._state
        if slope is not None or number != 1:
            terms = silent().run(multiplied_in, terms, number, slope)
            self._state = terms, 1.0, None
        return terms

    def add(self, other: Tangent) -> Tangent:
        if not isinstance(other, Factored):
            return other.add(self)
        (terms, s, a), (others, t, b) = self._state, other._state
        if terms is others and a is not b:
            return Factored(self.tag, self.shape, terms, *add_coefs(s, a, t, b))
        merged = cancel_overlaps(merge(self._state, other._state), terms, others)
        return cheapest(self.tag, self.shape, merged)

    def _has_infinite_basis(self) -> bool:
        return not all(t[3].finite for t in self._state[0])

    def _aligned(self, x: Array) -> Array:
        missing = len(self.shape) - x.ndim
        return x.reshape((1,) * missing + x.shape) if missing else x

    def _scale_number(self, slope: Any) -> Tangent:
        if not slope and self._has_infinite_basis():
            return self._scale_carefully(np.zeros(()))
        terms, number, pending = self._state
        if 1e-15 < abs(number * slope) < 1e15:
            return Factored(self.tag, self.shape, terms, number * slope, pending)
        terms = [term(s * slope, c, r, b) for s, c, r, b in self.terms]
        return Factored(self.tag, self.shape, terms)

    def _scale_array(self, slope: Array, fresh: bool) -> Tangent:
        if self._has_infinite_basis() and not raw(slope).all():
            return self._scale_carefully(slope)
        return self._multiply(slope, fresh)

    def _multiply(self, slope: Array, fresh: bool) -> Factored:
        slope = self._aligned(slope)
        terms, number, pending = self._state
        if pending is not None:
            try:
                combined = strict().run(operator.mul, pending, slope)
                return Factored(self.tag, self.shape, terms, number, combined)
            except FloatingPointError:  # the coefs may bring it back into range
                terms, number = self.terms, 1.0
        if not fresh and terms and all(t[1] is terms[0][1] is not None for t in terms):
            # One product does for all, and needs no copy.
            return Factored(self.tag, self.shape, with_coefs(terms, lambda c: c * slope), number)
        return Factored(self.tag, self.shape, terms, number, slope if fresh else slope.copy("K"))

    def _scale_carefully(self, slope: Array) -> Tangent:
        """Multiply out the rows where inf meets zero, so that they behave as dense ones do."""
        bad = ~np.isfinite(raw(slope))
        if self._has_infinite_basis():
            bad |= raw(slope) == 0
        bad = expand(np.asarray(bad), self.shape)
        at = np.flatnonzero(bad)
        if not at.size:
            return self
        rows = InfiniteRows(
            self._take(at), expand(slope, self.shape).ravel()[at]
        ).worked_out_if_cheap()
        return self._replaced(at, rows, slope)

    def settled(self, value: Array) -> Tangent:
        terms = self._state[0]
        if len(terms) <= limits.PAIRS // 2 and all(t[3] is terms[0][3] for t in terms):
            return self  # `add` has compared every pair
        at = np.flatnonzero(raw(value) == 0)
        picked = self._take(at)
        if (
            not picked.terms
            or sum(t[3].count(self.tag, t[2]) * (at.size // t[2].size) for t in picked.terms)
            > 4 * self.size + 2**16
        ):
            return self
        rows = picked.basis()
        own = rows.sparse()
        if own.stored and np.bincount(own.rows(), raw(own.data) != 0, at.size).all():
            return self
        return (
            self._replaced(at, rows)
            if is_dual(own.data)
            else self.mask(_without(at[own.lengths == 0], self.shape))
        )

    def _replaced(self, at: np.ndarray, rows: Basis, slope: Array = None) -> Tangent:
        """With these rows for the entries `at`, and the other entries times a slope."""
        keep = _without(at, self.shape)
        where = np.zeros(self.shape, np.intp)
        where.flat[at] = iota(at.size)
        terms = [(1.0, 1.0 - keep, where, rows)]
        if at.size < self.size:
            rest = self.mask(keep)
            terms += (
                rest if slope is None else rest._multiply(np.where(keep, slope, 0), True)
            ).terms
        return compact(self.tag, self.shape, terms)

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
        moved: dict[int, Array] = {id(None): None}
        terms = self.terms
        for t in terms:
            for x in t[1], t[2]:
                if id(x) not in moved:
                    moved[id(x)] = x.reshape(ones) if x.size == 1 else move(x)
        terms = [(s, moved[id(c)], moved[id(r)], b) for s, c, r, b in terms]
        return Factored(self.tag, shape, terms)

    def index(self, key: tuple[Any, ...], shape: Shape) -> Tangent:
        return _picked(self._index(key, shape))

    def _index(self, key: tuple[Any, ...], shape: Shape) -> Factored:
        full = self.shape
        return self._moved(shape, lambda x: x[key if x.shape == full else _narrowed(key, x, full)])

    def take(self, positions: np.ndarray) -> Tangent:
        return _picked(self._take(positions))

    def _take(self, positions: np.ndarray) -> Factored:
        full = self.shape
        if len(full) == 1:
            return self._moved(positions.shape, lambda x: x[positions])
        if full and 8 * positions.size < self.size:  # flattening may cost our whole size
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

    def transpose(self, axes: tuple[int, ...]) -> Tangent:
        return self._moved(tuple(self.shape[a] for a in axes), lambda x: x.transpose(axes))

    def broadcast_to(self, shape: Shape) -> Tangent:
        ones = (1,) * (len(shape) - len(self.shape))
        if not ones:
            return Factored(self.tag, shape, self.terms)
        return self._moved(shape, lambda x: x.reshape(ones + x.shape))

    def _sum(self, axes: tuple[int, ...]) -> Tangent:
        tag, full = self.tag, self.shape
        shape = tuple([1 if a in axes else n for a, n in enumerate(full)])
        size = math.prod(shape)
        done: list[Term] = []
        long: list[Term] = []
        for t in self.terms:
            t = sum_coef(t, full, axes)
            lengths = [t[2].shape[a] for a in axes]
            length = math.prod(lengths)
            if length == 1:
                done.append(t)
            elif length <= limits.SHORT_AXIS and (size > 1 or length < 3):
                done += [slice_term(t, axes, at) for at in np.ndindex(*lengths)]
            else:
                long.append(t)
        if long and size == 1:
            done.append((1.0, None, np.zeros(shape, np.intp), total(tag, long)))
        elif long:
            order = (*(a for a in range(len(full)) if a not in axes), *axes)
            groups: dict[Any, list[Term]] = {}
            for s, c, r, b in long:
                extent = tuple(r.shape[a] if a in axes else full[a] for a in order)
                t = s, None if c is None else c.transpose(order), r.transpose(order), b
                groups.setdefault((b, extent), []).append(t)
            maps = [(weights(tag, extent, g, size), b) for (b, extent), g in groups.items()]
            done += sparse_sum(tag, size, maps).reshape(shape).terms
        return compact(tag, shape, done)

    def scatter(self, positions: np.ndarray, size: int) -> Tangent:
        tag = self.tag
        if self.size < max(size, 2) or max(size, self.size) * tag.count > 16 * limits.SMALL:
            return self.spread_over(positions, size)
        tag.reserve(max(size, self.size) * tag.count)
        data = scatter_add(self.dense().reshape((self.size, tag.count)), positions.ravel(), size)
        return dense.Dense(tag, (size,), data)

    def spread_over(self, positions: np.ndarray, size: int) -> Tangent:
        """`scatter`, keeping to terms."""
        tag = self.tag
        if positions.size and is_run(positions):
            return joins.overlay(tag, size, [(positions, self)])
        if self.terms and positions.size <= size and np.bincount(positions.ravel()).max() == 1:
            source = np.zeros(size, np.intp)
            source[positions.ravel()] = iota(positions.size)
            filled = np.zeros(size, bool)
            filled[positions] = True
            return self._take(source) if positions.size == size else self._take(source).mask(filled)
        groups = by_basis(self.terms).items()
        maps = [(weights(tag, self.shape, g, size, positions), b) for b, g in groups]
        return compact(tag, (size,), sparse_sum(tag, size, maps).terms)

    def part(self, name: str) -> Tangent:
        terms: list[Term] = []
        for scale, coef, row, basis in self.terms:
            if name == "conj":
                conjugate = basis.part(name) if basis.is_complex else basis
                coef = coef if coef is None else coef.conj()
                terms.append((scale.conjugate(), coef, row, conjugate))
                continue
            scale = scale if name == "real" else -1j * scale  # Im z = Re(-i z)
            # Re(c B) = Re(c) Re(B) + Re(i c) Im(B)
            pairs = [(scale, basis)]
            if basis.is_complex:
                pairs = [(scale, basis.part("real")), (1j * scale, basis.part("imag"))]
            for s, b in pairs:
                if coef is not None and is_complex(coef):
                    terms.append((1.0, (coef * s).real.copy(), row, b))
                elif s.real:
                    terms.append(term(s.real, coef, row, b))
        return compact(self.tag, self.shape, terms)

    def is_complex(self) -> bool:
        return any(
            type(s) is complex or b.is_complex or (c is not None and is_complex(c))
            for s, c, _, b in self.terms
        )

    def dense(self) -> Array:
        return densify(self.tag, self.shape, self.terms)

    def basis(self) -> Basis:
        return collapse(self.tag, self.shape, self.terms)

    def element(self, position: int) -> Any:
        if self._readers is None:
            full = self.shape
            self._readers = [
                (s, c if c is None else _reader(c, full), _reader(r, full), b)
                for s, c, r, b in self.terms
            ]
        entries: dict[Any, Any] = {}
        for scale, coef, row, basis in self._readers:
            if coef is not None:
                scale = scale * coef(position)
                if not scale and not is_dual(scale):
                    continue
            key = row(position) if basis is IDENTITY else (basis, row(position))
            entries[key] = entries[key] + scale if key in entries else scale
        if not self.tag.few:
            return entries
        if all(type(key) is int for key in entries):
            return tuple([entries.get(i, 0.0) for i in range(self.tag.count)])
        return dense.dense_row(self.tag, silent().run(self._take(np.array([position])).dense)[0])

    def as_factored(self) -> Factored:
        return self

    def retagged(self, tag: Tag) -> Tangent:
        return Factored(tag, self.shape, self.terms)

    def resolved(self) -> Factored:
        return Factored(self.tag, self.shape, resolved(self.terms))

    def __reduce__(self) -> tuple[Any, ...]:
        return of_basis, (self.tag, self.shape, self.basis())


def _without(at: np.ndarray, shape: Shape) -> np.ndarray:
    keep = np.ones(shape, bool)
    keep.flat[at] = False
    return keep


def _picked(t: Factored) -> Tangent:
    return local.localized(t) if local.starts_local(t.tag, t.size) else t


def _reader(x: Array, shape: Shape) -> Callable[[int], Any]:
    """From a flat position to the entry of x that broadcasts there."""
    if x.size == 1:
        only = x.item()
        return lambda position: only
    return expand(x, shape).item


def _narrowed(key: tuple[Any, ...], x: Array, shape: Shape) -> tuple[Any, ...]:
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
