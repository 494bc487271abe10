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

# Each pattern matches the full names of functions, and comes with what to call in their place.
_SOLVERS = {
    r"scipy\.sparse\.linalg\._isolve\.(?!utils)\w+\.[a-z]": "sparse.linalg.gmres, cg or spsolve",
    r"scipy\.sparse\.linalg\._eigen\..*\.(eigs|lobpcg)$": "sparse.linalg.eigsh",
    r"scipy\.sparse\.linalg\._(funm_multiply_krylov|onenormest)\.[a-z]": "linalg",
    r"scipy\.optimize\.(_elementwise\.[a-z]|_chandrupatla\._chandrupatla)": "optimize",
    r"scipy\.integrate\._(quad_vec|tanhsinh|cubature)\.[a-z]": "integrate.quad for each entry",
}
_DIFFERENCES = r"scipy\.differentiate\._differentiate\.[a-z]"


def guard(function: Callable[..., object]) -> Inside | None:
    """How to call this function inside a transform, if it is one of those."""
    name = f"{function.__module__}.{function.__name__}"
    if not name.startswith("scipy."):
        return None
    for pattern, way_out in _SOLVERS.items():
        if re.match(pattern, name):
            return _on_constants(f"dualad.scipy.{way_out}")
    return _on_constants("dualad.jacobian") if re.match(_DIFFERENCES, name) else None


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
