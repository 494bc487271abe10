"""What rules see of tangents: linear operations, and nothing about storage.

A *tangent* has its primal's shape and stands for all the directions of its tag at once. It is
immutable and holds no memory that anyone can write to, so it may be shared freely. `None` is zero.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Hashable, Sequence
from types import EllipsisType
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dualad._tangents.carrier import plain
from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import Array, Number, Operand, Shape, finite, squared_length, widened
from dualad._tangents.tag import Row, Tag
from dualad._types import SparseMatrix

Key = tuple[int | slice | None | EllipsisType | np.ndarray, ...]
Listener = Callable[[np.ndarray], None]
Labels = Sequence[Hashable]

_NUMBERS: dict[type, type] = {float: float, int: float, bool: float, np.float64: float}
_NUMBERS |= {complex: complex, np.complex128: complex}


class Tangent:
    __slots__ = ("tag", "shape")
    __array_ufunc__ = None  # so that `array * tangent` comes here
    tag: Tag[Any, Tangent]
    shape: Shape

    # Each storage supplies these.

    def add(self, other: Any) -> Tangent:
        """The sum with a tangent of the same shape."""
        raise NotImplementedError

    def mask(self, keep: np.ndarray) -> Tangent:
        """Zero where `keep` is false, even if the tangent is infinite there."""
        raise NotImplementedError

    def index(self, key: Key, shape: Shape) -> Tangent:
        """Index by ints, slices, None, Ellipsis and integer arrays; `shape` is the result's."""
        raise NotImplementedError

    def take(self, positions: np.ndarray) -> Tangent:
        """The entries at these flat positions, in the shape of `positions`."""
        raise NotImplementedError

    def reshape(self, shape: Shape) -> Tangent:
        """Reshape in C order, to a shape that has no -1."""
        raise NotImplementedError

    def transpose(self, axes: tuple[int, ...]) -> Tangent:
        raise NotImplementedError

    def broadcast_to(self, shape: Shape) -> Tangent:
        raise NotImplementedError

    def scatter(self, positions: np.ndarray, size: int) -> Tangent:
        """A vector of `size` with each entry added at its position; `positions` has our shape."""
        raise NotImplementedError

    def part(self, name: str) -> Tangent:
        """The "real" part, the "imag" part or the "conj"ugate."""
        raise NotImplementedError

    def is_complex(self) -> bool:
        raise NotImplementedError

    def element(self, position: int) -> Row:
        """The row of the entry at a flat position."""
        raise NotImplementedError

    def product(self, a: Array) -> Tangent:
        """a @ self, for a constant of shape (B, M, J) and a tangent of shape (B, J, P)."""
        raise NotImplementedError

    def sparse_product(self, matrix: SparseMatrix) -> Tangent:
        """matrix @ self, for a constant SciPy sparse matrix and a tangent of one or two axes."""
        raise NotImplementedError

    def apply(self, step: LinearMap) -> Tangent:
        raise NotImplementedError

    def apply_formula(self, f: Formula, shape: Shape, batch: int) -> Tangent:
        """Apply a linear map that needs no adjoint, since `f` uses only what a tangent offers.

        It gets either this tangent or an array with one more leading axis. The first `batch` axes
        index blocks that it keeps apart.
        """
        return f(self).broadcast_to(shape)

    def apply_band(self, step: LinearMap, width: int, f: Callable[[Tangent], Tangent]) -> Tangent:
        """`apply`, for a map that `f` also computes, from `width` entries for each result."""
        return self.apply(step)

    def is_compressed(self) -> bool:
        """Whether its storage spares far more than any work on a dense copy could gain."""
        return False

    def sample(self) -> np.ndarray:
        """The value of this tangent along one generic direction, which is fixed for its tag.

        In that direction each input moves by about its own size.
        """
        raise NotImplementedError

    def gauge(self) -> Array:
        """The numbers by which a solver judges errors: `dense`, or else `separate_directions`.

        Unlike the `sample`, it keeps the derivatives of older tags.
        """
        return self.dense()

    def ask(self, listener: Listener) -> None:
        """Tell `listener` the `sample`: now, or more cheaply when the function has returned."""
        listener(self.sample())

    def dense(self) -> Array:
        """The numbers, directions last and not to be written to. Not for a tag that records."""
        raise NotImplementedError

    def detached(self) -> Tangent:
        """The same, keeping alive no memory of the larger tangents that it came from."""
        return self

    def retagged(self, tag: Any) -> Tangent:
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        """Roughly, the memory that it keeps alive."""
        raise NotImplementedError

    def _scale_number(self, slope: Number) -> Tangent:
        raise NotImplementedError

    def _scale_array(self, slope: Array, fresh: bool) -> Tangent:
        raise NotImplementedError

    def _scale_carefully(self, slope: Array) -> Tangent:
        raise NotImplementedError

    def _sum(self, axes: tuple[int, ...]) -> Tangent:
        raise NotImplementedError

    # The rest is shared.

    def cancelled(self, value: Array) -> Tangent:
        """Make exactly zero what cancels in a sum or difference, wherever its value is 0."""
        return self

    def combination(self, weights: Sequence[float], terms: Sequence[Any]) -> Tangent:
        """The weighted sum of tangents with our tag and shape, as in a Runge-Kutta step."""
        total = terms[0].scale(weights[0])
        for weight, t in zip(weights[1:], terms[1:]):
            total = total.add(t.scale(weight))
        return total

    def elements(self) -> list[Row]:
        return [self.element(i) for i in range(self.size)]

    def scale(self, slope: Operand, fresh: bool = False) -> Tangent:
        """Multiply by a slope that broadcasts to our shape. A zero stays zero through inf and NaN.

        `fresh` says that nobody else holds the slope, so it may be kept without a copy.
        """
        convert = _NUMBERS.get(type(slope))
        if convert:
            if slope == 1:
                return self
            if cmath.isfinite(slope):
                return self._scale_number(convert(slope))
            slope = np.asarray(slope)
        if slope.dtype.char not in "dDgG":  # type: ignore[union-attr]
            slope, fresh = widened(slope), True  # type: ignore[arg-type]
        if squared_length(slope if type(slope) is np.ndarray else plain(slope)) < math.inf:  # type: ignore[arg-type]
            return self._scale_array(slope, fresh)  # type: ignore[arg-type]
        self.tag.met_infinity += 1
        return self._scale_array(slope, fresh) if finite(slope) else self._scale_carefully(slope)  # type: ignore[arg-type]

    def divide(self, divisor: Operand) -> Tangent:
        divisor = np.float64(divisor) if type(divisor) in (int, float, bool) else divisor  # type: ignore[arg-type]
        divisor = np.complex128(divisor) if type(divisor) is complex else widened(divisor)  # type: ignore[arg-type]
        inverse = 1.0 / divisor
        if finite(inverse):  # type: ignore[arg-type]
            return self._scale_array(inverse, True) if inverse.ndim else self.scale(inverse)  # type: ignore[arg-type]
        # The inverse of a subnormal number overflows where the quotient need not.
        lift = np.where(abs(plain(divisor)) < 2.0**-1000, 2.0**100, 1.0)  # type: ignore[operator]
        return self.scale(1.0 / (divisor * lift), True).scale(lift, True)

    def roll(self, shift: int, axis: int) -> Tangent:
        """Roll by a shift between 0 and the length of the axis, which is not negative."""
        shape, before = self.shape, (slice(None),) * axis
        cut = shape[axis] - shift
        parts = [
            (n, self.index((*before, run), (*shape[:axis], n, *shape[axis + 1 :])))
            for n, run in ((shift, slice(cut, None)), (cut, slice(cut)))
        ]
        return self.tag.concatenate(shape, parts, axis)

    def subtract(self, other: Any) -> Tangent:
        return self.add(other._scale_number(-1.0))

    def sum(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tangent:
        shape = self.shape
        axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
        summed = self._sum(tuple(axes)) if axes else self  # it keeps the summed axes
        if keepdims:
            return summed
        return summed.reshape(tuple(n for a, n in enumerate(shape) if a not in axes))

    def weighted_sum(self, weights: Array, ndim: int) -> Tangent:
        """The sum over the last `ndim` axes of self * weights, which has our shape."""
        return self.scale(weights).sum(range(-ndim, 0))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def mT(self) -> Tangent:
        n = self.ndim
        return self.transpose((*range(n - 2), n - 1, n - 2))

    @property
    def real(self) -> Tangent:
        return self.part("real") if self.is_complex() else self

    @property
    def imag(self) -> Tangent:
        return self.part("imag")

    def conj(self) -> Tangent:
        return self.part("conj") if self.is_complex() else self

    # Operators, so that a rule reads as its formula. They broadcast, and add None as zero.

    def _against(self, other: object) -> Tangent:
        shape = getattr(other, "shape", ())
        if shape == self.shape or not shape:
            return self
        return self.broadcast_to(np.broadcast_shapes(self.shape, shape))

    def __add__(self, other: Tangent | None) -> Tangent:
        if other is None or other.shape == self.shape:
            return self if other is None else self.add(other)
        return self._against(other).add(other._against(self))

    __radd__ = __add__

    def __sub__(self, other: Tangent | None) -> Tangent:
        return self if other is None else self._against(other).subtract(other._against(self))

    def __rsub__(self, other: None) -> Tangent:
        return -self

    def __neg__(self) -> Tangent:
        return self._scale_number(-1.0)

    def __mul__(self, slope: Operand) -> Tangent:
        return self._against(slope).scale(slope)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Operand) -> Tangent:
        return self._against(divisor).divide(divisor)

    def __matmul__(self, matrix: Array) -> Tangent:
        return _matmul(self, matrix)

    def __rmatmul__(self, matrix: Array) -> Tangent:
        return _matmul(matrix, self)

    def __getitem__(self, key: Any) -> Tangent:
        shape = np.ndarray(self.shape, bool, b"\0", 0, (0,) * self.ndim)[key].shape
        return self.index(integer_key(key), shape)


