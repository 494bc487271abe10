"""Checking derivatives, above all those of custom rules, against finite differences."""

import contextvars as _contextvars
from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence

from dualad._custom import checking as _checking
from dualad.scipy._shared import strictness as _strictness

__all__ = ["check_derivatives"]


def check_derivatives(f: _Callable[..., object], args: _Sequence[object], order: int = 1) -> None:
    """Raise an `AssertionError` unless the derivatives of `f` at `args` are right up to `order`.

    The value, `jvp`, `pushforward` and `vjp` are compared with the plain function and its finite
    differences, along random directions and for each input in turn, and linearity is tested.
    Integers are held constant. The check runs in double precision, and `f` must be smooth there.
    The solvers of `dualad.scipy` run to about ten digits in it, whatever their tolerances are.

    >>> import numpy as np
    >>> from dualad.testing import check_derivatives
    >>> check_derivatives(np.sin, (np.array([0.5, 2.0]),), order=2)
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple such as (x,), not a {type(args).__name__}.")
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be a positive int, not {order!r}.")
    context, errors = _contextvars.copy_context(), set[float]()
    context.run(_strictness.ERRORS.set, errors)
    context.run(_checking.check, f, args, order, errors)
