"""Rules whose value is NumPy's own and whose derivative is that of an equivalent formula."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from dualad._dual import Dual, constant, holds_duals, operand, plain
from dualad._dual.operands import layered
from dualad._dual.registry import Rule
from dualad._rules.kinds import Decorator, composed
from dualad._tangents import silent
from dualad._tangents.numeric import is_complex


def by_formula(function: Callable[..., object]) -> Decorator:
    """As `composed`, but NumPy runs first, and supplies the value, the errors and the warnings.

    The formula can therefore take its arguments as valid. `function` must return new memory.
    """

    def register(formula: Rule) -> Rule:
        @functools.wraps(formula)
        def rule(*args: object, **kwargs: object) -> object:
            value = function(*map(_plain, args), **{k: _plain(x) for k, x in kwargs.items()})
            return with_value(value, silent().run(formula, *args, **kwargs))

        return composed(function)(rule)

    return register


def _plain(x: object) -> object:
    return plain(operand(x)) if holds_duals(x) or hasattr(x, "__array_ufunc__") else x


def with_value(value: Any, result: Any) -> Any:
    """A plain `value`, with the derivatives of a `result` that equals it but for rounding."""
    if isinstance(value, tuple):
        return tuple(map(with_value, value, result))
    if not isinstance(result, Dual):
        return constant(value)
    layers = [t.reshape(value.shape) for t in result._layers()]
    return silent().run(layered, value, tuple(t if is_complex(value) else t.real for t in layers))
