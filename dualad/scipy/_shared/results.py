"""SciPy's result: with a derivative, with a part withheld, or refused for want of convergence."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from dualad._dual import Dual, operand, value_of, varies
from dualad._errors import DerivativeLostError
from dualad._rules.formulas import valued
from dualad._rules.kinds import Linearized, primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, Operand


def revalued(x: Operand, value: object) -> Array:
    """SciPy's `value`, with the derivatives of x, which is the same but for rounding."""
    given: Any = value if isinstance(value, np.ndarray | np.generic) else np.asarray(value)[()]
    x = operand(x)
    if given.dtype.kind in "biu" and given.size and varies(x):
        raise DerivativeLostError(
            f"SciPy rounds its result to {given.dtype} here, which would drop the derivative. "
            "Convert the integer arguments with .astype(float)."
        )
    return valued(given, lambda: x) if isinstance(x, Dual) else given


def agree(formula: Array, value: np.ndarray, scale: float = 0.0) -> bool:
    """Whether both are the same solution. Two different ones differ in their leading digits."""
    error = abs(value_of(formula).reshape(value.shape) - value).max(initial=0)
    return bool(error <= np.finfo(value.dtype).eps ** (1 / 3) * abs(value).max(initial=scale))


def of_known_value(tangent: Callable[..., Tangent | tuple[Tangent, ...]]) -> Callable[..., Array]:
    """From `tangent(a, y, da, *options)`, make `f(a, value, *options)`: the y that SciPy has found.

    Under nesting, the formula gets a y with the older derivatives, so it serves every order.
    """

    @primitive()
    @functools.wraps(tangent)
    def function(a: Array, value: Array, *options: object) -> Linearized:
        y = function(a, value, *options) if varies(a) else value
        return y, lambda da: tangent(a, y, da, *options)

    return function


def not_converged(solver: str, reason: object) -> RuntimeError:
    reason = " ".join(str(reason).split())
    return RuntimeError(f"{solver} did not converge, so it gives no derivative. {reason}")


class Withheld:
    """Stands for a part of a result that varies and has no derivative. Any use of it raises."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<{self._name}, which has no derivative>"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise DerivativeLostError(
            f"{self._name} comes from the solver's own steps, so it has no derivative. Compute "
            "what you need from the solution, or solve again on dualad.stop_gradient(parameters)."
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = __iter__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __abs__ = _refuse
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __pow__ = __float__ = _refuse
