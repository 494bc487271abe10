"""Giving a function SciPy's signature, where an argument may be a sparse matrix that varies."""

import functools
import inspect
from collections.abc import Callable

import numpy as np

from dualad._dual import holds_duals, operand, value_of, varies
from dualad._dual.context import activity
from dualad.numpy._proxies import original_of
from dualad.scipy._shared.wrapping import Function, add_imports, inspected
from dualad.scipy.sparse._matrix import is_varying, lifted
from dualad.scipy.sparse._storage import captured_as_a_rule


def holds_varying(x: object) -> bool:
    """Whether x is, or is a nest of sequences that holds, an array or matrix that varies."""
    if isinstance(x, np.ndarray):
        return x.dtype == object and any(map(holds_varying, x.flat))
    if isinstance(x, list | tuple):
        return not set(map(type, x)) <= {float, int} and any(map(holds_varying, x))
    return is_varying(x) or (holds_duals(x) and varies(operand(x)))


def value(x: object) -> object:
    """What SciPy gets in place of an argument."""
    if is_varying(x):
        return lifted(x)._value().asformat(x.format)
    return value_of(x)


def wraps_sparse(
    original: Function, needed: Callable[[object], bool] = holds_varying
) -> Callable[[Function], Function]:
    """Make a function with the signature of `original` from `rule(by_scipy, **arguments)`.

    The rule runs, in its caller's state, if it is `needed` for an argument. `by_scipy(**changes)`
    is SciPy's call on the values of the arguments, or on those given in their place.
    """
    original = original_of(original)
    signature = inspect.signature(original)

    def decorate(rule: Function) -> Function:
        @functools.wraps(rule)
        def call(*args: object, **kwargs: object) -> object:
            if not any(map(needed, (*args, *kwargs.values()))):
                with activity(False):
                    return original(*args, **kwargs)
            renamed = "rng" in signature.parameters and "random_state" in kwargs  # its old name
            old = {"random_state": kwargs.pop("random_state")} if renamed else {}
            bound = signature.bind(*args, **kwargs)
            given = dict(bound.arguments)

            def by_scipy(**changes: object) -> object:
                now = {name: value(x) for name, x in given.items() if name not in changes} | changes
                first = now.pop(next(iter(signature.parameters)))
                with activity(False):
                    return original(first, **now, **old)

            bound.apply_defaults()
            return rule(by_scipy, **bound.arguments | old)

        call.__signature__ = signature  # type: ignore[attr-defined]
        add_imports(call)
        return inspected(call) if ".linalg" in original.__module__ else captured_as_a_rule(call)

    return decorate
