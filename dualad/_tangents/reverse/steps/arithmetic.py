"""Steps that scale, add and sum entries."""

import math
from collections.abc import Sequence

import numpy as np

from dualad._tangents.carrier import is_dual
from dualad._tangents.numeric import Array, may_hide_infinity, sum_over
from dualad._tangents.reverse.cotangents import Cotangents
from dualad._tangents.reverse.pushed import Pushed
from dualad._tangents.reverse.steps.base import Step, careful_product
from dualad._tangents.tangent import Tangent

_FILLED = 2**15  # entries up to which a full array is quicker than a broadcast, to make and to use

_ndarray = np.ndarray


class Scale(Step):
    __slots__ = ("slope", "steep")

    def __init__(self, slope: Array, steep: bool) -> None:
        self.slope, self.steep = slope, steep

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        slope = self.slope
        if self.is_complex and slope.dtype.kind == "c":
            slope = slope.conj()
        if back.careful or (type(slope) is not _ndarray and may_hide_infinity(slope)):
            g = careful_product(g, slope)
        elif owned and type(g) is type(slope) is _ndarray and g.dtype is slope.dtype:
            g *= slope
        else:
            g = g * slope
        back.add(self.node, g, True)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        return t.scale(held.slope(self.slope), True)


class Add(Step):
    __slots__ = ("number", "other", "other_number")
    takes_floats = True

    def __init__(self, number: float, other: int, other_number: float) -> None:
        self.number, self.other, self.other_number = number, other, other_number

    def parents(self) -> Sequence[int]:
        return self.node, self.other

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        if self.other_number == 1:
            taken = back.add(self.other, g)
        else:
            taken = back.add_multiple(self.other, self.other_number, g, False)
        if self.number == 1:
            back.add(self.node, g, owned and not taken)
        else:
            back.add_multiple(self.node, self.number, g, owned and not taken)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        other = held.tangent(self.other, self.shape)
        return t.scale(self.number).add(other.scale(self.other_number))


class Combination(Step):
    __slots__ = ("weights", "nodes")

    def __init__(self, weights: Sequence[float], nodes: Sequence[int]) -> None:
        self.weights, self.nodes = weights, nodes

    def parents(self) -> Sequence[int]:
        return self.nodes

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        for weight, node in zip(self.weights, self.nodes):
            back.add(node, g * weight, True)

    def push(self, held: Pushed) -> None:
        terms = [held.tangent(node, self.shape) for node in self.nodes]
        held.tangents[held.now] = terms[0].combination(self.weights, terms)


class Mask(Step):
    __slots__ = ("keep",)

    def __init__(self, keep: np.ndarray) -> None:
        self.keep = keep

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        quick = type(g) is _ndarray and not back.careful  # a product has no branch to mispredict
        back.add(self.node, g * self.keep if quick else np.where(self.keep, g, 0), True)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        return t.mask(self.keep)


class Component(Step):
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        if self.name == "real":
            back.add(self.node, g, owned)
        elif self.name == "conj":
            back.add(self.node, g.conj(), owned)
        else:
            back.add(self.node, careful_product(g, _I) if back.careful else g * 1j, True)  # type: ignore[arg-type]

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        return t.part(self.name)


_I = np.complex128(1j)


class Broadcast(Step):
    __slots__ = ()

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        source, first = self.source, len(back.lead)
        if not source and not first:
            total = np.add.reduce(g, None) if type(g) is _ndarray else g.sum()
            back.add(self.node, float(total) if type(total) is np.float64 else total)  # type: ignore[arg-type]
            return
        padded = (1,) * (len(self.shape) - len(source)) + source
        axes = [first + a for a, (m, n) in enumerate(zip(padded, self.shape)) if m != n]
        back.add(self.node, sum_over(g, axes).reshape(back.lead + source), True)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        return t.broadcast_to(self.shape)


class Sum(Step):
    __slots__ = ("axes",)

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        shape = back.lead + self.source
        if g.ndim:
            kept = [1 if a in self.axes else n for a, n in enumerate(self.source)]
            g = g.reshape((*back.lead, *kept))
        if is_dual(g) or math.prod(shape) > _FILLED:
            back.add(self.node, np.broadcast_to(g, shape))
        else:
            filled = np.empty(shape, g.dtype)
            filled[...] = g
            back.add(self.node, filled, True)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        return t.sum(self.axes).reshape(self.shape)
