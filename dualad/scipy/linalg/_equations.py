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

Terms = tuple[Array, Array, Array]

_block_diag = scipy.linalg.block_diag
_NEWTON_STEPS = 5  # enough from two right digits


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
    x = solved(a, q, system := Sylvester(a, adjoint=True))
    if is_mixed:
        _require_solution(x, by_scipy())
    return revalued(x, by_scipy()) if system.rescaled else x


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


def _at_solution(equation: Callable[..., Terms], value: np.ndarray, *matrices: Array) -> Array:
    """`equation(x, *matrices)` is a residual, and the M and N of its change M^H dX N + N^H dX M.

    Between inv(N^H) and inv(N), that is the operator of a continuous Lyapunov equation. SciPy loses
    digits on badly scaled data, and the derivative loses more, so Newton's method restores them.
    """
    if not value.size:
        return constant(value)
    x, step = double_array(value), np.zeros(())
    for _ in range(_NEWTON_STEPS):
        x = x - step  # the last is not taken, since the system must be that of this very x
        error, m, n = equation(x, *map(value_of, matrices))
        inverse = np.linalg.inv(n)
        system = Sylvester(np.broadcast_to(adjoint(m @ inverse), value.shape), adjoint=True)
        step = solved(None, adjoint(inverse) @ error @ inverse, system)
        units = np.sqrt(abs(np.diagonal(x, 0, -2, -1)))
        if np.all(abs(step) <= 1e-11 * units[..., None] * units[..., None, :]):
            break
    size, noise, moved = (abs(y).max((-2, -1)) for y in (x, step, x - value))
    is_zero = size <= 1e-30 * moved
    if not np.all(is_zero | (noise <= 1e-7 * size) & (moved <= 1e-2 * size)):
        raise np.linalg.LinAlgError(
            "SciPy's result does not solve this equation well enough for a derivative. Choose "
            "units that bring the entries of the matrices nearer to 1."
        )
    x = at_solution(lambda x: adjoint(inverse) @ equation(x, *matrices)[0] @ inverse, x, system)
    return revalued(x, value)


def _discrete(residual: Array, a: Array, e: Array) -> Terms:
    """For a residual that changes with X by A^H dX A - E^H dX E."""
    return residual, (value_of(a) - value_of(e)) / 2, value_of(a) + value_of(e)


@wraps(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(by_scipy: Function, a: Array, q: Array, **_: object) -> Array:
    """`scipy.linalg.solve_discrete_lyapunov`, in `a` and `q`.

    >>> print(f"{dualad.grad(lambda k: solve_discrete_lyapunov([[k]], [[9.0]])[0, 0])(0.5):.6f}")
    16.000000
    """
    value, a, q = by_scipy(), double_array(a), double_array(q)
    if a.dtype.kind != "c" == q.dtype.kind:
        _require_solution(value_of(a) @ value @ adjoint(value_of(a)) + value_of(q), value)
    e = np.eye(a.shape[-1])
    return _at_solution(
        lambda x, a, q: _discrete(a @ x @ adjoint(a) - x + q, adjoint(a), e), value, a, q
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

    def equation(x: Array, a: Array, b: Array, q: Array, r: Array, e: Array, s: Array) -> Terms:
        after, before = x @ e, adjoint(e) @ x
        gain = np.linalg.solve(r, adjoint(b) @ after + adjoint(s))
        residual = adjoint(a) @ after + before @ a - (before @ b + s) @ gain + q
        return residual, value_of(a) - value_of(b) @ value_of(gain), e

    return _at_solution(equation, by_scipy(), *_riccati_operands(**matrices))


@wraps(scipy.linalg.solve_discrete_are)
def solve_discrete_are(by_scipy: Function, balanced: bool, **matrices: ArrayLike | None) -> Array:
    """`scipy.linalg.solve_discrete_are`, in every matrix.

    >>> print(f"{dualad.grad(lambda q: solve_discrete_are(1, 1, q, 2)[0, 0])(1.0):.6f}")
    1.333333
    """

    def equation(x: Array, a: Array, b: Array, q: Array, r: Array, e: Array, s: Array) -> Terms:
        before, weighted = adjoint(a) @ x, adjoint(b) @ x
        gain = np.linalg.solve(r + weighted @ b, weighted @ a + adjoint(s))
        residual = before @ a - adjoint(e) @ x @ e - (before @ b + s) @ gain + q
        return _discrete(residual, value_of(a) - value_of(b) @ value_of(gain), e)

    return _at_solution(equation, by_scipy(), *_riccati_operands(**matrices))
