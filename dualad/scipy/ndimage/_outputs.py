"""The `output` argument, which every function of `scipy.ndimage` takes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._dual import Dual, as_array, constant, operand, plain, value_of
from dualad._dual.dispatch import deliver
from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Array
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import Function, wraps


def wraps_with_output(original: Function) -> Callable[[Function], Function]:
    """As `wraps`, for `rule(call, value, input, **arguments)`, which never sees `output`.

    `value` is SciPy's result, and `call(**changes)` is the same call on plain values with some
    arguments changed. Only the derivatives of the rule's result are used.
    """

    def decorate(rule: Function) -> Function:
        @functools.wraps(rule)
        def function(_: Function, output: Array, **arguments: Array) -> Array:
            # No decision is taken from the image, so `sparsity` need not hear of it.
            image = {"input": plain(as_array(arguments["input"]))}
            values = {name: value_of(x) for name, x in (arguments | image).items()}
            call = functools.partial(original, **values)
            out = output if isinstance(output, np.ndarray | Dual) else None
            # `output` may be the input, and must stay as it is if the call is refused.
            value = call(output=output if out is None else np.zeros_like(plain(out)))
            if not value.size or not tags_of(*arguments.values()):
                return deliver(constant(value), out)
            if value.dtype.kind not in "fc":
                raise DerivativeLostError(
                    f"{original.__name__} rounds its result to {value.dtype} here, which would "
                    "drop the derivative. Pass output=float, or an image of floats."
                )
            arguments["input"] = as_array(arguments["input"])
            arguments["cval"] = operand(arguments["cval"])
            return deliver(revalued(rule(call, value, **arguments), value), out)

        return wraps(original)(function)

    return decorate


def per_axis(x: Any, count: int) -> list[Any]:
    """An argument that is given either once, or once for each of `count` axes."""
    once = isinstance(x, str) or not np.iterable(value_of(x))
    return [x] * count if once else list(x)
