"""Rules that work on tangents, run on captured arrays in their place.

NumPy gives a rule's value. To first order, its change is the rule's tangent along the change of the
operands. To second order, it is that tangent at the midpoint of their change, where the value needs
one order less.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import holds_duals, operand
from dualad._jit.capture.array import Captured, NotLowered, RuleTag, copied, lifted
from dualad._jit.capture.calls import is_captured, lowers
from dualad._jit.capture.opening import levels_in
from dualad._jit.capture.recorder import recorder
from dualad._jit.lowering.elementwise import stopped, where, with_derivatives
from dualad._jit.lowering.indexing import add_at
from dualad._rules.kinds import Linearized, like, multilinear
from dualad._tangents import LinearMap, Tangent
from dualad._tangents.numeric import Array, Operand, Shape, widened
from dualad._tangents.tag import Segment
from dualad._tangents.tangent import Formula, Key
from dualad._types import SparseMatrix

_HIGHEST_ORDER = 2


class _Tag(RuleTag):
    def zero(self, shape: Shape) -> Change:
        return Change(np.broadcast_to(0.0, shape))

    def concatenate(self, shape: Shape, parts: Sequence[Segment], axis: int) -> Change:
        every = [t or self.zero((*shape[:axis], n, *shape[axis + 1 :])) for n, t in parts]
        return Change(np.concatenate([t.data for t in every], axis))


class Change(Tangent):
    """A captured array with the methods of a tangent."""

    tag = _Tag(1)

    def __init__(self, data: ArrayLike) -> None:
        self.data = lifted(data)
        self.shape = self.data.shape

    def add(self, other: Change) -> Change:
        return Change(self.data + other.data)

    def scale(self, slope: Operand, fresh: bool = False) -> Change:
        if is_captured(slope) and np.result_type(slope).kind == "b":
            return self.mask(lifted(slope))
        return Change(self.data * slope)

    _scale_number = scale

    def divide(self, divisor: Operand) -> Change:
        return Change(self.data / divisor)

    def mask(self, keep: np.ndarray) -> Change:
        return Change(where(keep, self.data, 0))

    def index(self, key: Key, shape: Shape = ()) -> Change:
        return Change(self.data[key])

    __getitem__ = index

    def take(self, positions: np.ndarray) -> Change:
        return Change(np.take(self.data, positions))

    def reshape(self, shape: Shape) -> Change:
        return Change(self.data.reshape(shape))

    def transpose(self, axes: tuple[int, ...]) -> Change:
        return Change(self.data.transpose(axes))

    def broadcast_to(self, shape: Shape) -> Change:
        return Change(np.broadcast_to(self.data, shape))

    def scatter(self, positions: np.ndarray, size: int) -> Change:
        total = copied(lifted(np.zeros(size, self.data.dtype)))
        add_at(total, positions, self.data)
        return Change(total)

    def part(self, name: str) -> Change:
        return Change(getattr(np, name)(self.data))

    def is_complex(self) -> bool:
        return self.data.imaginary is not None

    def product(self, a: Array) -> Change:
        return Change(a @ self.data)

    def sparse_product(self, matrix: SparseMatrix) -> Change:
        return Change(matrix @ self.data)

    def apply(self, step: LinearMap) -> Change:
        return Change(step.apply(self.data[None])[0])

    def apply_formula(self, f: Formula, shape: Shape, batch: int) -> Change:
        return Change(f(self.data[None])[0]).broadcast_to(shape)

    def _sum(self, axes: tuple[int, ...]) -> Change:
        return Change(self.data.sum(axes, keepdims=True))


def _moved(value: Array, t: Change | None) -> Array:
    if not (is_captured(value) or t):
        return value
    value = stopped(value) if getattr(value, "levels", 0) else value
    return with_derivatives(lifted(value), t.data) if t else value


def change_of(x: Captured) -> Change:
    """Zero, with the derivatives of x."""
    x = lifted(widened(x))
    return Change(with_derivatives(lifted(np.broadcast_to(x.dtype.type(0), x.shape)), x))


def _midpoint(x: Captured, levels: int) -> Captured:
    """It passes for varying in one transform, so that lowerings give it just a first derivative."""
    made = with_derivatives(stopped(x), x / 2)
    for part in made.parts():
        part.buffer.levels = levels & -levels
    return made


@lowers(Tangent)
def linearized(
    rule: Callable[..., Linearized], given: Sequence[ArrayLike], linear: Collection[int] = ()
) -> Array | Sequence[Array]:
    """The result of `rule(*given)`, which gives its value and the function for its tangent.

    The rule is linear in the operands at the places `linear`, taken together.
    """
    operands = [lifted(x) if holds_duals(x) else operand(x) for x in given]
    moving = {i: lifted(x) for i, x in enumerate(operands) if is_captured(x) and lifted(x).levels}
    if not moving:
        raise NotLowered
    levels = levels_in(operands)
    order = 1 if moving.keys() <= set(linear) else levels.bit_count()
    if order > _HIGHEST_ORDER:
        raise NotLowered
    for i, x in moving.items():
        operands[i] = stopped(x) if order < 2 else _midpoint(x, levels)
    value, tangent_of = rule(*operands)
    with np.errstate(all="ignore"), recorder().deriving():
        changes = [change_of(moving[i]) if i in moving else None for i in range(len(operands))]
        found = tangent_of(*changes)
    if not isinstance(value, tuple | list):
        return _moved(value, found)  # type: ignore[arg-type]
    return like(value, [*map(_moved, value, found or [None] * len(value))])  # type: ignore[arg-type]


@lowers(multilinear)
def _product(
    function: Callable[..., Array],
    given: Sequence[ArrayLike],
    partial: Callable[[int, list[Array | Tangent]], Change],
) -> Array:
    """A product is linear in its first factor, so that factor can pass for a tangent."""
    first, *rest = factors = [*map(lifted, given)]
    formula = partial(0, [Change(first), *rest]).data
    return with_derivatives(lifted(function(*map(stopped, factors))), formula)
