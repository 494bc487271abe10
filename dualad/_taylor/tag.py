"""The tag of `taylor`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualad._dual import join, peel, plain
from dualad._dual.context import state
from dualad._dual.scalar import peel_row, scalar
from dualad._tangents import ForwardTag, Tag, Tangent
from dualad._tangents.interpreter import Interpreter, Offer
from dualad._tangents.numeric import Array, finite, widened
from dualad._taylor.digits import growth_of_errors
from dualad._taylor.expansion import ExpandingTag, leaves_of
from dualad._taylor.lazy import Lazy

_FLOATS = {float, np.float64}
_UNDEFINED = (
    "This step has no finite derivatives up to the order that is asked for, as at a branch point "
    "or where two eigenvalues are equal, so the result has NaN. Simplify the formula."
)


class SeriesTag(ForwardTag, Interpreter):
    """The tag whose direction k holds the Taylor coefficient of degree k + 1."""

    rows_are_full = True

    def __init__(self, order: int) -> None:
        super().__init__(order)
        self.order, self.interpreter = order, self
        self.growths: list[float] = []  # of the rounding errors in its steps, with each degree

    def _arguments(self) -> tuple[object, ...]:
        return (self.count,)

    def twin(self) -> Tag:
        twin = SeriesTag(self.count)
        twin.order = 1  # a probe has the same rows, and takes only linear steps
        return twin

    def take_over(self, step: Offer) -> Any:
        """The rule as written supplies the value, the errors and the warnings."""
        if step.is_linear or self.order == 1:
            return step.first_order()
        leaves, build = leaves_of(step.first_order())
        values, tangents = zip(*[peel(x, self) for x in leaves]) if leaves else ((), ())
        if not any(tangents):
            return build(leaves)
        if step.kind == "elementwise" and step.rule.function in (np.multiply, np.square):
            if (row := _scalar_product(step.operands[0], step.operands[-1], self)) is not None:
                return scalar(values[0], self, row)
        lazy = ExpandingTag(self.order)
        lazy.met_infinity = self.met_infinity
        watchers, state.watchers = state.watchers, ()  # they have seen this step
        try:
            with np.errstate(all="ignore"):
                self.growths.append(growth_of_errors(step, self))
                operands = self._lazily(step.operands, lazy)
                results, _ = lazy.expanded(step._replace(operands=operands), ([*values], build))
                for i, result in enumerate(results):
                    if tangents[i] is not None:
                        leaves[i] = join(values[i], self._gathered(peel(result, lazy)[1]))
        finally:
            state.watchers = watchers
            lazy.close()
        return build(leaves)

    def _lazily(self, operands: Sequence[Array], lazy: ExpandingTag) -> list[Array]:
        made: dict[int, Array] = {}
        for x in operands:
            primal, t = peel(x, self)
            if t is not None:
                series, data = Lazy(lazy, t.shape, t.is_complex()), t.dense()
                data = data.transpose((-1, *range(t.ndim)))
                series.known = list(data.copy() if data is plain(data) else data)
                primal = join(primal, series)
            made[id(x)] = primal
        return [made[id(x)] for x in operands]

    def _gathered(self, series: Lazy) -> Tangent:
        series.up_to(self.order)
        data = widened(series.stacked(self.order))
        if not finite(data):
            self.met_infinity += 1
            if self.observer:
                self.observer.notes.explain_nan(_UNDEFINED)
        return self.given(data.transpose((*range(1, data.ndim), 0)))


def _scalar_product(x: Array, y: Array, tag: Tag) -> tuple[float, ...] | None:
    """The row of the commonest step in a loop, if the series hold only plain, finite floats."""
    (x, dx), (y, dy) = peel_row(x, tag), peel_row(y, tag)
    if not (dx and dy) or not {*map(type, (a := (x, *dx)) + (b := (y, *dy)))} <= _FLOATS:
        return None
    product = np.convolve(a, b)[1 : len(a)]
    return tuple(product.tolist()) if finite(product) else None
