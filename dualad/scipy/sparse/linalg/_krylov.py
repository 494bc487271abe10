"""Iterative solves, differentiated at their solution by solving again with the same matrix."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.sparse.linalg
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from dualad._dual import as_array, value_of, varies
from dualad._tangents.numeric import Array, Real
from dualad.numpy._proxies import original_of
from dualad.scipy._shared.callbacks import on_values
from dualad.scipy._shared.implicit import implicit
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.results import not_converged, revalued
from dualad.scipy._shared.strictness import is_strict, tightened
from dualad.scipy._shared.wrapping import Function, published
from dualad.scipy.sparse._calls import wraps_sparse
from dualad.scipy.sparse.linalg._operators import as_map, may_vary

Method = Callable[..., tuple[np.ndarray, int]]
METHODS: dict[str, Method] = {
    name: original_of(getattr(scipy.sparse.linalg, name))
    for name in ("cg", "gmres", "minres", "bicgstab")
}

_DEFAULT_RTOL = 1e-5  # SciPy's. No `atol` makes a derivative less accurate than this.
_SLACK = 10  # the true residual drifts from the one that a method updates
# GMRES does not break down, and finishes what another method could not, within this much work.
_LAST_RESORT = functools.partial(METHODS["gmres"], restart=50, maxiter=20)
_DOC = """`scipy.sparse.linalg.{name}`, in {varying}.

    >>> from dualad.scipy.sparse.linalg import LinearOperator
    >>> def f(k):
    ...     a = LinearOperator((3, 3), lambda v: k * v + v.mean(), dtype=float)
    ...     return {name}(a, np.ones(3))[0][0]  # it is 1 / (k + 1)
    >>> print(f"{{dualad.grad(f)(3.0):.4f}}")
    -0.0625
    """


def converged(
    method: Method, a: LinearOperator, b: np.ndarray, m: LinearOperator | None, rtol: float
) -> np.ndarray | None:
    """The solution, judged by its true residual, or None.

    Each right-hand side is scaled to length 1, so the units of a parameter do not matter.
    """
    size = np.linalg.norm(b)
    if not 0 < size < np.inf:
        return b * size
    rounding = np.finfo(np.result_type(a.dtype, np.float32)).eps
    rtol = max(rtol, rounding)
    enough = max(min(_SLACK * rtol, rtol**0.5), rounding**0.5)
    b = (b / size).astype(np.result_type(a.dtype, b))
    x, residual, left = np.zeros_like(b), b, 1.0
    for attempt in method, method, _LAST_RESORT:
        with np.errstate(all="ignore"):
            better = x + left * attempt(a, residual / left, rtol=rtol, M=m)[0]
            new = b - a.matvec(better)
        if np.linalg.norm(new) < left:
            x, residual, left = better, new, float(np.linalg.norm(new))
        if left <= enough:
            return size * x
    return None


def _solution(
    name: str,
    by_scipy: Function,
    A: object,
    b: ArrayLike,
    M: object,
    rtol: float,
    maxiter: int | None,
    callback: Callable[..., object] | None,
    atol: float = 0.0,
    shift: Real = 0.0,
    restart: int | None = None,
    **_: object,
) -> tuple[Array, int]:
    a, m, b = as_map(A), None if M is None else as_map(M), as_array(b)
    if is_strict():
        rtol, atol = map(float, tightened(value_of(rtol), value_of(atol)))
        by_scipy = functools.partial(by_scipy, rtol=rtol, **({"atol": atol} if atol else {}))
    y, info = by_scipy(
        A=a.value, M=m and m.value, b=value_of(b).copy(), callback=on_values(callback)
    )
    if not (a.varies or varies(b) or varies(shift)):
        return y, info
    if info:
        raise not_converged(name, f"Its info is {info}. Raise maxiter, or give a preconditioner.")

    size = np.linalg.norm(value_of(b))
    rtol = max(value_of(rtol), min(value_of(atol) / size, _DEFAULT_RTOL) if size else 0)
    # The value may have had a good start, which its derivatives have not.
    options = {"maxiter": max(maxiter or 0, 10 * len(y))} | (
        {"restart": restart} if restart else {}
    )
    method, offset = functools.partial(METHODS[name], **options), value_of(shift)

    def solve(rhs: np.ndarray, adjoint: bool = False) -> np.ndarray:
        matrix, inverse = a.kept(), m and m.kept(exactly=False)
        if adjoint:
            matrix, inverse = matrix.H, inverse and inverse.H
        shifted = LinearOperator(a.shape, lambda v: matrix.matvec(v) - offset * v, dtype=y.dtype)
        x = converged(method, shifted if offset else matrix, rhs, inverse, rtol)
        if x is None:
            raise not_converged(
                f"The solve for the derivative of {name}",
                "The matrix may be singular, or need a better preconditioner. One that is a "
                "LinearOperator and is not symmetric should have an rmatvec.",
            )
        return x

    def residual(x: Array) -> Array:
        return (a @ x[:, None])[:, 0] - shift * x - b.reshape(-1)

    solver = Operator(solve, lambda g: solve(g, True), y.shape, y.shape, y.dtype.kind == "c")
    return revalued(implicit(residual, y, lambda error: applied(error, solver)), y), 0


def _public(name: str, varying: str = "the matrix or operator and the right-hand side") -> Function:
    doc = _DOC.format(name=name, varying=varying)
    rule = published(functools.partial(_solution, name), "sparse.linalg", name, doc)
    return wraps_sparse(METHODS[name], lambda x: may_vary(x) or is_strict())(rule)


cg, gmres, bicgstab = map(_public, ("cg", "gmres", "bicgstab"))
minres = _public("minres", "the matrix or operator, the right-hand side and the shift")
