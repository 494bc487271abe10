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

from dualad._tangents import dense, limits, local
from dualad._tangents.bases import IDENTITY, Basis, Deferred, Matrix, Sparse, add_bases
from dualad._tangents.numeric import (
    Array,
    Shape,
    expand,
    iota,
    is_complex,
    is_dual,
    raw,
    scatter_add,
    silent,
    strict,
    unravel,
)
from dualad._tangents.tangent import Tangent
from dualad._tangents.terms import (
    Term,
    add_coefs,
    by_basis,
    collapse,
    densify,
    is_low_rank,
    merge,
    spread,
    term,
    total,
    weights,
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
            terms = silent().run(_applied, terms, number, slope)
            self._state = terms, 1.0, None
        return terms

    def add(self, other: Tangent) -> Tangent:
        if not isinstance(other, Factored):
            return other.add(self)
        (terms, s, a), (others, t, b) = self._state, other._state
        if terms is others and a is not b:
            return Factored(self.tag, self.shape, terms, *add_coefs(s, a, t, b))
        return _cheapest(self.tag, self.shape, merge(self._state, other._state))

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
        if not fresh and len(terms) == 1 and terms[0][1] is not None:  # no copy is needed then
            return Factored(self.tag, self.shape, _with_coefs(terms, lambda c: c * slope), number)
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
        rows = _Exact(self._take(at), expand(slope, self.shape).ravel()[at]).settled()
        where = np.zeros(self.shape, np.intp)
        where.flat[at] = iota(at.size)
        terms = [(1.0, bad.astype(float), where, rows)]
        if at.size < self.size:
            terms += self.mask(~bad)._multiply(np.where(bad, 0, slope), True).terms
        return compact(self.tag, self.shape, terms)

    def mask(self, keep: np.ndarray) -> Factored:
        keep = self._aligned(keep)
        terms = _with_coefs(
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
            t = _sum_coef(t, full, axes)
            lengths = [t[2].shape[a] for a in axes]
            length = math.prod(lengths)
            if length == 1:
                done.append(t)
            elif length <= limits.SHORT_AXIS and (size > 1 or length < 3):
                done += [_slice(t, axes, at) for at in np.ndindex(*lengths)]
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
            done += _product(tag, size, maps).reshape(shape).terms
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
        if self.terms and positions.size <= size and np.bincount(positions.ravel()).max() == 1:
            source = np.zeros(size, np.intp)
            source[positions.ravel()] = iota(positions.size)
            filled = np.zeros(size, bool)
            filled[positions] = True
            return self._take(source) if positions.size == size else self._take(source).mask(filled)
        groups = by_basis(self.terms).items()
        maps = [(weights(tag, self.shape, g, size, positions), b) for b, g in groups]
        return compact(tag, (size,), _product(tag, size, maps).terms)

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
        """The same tangent with its deferred linear maps worked out."""
        terms = [(*t[:3], t[3].resolved) if isinstance(t[3], Deferred) else t for t in self.terms]
        return Factored(self.tag, self.shape, terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return of_basis, (self.tag, self.shape, self.basis())


class _Exact(Basis):
    """Rows times slopes that are not finite.

    They are usually the unused branch of a `where`, so if they are many and long, only those that
    still have a weight in the end are worked out.
    """

    finite = False

    def __init__(self, rows: Factored, slopes: Array) -> None:
        self.rows, self.slopes, self.size = rows, slopes, rows.size
        self.is_complex = rows.is_complex() or is_complex(slopes)
        self.terms = rows.terms
        self.layers = 1 + max((getattr(t[3], "layers", 0) for t in self.terms), default=0)

    def settled(self) -> Basis:
        costly = any(is_low_rank(self.rows.tag, self.size, t) for t in self.terms)
        return self if costly and self.layers <= 16 else self._work_out(iota(self.size))

    def _work_out(self, rows: np.ndarray) -> Basis:
        return self.rows._take(rows).basis().times(self.slopes[rows])  # type: ignore[attr-defined]

    def count(self, tag: Tag, rows: np.ndarray) -> int:
        return rows.size * tag.count

    def combine(self, tag: Tag, weights: Sparse) -> Basis:
        used, columns = np.unique(weights.columns, return_inverse=True)
        if not used.size:
            return add_bases(tag, weights.size, [])
        narrowed = Sparse(weights.starts, columns, weights.data, len(used))
        return self._work_out(used).combine(tag, narrowed)

    def _part(self, name: str) -> Basis:
        return self._work_out(iota(self.size)).part(name)


def of_basis(tag: Tag, shape: Shape, basis: Basis) -> Tangent:
    """The tangent whose entries are the rows of a matrix."""
    if isinstance(basis, Matrix):
        return dense.Dense(tag, shape, basis.data.reshape((*shape, tag.count)))
    return Factored(tag, shape, [(1.0, None, iota(basis.size).reshape(shape), basis)])


def compact(tag: Tag, shape: Shape, terms: list[Term]) -> Tangent:
    """The sum of terms, in the storage that will be cheapest to carry on with."""
    if 0 in shape or len(terms) < 2:
        return Factored(tag, shape, terms)
    return _cheapest(tag, shape, merge((terms, 1.0, None)))


def _cheapest(tag: Tag, shape: Shape, terms: list[Term]) -> Tangent:
    size, count = math.prod(shape), tag.count
    n = len(terms)
    if n <= limits.TERMS and n <= count:
        return Factored(tag, shape, terms)
    if n <= count and size > 4 * abs(limits.TERM_OVERHEAD) and tag.fits(n * size):
        if all(t[2].size == 1 and t[3] is IDENTITY for t in terms):  # just the columns in use
            return Factored(tag, shape, terms)
    dense_is_cheap = size * count <= 2 * n * (size + limits.TERM_OVERHEAD)
    if not (dense_is_cheap and tag.fits(size * count)):
        terms = _fewer(tag, shape, terms)
        n = len(terms)
        if n <= limits.TERMS or (4 * n <= count and tag.fits(n * size / 4)):
            return Factored(tag, shape, terms)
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


def _product(tag: Tag, size: int, maps: list[tuple[Sparse, Basis]]) -> Factored:
    """The sum of matrix @ basis over pairs."""
    terms: list[Term] = []
    bases = []
    for matrix, basis in maps:
        product = spread(tag, matrix, basis)
        if isinstance(product, Basis):
            bases.append(product)
        else:
            terms += product
    if bases:
        terms.append((1.0, None, iota(size), add_bases(tag, size, bases)))
    return Factored(tag, (size,), terms)


def _picked(t: Factored) -> Tangent:
    return local.localized(t) if local.starts_local(t.tag, t.size) else t


def _reader(x: Array, shape: Shape) -> Callable[[int], Any]:
    """From a flat position to the entry of x that broadcasts there."""
    if x.size == 1:
        only = x.item()
        return lambda position: only
    return expand(x, shape).item


def _applied(terms: list[Term], number: Any, slope: Array) -> list[Term]:
    if slope is not None:
        terms = _with_coefs(terms, lambda coef: slope if coef is None else coef * slope)
    return terms if number == 1 else [term(s * number, c, r, b) for s, c, r, b in terms]


def _with_coefs(terms: list[Term], change: Callable[[Array], Array]) -> list[Term]:
    """Terms often share a coef, and go on sharing it."""
    changed: dict[int, Array] = {}
    for t in terms:
        if id(t[1]) not in changed:
            changed[id(t[1])] = change(t[1])
    return [(scale, changed[id(coef)], row, basis) for scale, coef, row, basis in terms]


def _sum_coef(t: Term, shape: Shape, axes: tuple[int, ...]) -> Term:
    """Sum a term over those of the axes along which its row does not change."""
    scale, coef, row, basis = t
    summed = []
    for a in axes:
        if row.shape[a] == 1 != shape[a]:
            if coef is None or coef.shape[a] == 1:
                scale = scale * shape[a]
            else:
                summed.append(a)
    return term(scale, coef.sum(tuple(summed), keepdims=True) if summed else coef, row, basis)


def _slice(t: Term, axes: tuple[int, ...], at: tuple[int, ...]) -> Term:
    def cut(x: Array) -> Array:
        key = [_ALL] * x.ndim
        for a, i in zip(axes, at):
            if x.shape[a] > 1:
                key[a] = slice(i, i + 1)
        return x[tuple(key)]

    return t[0], None if t[1] is None else cut(t[1]), cut(t[2]), t[3]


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
