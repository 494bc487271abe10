"""Steps that mix entries: matrix products, and any other linear map."""

import math

import numpy as np

from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import Array, finite, generic, squared_length
from dualad._tangents.reverse.cotangents import Cotangents
from dualad._tangents.reverse.pushed import Pushed
from dualad._tangents.reverse.steps.base import Step
from dualad._tangents.tangent import Tangent
from dualad._types import SparseMatrix

_ndarray, _float64 = np.ndarray, np.float64


class Product(Step):
    """matrix @ node, or node @ matrix. The node has all the batch axes of the result."""

    __slots__ = ("matrix", "from_left")
    takes_floats = True

    def __init__(self, matrix: Array, from_left: bool) -> None:
        self.matrix, self.from_left = matrix, from_left

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        a, rank, left = self.matrix, len(self.source), self.from_left
        if a.dtype.kind == "c":
            a = a.conj()
        if type(g) is float:  # a product of two vectors, as a sum of squares ends in
            if type(a) is _ndarray and squared_length(scaled := a * _float64(g)) < math.inf:
                back.add(self.node, scaled, True)
                return
            g = _float64(g)
        if type(g) is _ndarray and 0 in g.strides:
            g = g.copy()  # for BLAS
        if a.ndim > 1 and rank > 1 and left:
            g = back.product(np.matmul, a.mT, g)
        elif a.ndim > 1:
            g = back.product(np.matmul, g, a if left else a.mT)
        elif rank == 2 and not back.lead and type(g) is type(a) is _ndarray:
            return back.add_outer(self.node, *((a, g) if left else (g, a)))
        elif rank == 2 and left:
            g = back.product(np.multiply, a[:, None], g[..., None, :])
        else:
            g = back.product(np.multiply, g[..., None], a)
        back.add(self.node, g, True)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        a = held.slope(self.matrix)
        return t.__rmatmul__(a) if self.from_left else t @ a


class SparseProduct(Step):
    __slots__ = ("matrix", "adjoint")

    def __init__(self, matrix: SparseMatrix, adjoint: SparseMatrix) -> None:
        self.matrix, self.adjoint = matrix, adjoint

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        if back.lead:
            g = np.moveaxis(g, 0, -1)
        rest = g.shape[1:]
        g = g.reshape((len(g), -1)) if len(rest) > 1 else g
        g = np.matmul(self.adjoint, g) if is_dual(g) else self.adjoint @ g  # type: ignore[call-overload]
        g = g.reshape((len(g), *rest))
        back.careful = back.careful or not finite(g)
        back.add(self.node, np.moveaxis(g, -1, 0) if back.lead else g, True)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        return t.sparse_product(self.matrix)


class Mapped(Step):
    __slots__ = ("map",)

    def __init__(self, step: LinearMap) -> None:
        self.map = step

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        stack = g if back.lead else g[None]
        result = self.map.adjoint(stack)
        if not finite(result):  # a block that has no weight stays out, even if it is singular
            back.careful = True
            weighted = (plain(stack) != 0).any(tuple(range(1 + self.map.batch, stack.ndim)))
            weighted = weighted.reshape(weighted.shape + (1,) * (result.ndim - weighted.ndim))
            result = np.where(weighted | np.isfinite(plain(result)), result, 0)
        if result.dtype.char not in "dDgG":
            result = result.astype(np.promote_types(result.dtype, float))
        back.add(self.node, result if back.lead else result[0])

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        if held.is_sample and not self.map.applies_cheaply:  # everything may move, for all we know
            size = np.abs(plain(t.dense())).max(initial=0)
            return held.tag.given(size * generic((*self.shape, 1), held.now))
        if not held.values_only:
            return t.apply(self.map)
        return held.tag.given(plain(t.apply(self.map).dense()))
