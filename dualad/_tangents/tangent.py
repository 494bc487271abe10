"""What every tangent offers to rules: linear operations, and nothing about storage.

A tangent has its primal's shape and stands for `tag.count` directions at once. It is immutable
and holds no memory that anyone can write to, so it may be shared freely. `None` is the zero.
"""

from __future__ import annotations

import cmath
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import Array, Shape, finite, raw, widened

if TYPE_CHECKING:
    from dualad._tangents.bases import Basis
    from dualad._tangents.factored import Factored
    from dualad._tangents.tag import Tag

_NUMBERS = {float: float, int: float, bool: float, np.float64: float, complex: complex}
_NUMBERS[np.complex128] = complex


class Tangent:
    __slots__ = ("tag", "shape")
    __array_ufunc__ = None  # so that `array * tangent` comes here
    tag: Tag
    shape: Shape

    # Each storage supplies these.

    def add(self, other: Tangent) -> Tangent:
        """The sum with a tangent of the same shape."""
        raise NotImplementedError

    def mask(self, keep: np.ndarray) -> Tangent:
        """Zero where `keep` is false, even if the tangent is infinite there."""
        raise NotImplementedError

    def index(self, key: tuple[Any, ...], shape: Shape) -> Tangent:
        """Index by ints, slices, None, Ellipsis and integer arrays; `shape` is the result's."""
        raise NotImplementedError

    def take(self, positions: np.ndarray) -> Tangent:
        """The entries at these flat positions, in the shape of `positions`."""
        raise NotImplementedError

    def reshape(self, shape: Shape) -> Tangent:
        """In C order. The shape has no -1."""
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

    def dense(self) -> Array:
        """An array with the directions on its last axis. It is not to be written to."""
        raise NotImplementedError

    def basis(self) -> Basis:
        """A matrix, dense or sparse, with a row for each entry and a column for each direction."""
        raise NotImplementedError

    def element(self, position: int) -> Any:
        """The row (see rows.py) of the entry at a flat position."""
        raise NotImplementedError

    def as_factored(self) -> Factored:
        raise NotImplementedError

    def retagged(self, tag: Tag) -> Tangent:
        raise NotImplementedError

    def _scale_number(self, slope: Any) -> Tangent:
        raise NotImplementedError

    def _scale_array(self, slope: Array, fresh: bool) -> Tangent:
        raise NotImplementedError

    def _scale_carefully(self, slope: Array) -> Tangent:
        raise NotImplementedError

    def _sum(self, axes: tuple[int, ...]) -> Tangent:
        raise NotImplementedError

    # The rest is shared.

    def settled(self, value: Array) -> Tangent:
        """For a sum or difference with this value: where it is 0, cancel exactly what cancels."""
        return self

    def elements(self) -> list[Any]:
        return [self.element(i) for i in range(self.size)]

    def scale(self, slope: Any, fresh: bool = False) -> Tangent:
        """Times a slope that broadcasts to our shape. A zero stays zero through inf and NaN.

        `fresh` says that nobody else holds the slope, so it may be kept without a copy.
        """
        convert = _NUMBERS.get(type(slope))
        if convert:
            if slope == 1:
                return self
            if cmath.isfinite(slope):
                return self._scale_number(convert(slope))
            slope = np.asarray(slope)
        if slope.dtype.char not in "dDgG":
            slope, fresh = widened(slope), True
        if finite(slope):
            return self._scale_array(slope, fresh)
        self.tag.met_infinity = True
        return self._scale_carefully(slope)

    def divide(self, divisor: Any) -> Tangent:
        divisor = np.float64(divisor) if type(divisor) in (int, float, bool) else divisor
        divisor = np.complex128(divisor) if type(divisor) is complex else widened(divisor)
        inverse = 1.0 / divisor
        if finite(inverse):
            return self._scale_array(inverse, True) if inverse.ndim else self.scale(inverse)
        # The inverse of a subnormal number overflows where the quotient need not.
        lift = np.where(abs(raw(divisor)) < 2.0**-1000, 2.0**100, 1.0)
        return self.scale(1.0 / (divisor * lift), True).scale(lift, True)

    def subtract(self, other: Tangent) -> Tangent:
        return self.add(other._scale_number(-1.0))

    def sum(self, axis: Any = None, keepdims: bool = False) -> Tangent:
        shape = self.shape
        axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
        summed = self._sum(tuple(axes)) if axes else self  # it keeps the summed axes
        if keepdims:
            return summed
        return summed.reshape(tuple(n for a, n in enumerate(shape) if a not in axes))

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

    def _against(self, other: Any) -> Tangent:
        shape = getattr(other, "shape", ())
        if shape == self.shape or not shape:
            return self
        return self.broadcast_to(np.broadcast_shapes(self.shape, shape))

    def __add__(self, other: Tangent | None) -> Tangent:
        return self if other is None else self._against(other).add(other._against(self))

    __radd__ = __add__

    def __sub__(self, other: Tangent | None) -> Tangent:
        return self if other is None else self._against(other).subtract(other._against(self))

    def __rsub__(self, other: None) -> Tangent:
        return -self

    def __neg__(self) -> Tangent:
        return self._scale_number(-1.0)

    def __mul__(self, slope: Any) -> Tangent:
        return self._against(slope).scale(slope)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Tangent:
        return self._against(divisor).divide(divisor)

    def __getitem__(self, key: Any) -> Tangent:
        shape = np.broadcast_to(False, self.shape)[key].shape
        return self.index(integer_key(key), shape)

    def apply(self, step: LinearMap) -> Tangent:
        from dualad._tangents.maps import apply_linear

        real = not step.is_complex and not self.is_complex()
        return apply_linear(
            step.apply, self, step.shape, step.batch, step.adjoint if real else None
        )

    def __matmul__(self, matrix: Array) -> Tangent:
        from dualad._tangents.maps import matmul

        return matmul(self, matrix)

    def __rmatmul__(self, matrix: Array) -> Tangent:
        from dualad._tangents.maps import matmul

        return matmul(matrix, self)


def integer_key(key: Any) -> tuple[Any, ...]:
    """An index as `Tangent.index` takes it. It must be valid and hold no lone True or False."""
    parts: list[Any] = []
    for part in key if type(key) is tuple else (key,):
        if part is None or part is Ellipsis or type(part) in (int, slice):
            parts.append(part)
        elif (part := np.asarray(part)).dtype == bool:
            parts += part.nonzero()
        else:
            parts.append(part.astype(np.intp, copy=False))
    return tuple(parts)
