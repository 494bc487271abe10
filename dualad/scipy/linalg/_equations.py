"""Matrix equations, differentiated at their solutions."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dualad._dual import as_array, constant, value_of
from dualad._rules.algebra.matrices import adjoint
from dualad._rules.kinds import rearrange
from dualad._tangents.numeric import Array
from dualad.scipy._shared.implicit import at_solution
from dualad.scipy._shared.results import agree, revalued
from dualad.scipy._shared.systems import Sylvester, solved
from dualad.scipy._shared.wrapping import Function, double_array, wraps
from dualad.scipy.linalg._solves import fits, operands, unfit

_block_diag = scipy.linalg.block_diag


@wraps(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(by_scipy: Function, a: Array, q: Array) -> Array:
    """`scipy.linalg.solve_continuous_lyapunov`, in `a` and `q`.

    >>> float(dualad.grad(lambda k: solve_continuous_lyapunov(k * np.eye(2), np.eye(2))[0, 0])(2.0))
    -0.125
    """
    is_mixed = as_array(a).dtype.kind != "c" == as_array(q).dtype.kind
    a, q, vector = operands(a, q)
    n = a.shape[-1]
    if not fits(a, q, n, True) or q.shape[-1] != n or (vector and n > 1):
        return unfit(by_scipy)
    x = solved(a, q, Sylvester(a, adjoint=True))
    if is_mixed:
        _require_solution(x, by_scipy())
    return x


@wraps(scipy.linalg.solve_sylvester)
def solve_sylvester(by_scipy: Function, a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Array:
    """`scipy.linalg.solve_sylvester`, in `a`, `b` and `q`.

    >>> one = np.ones((1, 1))
    >>> float(dualad.grad(lambda k: solve_sylvester(k * one, one, one)[0, 0])(1.0))
    -0.25
    """
    value = by_scipy()
    if not value.size:
        return constant(value)
    both = rearrange(_block_diag, double_array(a), double_array(b))
    both = np.broadcast_to(both, value.shape[:-2] + both.shape[-2:])
    sides = np.broadcast_to(double_array(q), value.shape)
    x = solved(both, sides, Sylvester(both, split=value.shape[-2]))
    if np.iscomplexobj(value):
        _require_solution(x, value)
    return revalued(x, value)


def _require_solution(x: Array, value: np.ndarray) -> None:
    if not agree(x, value):
        raise np.linalg.LinAlgError(
            "SciPy's result does not solve this equation, as happens when real and complex "
            "matrices are mixed. Convert every matrix with .astype(complex)."
        )


def _at_solution(
    residual: Callable[[Array], Array], value: np.ndarray, m: np.ndarray, n: np.ndarray
) -> Array:
    """For a residual that changes with X by M^H dX N + N^H dX M.

    Between inv(N^H) and inv(N), that is the operator of a continuous Lyapunov equation.
    """
    if not value.size:
        return constant(value)
    inverse = np.linalg.inv(n)
    system = Sylvester(np.broadcast_to(adjoint(m @ inverse), value.shape), adjoint=True)
    x = at_solution(lambda x: adjoint(inverse) @ residual(x) @ inverse, double_array(value), system)
    return revalued(x, value)


def _at_discrete_solution(
    residual: Callable[[Array], Array], value: np.ndarray, a: np.ndarray, e: np.ndarray
) -> Array:
    """For a residual that changes with X by A^H dX A - E^H dX E."""
    return _at_solution(residual, value, (a - e) / 2, a + e)


@wraps(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(by_scipy: Function, a: Array, q: Array, **_: object) -> Array:
    """`scipy.linalg.solve_discrete_lyapunov`, in `a` and `q`.

    >>> print(f"{dualad.grad(lambda k: solve_discrete_lyapunov([[k]], [[9.0]])[0, 0])(0.5):.6f}")
    16.000000
    """
    value, a, q = by_scipy(), double_array(a), double_array(q)
    if a.dtype.kind != "c" == q.dtype.kind:
        _require_solution(value_of(a) @ value @ adjoint(value_of(a)) + value_of(q), value)
    return _at_discrete_solution(
        lambda x: a @ x @ adjoint(a) - x + q, value, adjoint(value_of(a)), np.eye(a.shape[-1])
    )


def _riccati_operands(**matrices: ArrayLike | None) -> tuple[Array, ...]:
    """Q and R must be Hermitian, so each varies by its Hermitian part."""
    given = {name: np.atleast_2d(double_array(x)) for name, x in matrices.items() if x is not None}
    a, b, q, r = (given[name] for name in "abqr")
    e, s = given.get("e", np.eye(a.shape[-1])), given.get("s", np.zeros(b.shape))
    return a, b, (q + adjoint(q)) / 2, (r + adjoint(r)) / 2, e, s


@wraps(scipy.linalg.solve_continuous_are)
def solve_continuous_are(by_scipy: Function, balanced: bool, **matrices: ArrayLike | None) -> Array:
    """`scipy.linalg.solve_continuous_are`, in every matrix.

    >>> print(f"{dualad.grad(lambda q: solve_continuous_are(0, 1, q, 1)[0, 0])(4.0):.6f}")
    0.250000
    """
    value = by_scipy()
    a, b, q, r, e, s = _riccati_operands(**matrices)

    def residual(x: Array) -> Array:
        after, before = x @ e, adjoint(e) @ x
        gain = np.linalg.solve(r, adjoint(b) @ after + adjoint(s))
        return adjoint(a) @ after + before @ a - (before @ b + s) @ gain + q

    a0, b0, r0, e0, s0 = map(value_of, (a, b, r, e, s))
    closed_loop = a0 - b0 @ np.linalg.solve(r0, adjoint(b0) @ value @ e0 + adjoint(s0))
    return _at_solution(residual, value, closed_loop, e0)


@wraps(scipy.linalg.solve_discrete_are)
def solve_discrete_are(by_scipy: Function, balanced: bool, **matrices: ArrayLike | None) -> Array:
    """`scipy.linalg.solve_discrete_are`, in every matrix.

    >>> print(f"{dualad.grad(lambda q: solve_discrete_are(1, 1, q, 2)[0, 0])(1.0):.6f}")
    1.333333
    """
    value = by_scipy()
    a, b, q, r, e, s = _riccati_operands(**matrices)

    def gain(x: Array, a: Array, b: Array, r: Array, s: Array) -> Array:
        weighted = adjoint(b) @ x
        return np.linalg.solve(r + weighted @ b, weighted @ a + adjoint(s))

    def residual(x: Array) -> Array:
        before = adjoint(a) @ x
        return before @ a - adjoint(e) @ x @ e - (before @ b + s) @ gain(x, a, b, r, s) + q

    closed_loop = value_of(a) - value_of(b) @ gain(value, *map(value_of, (a, b, r, s)))
    return _at_discrete_solution(residual, value, closed_loop, value_of(e))
