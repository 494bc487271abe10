"""SciPy's iterations that dualad.scipy has no version of.

They stop when the value has converged, which its derivative need not have: from an exact start, or
on a symmetric problem, it can be anything. So the solvers take constants only. The quadratures
and difference formulas are linear in their function and seldom far off, so they warn.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any

from dualad._dual import varies
from dualad._errors import VALUE_ADVICE, DerivativeLostError, NonsmoothWarning, warn_user
from dualad._structs import find_duals
from dualad.numpy._proxies import Inside

# Each pattern matches the full names of functions, and comes with what to call in their place.
_SOLVERS = {
    r"scipy\.sparse\.linalg\._isolve\.(?!utils)\w+\.[a-z]": "sparse.linalg.gmres, cg or spsolve",
    r"scipy\.sparse\.linalg\._eigen\..*\.(eigs|lobpcg)$": "sparse.linalg.eigsh",
    r"scipy\.sparse\.linalg\._(funm_multiply_krylov|onenormest)\.[a-z]": "linalg",
    r"scipy\.optimize\.(_elementwise\.[a-z]|_chandrupatla\._chandrupatla)": "optimize",
}
_ADAPTIVE = r"scipy\.(integrate|differentiate)\._(quad_vec|tanhsinh|cubature|differentiate)\.[a-z]"


def guard(function: Callable[..., object]) -> Inside | None:
    """How to call this function inside a transform, if it is one of those."""
    name = f"{function.__module__}.{function.__name__}"
    if not name.startswith("scipy."):
        return None
    for pattern, way_out in _SOLVERS.items():
        if re.match(pattern, name):
            return _on_constants(way_out)
    return _with_warning if re.match(_ADAPTIVE, name) else None


def _varying(tree: object) -> bool:
    return any(map(varies, find_duals(tree)))


def _on_constants(way_out: str) -> Inside:
    def call(function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def checked(result: object) -> object:
            if _varying(result):
                raise DerivativeLostError(
                    f"SciPy's {function.__name__} iterates, and the derivative of its steps is "
                    f"not that of its solution. Use dualad.scipy.{way_out}. {VALUE_ADVICE}"
                )
            return result

        def watched(x: object) -> object:
            """A closure may bring Duals, which a search can compare and leave behind."""
            return (lambda *a, **k: checked(x(*a, **k))) if inspect.isroutine(x) else x

        checked((args, kwargs))
        return checked(function(*map(watched, args), **{k: watched(x) for k, x in kwargs.items()}))

    return call


def _with_warning(
    function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    result = function(*args, **kwargs)
    if _varying(result):
        warn_user(
            NonsmoothWarning(
                f"SciPy's {function.__name__} refines until the value has converged, and the "
                "derivative may not have. dualad.scipy.integrate.quad and dualad.derivative "
                "control the error of both."
            )
        )
    return result
