"""The series of a step that is not linear, by integrating its first-order rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualad._dual import (
    Dual,
    Scalar,
    as_array,
    join,
    operand,
    own_copy,
    peel,
    plain,
    tags_on,
    varies,
)
from dualad._dual.scalar import peel_row, scalar
from dualad._errors import DerivativeLostError
from dualad._structs import flatten
from dualad._tangents import ForwardTag, Tangent
from dualad._tangents.interpreter import Interpreter, Offer
from dualad._tangents.numeric import Array, finite, is_complex, times, widened
from dualad._taylor.keys import key_of
from dualad._taylor.lazy import Lazy, LazyTag
from dualad._taylor.products import Contraction, Factor, Product, Quotient

Build = Callable[[Sequence[Array]], Any]


def leaves_of(result: Any) -> tuple[list[Array], Build]:
    """The arrays in what a step returned, and how to put others in their places."""
    if isinstance(result, Dual | np.ndarray | np.generic):
        return [result], lambda leaves: leaves[0]  # type: ignore[list-item]
    leaves, structure = flatten(result, "value")
    return [
        np.asarray(x)[()] if type(x) in (float, complex) else x for x in leaves
    ], structure.build


class ExpandingTag(LazyTag, Interpreter):
    """Expands each step once, so that the sine in the slope of its cosine is not a new one."""

    def __init__(self, order: int) -> None:
        super().__init__(order)
        self.interpreter = self

    def take_over(self, step: Offer) -> Any:
        if step.is_linear and all(len(tags_on(x)) < 2 for x in step.operands):
            return step.first_order()  # lazy tangents see by themselves when it is repeated
        leaves, build = self.expanded(step)
        return build([*map(own_copy, leaves)])

    def expanded(self, step: Offer, values: tuple[list[Array], Build] | None = None) -> Any:
        """The leaves of the result, and how to build it. Their `values` may be known."""
        key = step.kind, key_of(step.rule), key_of(step.options), *map(key_of, step.operands)
        if key not in self.made:
            if step.is_linear:
                self.made[key] = leaves_of(step.first_order())
                return self.made[key]
            operands = [*map(own_copy, step.operands)]
            primals, series = zip(*[peel(x, self) for x in operands])
            leaves, build = values or leaves_of(step.again(*primals))
            leaves = [x if varies(x) else plain(x) for x in leaves]
            product = _as_product(step, leaves[0], primals, series) if len(leaves) == 1 else None
            found = [product] if product else _Rates(self, step.again, operands).integrals(leaves)
            self.made[key] = [x if t is None else join(x, t) for x, t in zip(leaves, found)], build
        return self.made[key]


def _as_product(step: Offer, value: Array, primals: Sequence[Array], series: Any) -> Lazy | None:
    """The series of a product or a quotient, which every other rule comes down to, or None."""
    function = step.rule.function if step.kind == "elementwise" else None
    if step.kind != "product" and function not in (np.multiply, times, np.square, np.divide):
        return None
    places = [i for i, t in enumerate(series) if t is not None]
    factors = [Factor(widened(primals[i]), series[i]) for i in places]
    if function is times and len(factors) < 2:  # the other is a constant that is not finite
        return None
    if not is_complex(value) and any(is_complex(x.value) for x in factors):
        return None
    if function is np.divide:
        is_regular = finite(value) and finite(factors[-1].value)
        return Quotient(widened(value), series[0], factors[-1]) if is_regular else None
    if function is not None:
        return Product(value, factors[0], factors[-1], function is times)
    if len(places) > 2:
        return None

    def bilinear(*pair: Array) -> Array:
        given = dict(zip(places, pair))
        return step.rule(*[given.get(i, x) for i, x in enumerate(primals)])

    return Contraction(value, bilinear, *factors)


class _Derivative(Lazy):
    def waits_for(self, degree: int) -> list[tuple[Lazy, int]]:
        return super().waits_for(degree + 1)

    def compute(self, degree: int) -> Array:
        return self.sources[0].known[degree] * float(degree + 1)


class _Rates:
    """The derivatives of a step's results, as series: its rule, along those of its operands."""

    def __init__(self, tag: LazyTag, again: Callable[..., Any], operands: list[Array]) -> None:
        self._tag, self._again, self._operands = tag, again, operands
        self.sources = [t for x in operands if (t := peel(x, tag)[1])]
        self.found: list[tuple[Array, Lazy | None]] | None = None
        self._started = False

    def integrals(self, values: list[Array]) -> list[Lazy | None]:
        return [
            _Integral(self, i, x) if np.result_type(plain(x)).kind in "fc" else None
            for i, x in enumerate(values)
        ]

    def find(self) -> list[tuple[Array, Lazy | None]]:
        """The value and the series of each. The operands must be known to degree 1."""
        if self._started:
            raise DerivativeLostError(
                "A custom rule hands its own result to an adaptive solver, which needs the "
                "coefficients that the rule is to give. Nest dualad.derivative for higher orders."
            )
        self._started, along = True, ForwardTag(1)
        along.met_infinity = self._tag.met_infinity
        try:
            result = self._again(*[self._moving(x, along) for x in self._operands])
            self.found = [peel(_rate_in(x, along), self._tag) for x in leaves_of(result)[0]]
        finally:
            along.close()
        return self.found

    def _moving(self, x: Array, along: ForwardTag) -> Array:
        if (t := peel(x, self._tag)[1]) is None:
            return own_copy(x)
        if (higher := self._tag.made.get(key := (_Derivative, t))) is None:
            higher = self._tag.made[key] = _Derivative(self._tag, t.shape, t.is_complex(), [t])
        first = as_array(t.known[0])
        first = first.astype(np.promote_types(first.dtype, complex if t.is_complex() else float))
        if isinstance(x, Scalar):
            return scalar(x, along, (join(first[()], higher),))
        return join(own_copy(x), along.given(join(first, higher)[..., None]))


def _rate_in(x: Array, along: ForwardTag) -> Array:
    if row := peel_row(x, along)[1]:
        return row[0] if isinstance(row[0], Dual) else np.asarray(row[0])
    t: Tangent | None = peel(operand(x), along)[1]
    return np.zeros(np.shape(plain(x))) if t is None else t.dense()[..., 0]


class _Integral(Lazy):
    """The rule is run only when a coefficient is needed, which ends a tower of slopes."""

    def __init__(self, rates: _Rates, place: int, value: Array) -> None:
        super().__init__(rates.sources[0].tag, value.shape, is_complex(value), rates.sources)
        self._rates, self._place = rates, place
        self._rate: Lazy | None = None

    def waits_for(self, degree: int) -> list[tuple[Lazy, int]]:
        if degree == 1:
            return super().waits_for(1)
        rate = self._rate
        return [(rate, degree - 1)] if rate and len(rate.known) < degree - 1 else []

    def compute(self, degree: int) -> Array:
        if degree == 1:
            first, self._rate = (self._rates.found or self._rates.find())[self._place]
            return first
        return self._rate.known[degree - 2] / degree if self._rate else np.zeros(self.shape)