Linear = TypeVar("Linear", Array, Tangent)  # for a formula that serves both alike


class Formula(Protocol):
    def __call__(self, x: Linear, /) -> Linear: ...


def _matmul(a: Any, b: Any) -> Tangent:
    """a @ b, where one is a tangent and the other a constant array."""
    if isinstance(b, Tangent) and a.ndim == 2 and b.ndim == 1:
        return b.reshape((1, *b.shape, 1)).product(a[None]).reshape(a.shape[:1])
    left = [*range(2 - a.ndim, 0), "i", "j"][-a.ndim :]
    right = [*range(2 - b.ndim, 0), "j", "k"] if b.ndim > 1 else ["j"]
    out = [*range(2 - max(a.ndim, b.ndim), 0), *"i" * (a.ndim > 1), *"k" * (b.ndim > 1)]
    if isinstance(a, Tangent):
        return contract(a, left, b, right, out)
    return contract(b, right, a, left, out)


def contract(t: Tangent, own: Labels, constant: Array, other: Labels, out: Labels) -> Tangent:
    """einsum(t, own, constant, other, out). Axes of length 1 broadcast; no operand repeats one.

    This brings any product with a constant into the one form that storages have, `product`.
    """
    mine = {label: n for label, n in zip(own, t.shape) if n != 1}
    theirs = {label: n for label, n in zip(other, constant.shape) if n != 1}
    lengths = mine | theirs
    shape = tuple(lengths.get(label, 1) for label in out)
    if 0 in lengths.values():
        return t.tag.zero(shape)
    t, constant = t.reshape(tuple(mine.values())), constant.reshape(tuple(theirs.values()))
    if alone := [a for a, label in enumerate(mine) if label not in theirs and label not in out]:
        t = t.sum(tuple(alone))
    if alone := [a for a, label in enumerate(theirs) if label not in mine and label not in out]:
        constant = widened(constant).sum(tuple(alone))
    own = [label for label in mine if label in theirs or label in out]
    other = [label for label in theirs if label in mine or label in out]
    batch = [label for label in out if label in mine and label in theirs]
    inner = [label for label in own if label not in out]
    rows = [label for label in other if label not in mine]
    columns = [label for label in own if label not in theirs]

    def arranged(x: Linear, labels: Labels, *groups: list[Hashable]) -> Linear:
        x = x.transpose(tuple(labels.index(label) for group in groups for label in group))
        return x.reshape(tuple(math.prod(lengths[label] for label in g) for g in groups))

    t = arranged(t, own, batch, inner, columns)
    t = t.product(arranged(constant, other, batch, rows, inner))
    labels = batch + rows + columns
    t = t.reshape(tuple(lengths[label] for label in labels))
    return t.transpose(tuple(labels.index(x) for x in out if x in lengths)).reshape(shape)


def integer_key(key: object) -> Key:
    """An index as `Tangent.index` takes it. It must be valid and hold no lone True or False."""
    parts: list[int | slice | None | EllipsisType | np.ndarray] = []
    for part in key if type(key) is tuple else (key,):
        if part is None or part is Ellipsis or type(part) in (int, slice):
            parts.append(part)
        elif (part := np.asarray(part)).dtype == bool:
            parts += part.nonzero()
        else:
            parts.append(part.astype(np.intp, copy=False))
    return tuple(parts)
