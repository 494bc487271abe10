"""Rules whose value is NumPy's own and whose derivative is that of an equivalent formula."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual import constant, holds_duals, layers_of, operand, plain
from dualad._dual.context import capturable
from dualad._dual.operands import layered
from dualad._dual.registry import Rule
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._rules.kinds import Decorator, composed
from dualad._tangents import silent
from dualad._tangents.numeric import Array, is_complex


@capturable
def valued(value: Any, formula: Callable[[], object]) -> Any:
    """NumPy's own result, which must be new memory, with the derivatives of a formula for it.

    NumPy has then checked the arguments and settled rounding, dtype, layout and warnings. The
    formula runs with warnings off, and only has to give the same entries in the same order, or an
    array that broadcasts to them. For a tuple of results it gives a tuple.
    """
    if isinstance(value, tuple):
        parts: Any = silent().run(formula)
        return tuple(
            valued(x, functools.partial(parts.__getitem__, i)) for i, x in enumerate(value)
        )
    if (dtype := np.asarray(value).dtype).kind not in "biufc":
        raise DerivativeLostError(
            f"A result of dtype {dtype} would drop the derivative. Give numbers as the other "
            f"arguments (np.nan in place of None), and a float dtype. {VALUE_ADVICE}"
        )
    if dtype.kind not in "fc" or not getattr(value, "size", 0):
        return constant(value)
    return silent().run(_attached, value, formula)


def _attached(value: Array, formula: Callable[[], object]) -> Array:
    result, layers = formula(), []
    for t in layers_of(result):
        t = t if is_complex(value) else t.real
        layers.append(
            t.reshape(value.shape) if t.size == value.size else t.broadcast_to(value.shape)
        )
    return layered(value, tuple(layers))


def by_formula(function: Callable[..., object]) -> Decorator:
    """As `composed`, but NumPy runs first, and supplies the value, the errors and the warnings.

    The formula can therefore take its arguments as valid. `function` must return new memory.
    """

    def register(formula: Rule) -> Rule:
        @functools.wraps(formula)
        def rule(*args: object, **kwargs: object) -> object:
            value = function(*map(_plain, args), **{k: _plain(x) for k, x in kwargs.items()})
            return valued(value, lambda: formula(*args, **kwargs))

        return composed(function)(rule)

    return register


def _plain(x: object) -> object:
    return plain(operand(x)) if holds_duals(x) or hasattr(x, "__array_ufunc__") else x
