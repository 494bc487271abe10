"""SciPy's iterations that dualad.scipy has no version of.

They stop when the value has converged, which its derivative need not have: from an exact start, or
on a symmetric problem, it can be anything. So they take constants only.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any

from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._structs import holds_varying
from dualad.numpy._proxies import Inside

# Each pattern matches the names of functions inside SciPy, and comes with what dualad has instead.
_ITERATIONS = {
    r"sparse\.linalg\._isolve\.(?!utils)\w+\.[a-z]": "scipy.sparse.linalg.gmres, cg or spsolve",
    r"sparse\.linalg\._eigen\..*\.(eigs|lobpcg)$": "scipy.sparse.linalg.eigsh",
    r"sparse\.linalg\._(funm_multiply_krylov|onenormest)\.[a-z]": "scipy.linalg",
    r"optimize\.(_elementwise\.[a-z]|_chandrupatla\._chandrupatla)": "scipy.optimize",
    r"integrate\._(quad_vec|tanhsinh|cubature)\.[a-z]": "scipy.integrate.quad for each entry",
    r"differentiate\._differentiate\.[a-z]": "jacobian",
}


def guard(function: Callable[..., object]) -> Inside | None:
    """How to call this function inside a transform, if it is one of those."""
    package, _, name = f"{function.__module__}.{function.__name__}".partition(".")
    for pattern, way_out in _ITERATIONS.items():
        if package == "scipy" and re.match(pattern, name):
            return _on_constants(f"dualad.{way_out}")
    return None


def _on_constants(way_out: str) -> Inside:
    def call(function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def checked(result: object) -> object:
            if holds_varying(result):
                raise DerivativeLostError(
                    f"SciPy's {function.__name__} iterates, and the derivative of its steps is "
                    f"not that of its solution. Use {way_out}. {VALUE_ADVICE}"
                )
            return result

        def watched(x: object) -> object:
            """A closure may bring Duals, which a search can compare and leave behind."""
            return (lambda *a, **k: checked(x(*a, **k))) if inspect.isroutine(x) else x

        checked((args, kwargs))
        return checked(function(*map(watched, args), **{k: watched(x) for k, x in kwargs.items()}))

    return call
