"""Roots, by implicit differentiation of F(x, p) = 0 at the x that SciPy found."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize import brentq as _brentq
from scipy.optimize import fsolve as _fsolve
from scipy.optimize import root as _root

from dualad._dual import as_array, value_of
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad._transforms.directional import jvp
from dualad._transforms.jacobians import grad
from dualad.scipy._shared.callbacks import Callback, frozen, on_values, plain_jacobian, tags_of
from dualad.scipy._shared.implicit import at_solution
from dualad.scipy._shared.systems import Sparse
from dualad.scipy._shared.wrapping import not_converged, revalued, withhold

_FROM_THE_STEPS = "fjac", "jac", "r", "qtf", "cov_x"


class _Equations:
    """The residual as a function of a vector, and what SciPy needs to find its root."""

    def __init__(self, solver: str, f: Any, args: Any, pair: bool = False) -> None:
        self._args = args if isinstance(args, tuple) else (args,)
        self._solver, self.f, self.frozen_args = solver, Callback(f, pair), frozen(self._args)

    def vary(self) -> bool:
        return bool(self.f.tags or tags_of(self._args))

    def residual(self, x: Any) -> Any:
        return self.f(x, *self._args)

    def differentiated(self, root: Any, reach: float = np.inf) -> Any:
        """The root as a Dual. Newton's step from it may be as long as `reach`."""
        if np.iscomplexobj(root):
            raise DerivativeLostError(
                f"{self._solver} has no derivative of a complex root. Solve for its real and "
                "imaginary parts."
            )
        shape, at = np.shape(root), np.array(root, float).ravel()

        def residual(x: Any, args: Any) -> Any:
            return as_array(self.f(x.reshape(shape).copy() if shape else x[0], *args)).ravel()

        def equations(x: Any, args: Any = self.frozen_args) -> Any:
            if square:
                return residual(x, args)
            return grad(lambda z: np.sum(residual(z, args) ** 2))(x)  # as "lm" minimizes it

        square = residual(at, self.frozen_args).size == at.size
        system = self._factored(equations, at, reach)
        x = at_solution(lambda y: equations(y, self._args), at, system)
        return revalued(x, root.copy() if shape else root)

    def _factored(self, f: Callable[[Any], Any], x: np.ndarray, reach: float) -> Sparse:
        singular = RuntimeError(
            f"The Jacobian is singular or not finite at the root that {self._solver} found. "
            "Newton's method would not converge there as it must, so there is no derivative."
        )
        matrix = scipy.sparse.csc_array(plain_jacobian(f, x), dtype=float)
        if not np.isfinite(matrix.data).all():
            raise singular
        try:
            system = Sparse(matrix)
        except np.linalg.LinAlgError:
            raise singular from None

        def inverse(v: np.ndarray) -> np.ndarray:
            return system.solve(v[:, None], False)[:, 0]

        # One solve gauges the condition, with rows and columns scaled to leave the units out.
        rows = abs(matrix).max(1).toarray().ravel()
        columns = abs(matrix).multiply(1 / rows[:, None]).max(0).toarray().ravel()
        probe = np.cos(np.arange(len(x)) ** 1.5)
        if not abs(inverse(rows * probe) * columns).max() < 1e14:
            raise singular
        step = inverse(value_of(f(x)))
        if not abs(step).max() <= reach:
            raise not_converged(self._solver, "It stopped at a jump, where there is no root.")
        if abs(step).max() > 1e-4 * max(abs(x).max(), 1):
            with np.errstate(all="ignore"):
                if abs(inverse(value_of(f(x - step)))).max() > abs(step).max():
                    raise not_converged(self._solver, "It stopped where there is no root.")
        # A solver stops short of a multiple root, where the Jacobian is only small. But it then
        # changes by half or more within a Newton step, and unlike at a kink, on both sides.
        step = step if step.any() else 2.0**-26 * x * probe

        def steady(side: int) -> bool:
            with np.errstate(all="ignore"):
                slope = value_of(jvp(f, (x + side * step,), (step,))[1])
                return abs(inverse(slope) - step).max() <= abs(step).max() / 4

        if not (steady(-1) or steady(1)):
            raise singular
        return system


def root(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: Any = None,
    callback: Any = None,
    options: Any = None,
) -> Any:
    """`scipy.optimize.root`, in `args` and whatever `fun` closes over.

    >>> import dualad
    >>> from dualad.scipy.optimize import root
    >>> print(f"{dualad.grad(lambda a: root(lambda x: x**3 - a, [1.0]).x[0])(8.0):.6f}")
    0.083333
    """
    pair = not callable(jac) and bool(jac) and method.lower() in ("hybr", "lm")
    equations, jac = _Equations("root", fun, args, pair), on_values(jac)
    callback = callback and on_values(callback)
    with activity(False):
        result = _root(
            equations.f.on_values, value_of(x0), equations.frozen_args, method, jac,
            value_of(tol), callback, frozen(options),
        )  # fmt: skip
    if not equations.vary():
        return result
    if not result.success:
        raise not_converged("root", result.message)
    result.x = equations.differentiated(result.x)
    if result.fun.size != result.x.size:  # otherwise it stays zero
        result.fun = revalued(equations.residual(result.x.copy()), result.fun)
    withhold(result, "root", *_FROM_THE_STEPS)
    return result


def fsolve(
    func: Callable[..., Any],
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: Any = 1.49012e-08,
    maxfev: int = 0,
    band: Any = None,
    epsfcn: Any = None,
    factor: Any = 100,
    diag: Any = None,
) -> Any:
    """`scipy.optimize.fsolve`, in `args` and whatever `func` closes over.

    >>> import dualad
    >>> from dualad.scipy.optimize import fsolve
    >>> print(f"{dualad.grad(lambda a: fsolve(lambda x: x**3 - a, 1.0)[0])(8.0):.6f}")
    0.083333
    """
    equations, fprime = _Equations("fsolve", func, args), on_values(fprime)
    settings = map(value_of, (xtol, maxfev, band, epsfcn, factor, diag))
    with activity(False):
        x, info, status, message = _fsolve(
            equations.f.on_values, value_of(x0), equations.frozen_args, fprime, True, col_deriv,
            *settings,
        )  # fmt: skip
    if equations.vary():
        if status != 1:
            raise not_converged("fsolve", message)
        x = equations.differentiated(x)
        withhold(info, "fsolve", *_FROM_THE_STEPS)
    elif status != 1 and not full_output:
        if status not in (2, 3, 4, 5):
            raise TypeError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return (x, info, status, message) if full_output else x


def brentq(
    f: Callable[..., Any],
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = 2e-12,
    rtol: Any = 2.0**-50,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """`scipy.optimize.brentq`, in `args` and whatever `f` closes over.

    >>> import dualad
    >>> from dualad.scipy.optimize import brentq
    >>> print(f"{dualad.grad(lambda a: brentq(lambda x: x**3 - a, 0, 9))(8.0):.6f}")
    0.083333
    """
    equations = _Equations("brentq", f, args)
    a, b, xtol, rtol = map(value_of, (a, b, xtol, rtol))
    with activity(False):
        x, report = _brentq(
            equations.f.on_values, a, b, equations.frozen_args, xtol, rtol, maxiter, True, disp
        )
    if equations.vary():
        if not report.converged:
            raise not_converged("brentq", f"It stopped after {report.iterations} iterations.")
        # The last term leaves room for an f that is itself computed to a tolerance.
        reach = 10 * (xtol + rtol * abs(x)) + 1e-3 * min(abs(b - a), max(abs(x), 1))
        x = report.root = equations.differentiated(x, reach)
    return (x, report) if full_output else x
