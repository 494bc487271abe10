"""Boundary value problems. SciPy's collocation equations are differentiated at their solution."""

import itertools
from collections.abc import Callable

import numpy as np
import scipy.integrate
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult
from scipy.sparse import csc_array

from dualad._dual import as_array, value_of, varies
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad._tangents.numeric import Array
from dualad._transforms.directional import pushforward
from dualad.scipy._shared.callbacks import Callback, tags_of
from dualad.scipy._shared.calls import Call, replacing
from dualad.scipy._shared.gauges import NOISE, Parts, parts_of, raise_to, rounding_noise
from dualad.scipy._shared.implicit import at_solution
from dualad.scipy._shared.results import not_converged, revalued
from dualad.scipy._shared.strictness import MORE_WORK, is_strict
from dualad.scipy._shared.systems import Sparse
from dualad.scipy.integrate._branches import quiet
from dualad.scipy.integrate._first_solve import FirstSolve
from dualad.scipy.integrate._unseen import UnseenJumps
from dualad.scipy.interpolate import CubicHermiteSpline

# With the ends and the middle of an interval, where the residual is zero, these fractions of it
# are the five points of Lobatto's rule.
_PROBES, _PROBE_WEIGHT = 0.5 + np.sqrt(3 / 28) * np.array([-1, 1]), 49 / 180
_SENSITIVITIES = "solve_bvp, on the sensitivity equations,"
_NODES = 20  # the mesh of the derivative may have this many times `max_nodes`
_STRICT = 1e-8  # a residual that is a quotient of differences cannot be much smaller
_RUN = 4  # intervals that are searched together for a jump
_LOCAL, _GLOBAL = 0.1, 10  # the error of one interval, and of the solution, over the tolerance


@replacing(scipy.integrate, "solve_bvp")
def solve_bvp(call: Call) -> OptimizeResult:
    """`scipy.integrate.solve_bvp`, in the mesh `x` and whatever `fun` and `bc` close over.

    >>> def sag(load):
    ...     def cable(x, y):
    ...         return np.stack([y[1], np.ones_like(x) * load])
    ...     ends = lambda a, b: np.stack([a[0], b[0]])
    ...     return solve_bvp(cable, ends, np.linspace(0, 1, 5), np.zeros((2, 5))).sol(0.5)[0]
    >>> print(f"{dualad.grad(sag)(3.0):.4f}")
    -0.1250
    """
    if tags_of(call["S"]):
        raise DerivativeLostError(
            "solve_bvp has no derivative in `S`. Write the singular term into `fun`, on a mesh "
            "that starts just past the singular point."
        )
    first, ends = FirstSolve(call["fun"]), Callback(call["bc"])
    tolerance, max_nodes = float(value_of(call["tol"])), call["max_nodes"]
    if is_strict(_STRICT):
        tolerance, max_nodes = min(tolerance, _STRICT), MORE_WORK * max_nodes
    with first.running():
        result = call.run(
            fun=first.on_values, bc=ends.detached_values, tol=tolerance, max_nodes=max_nodes
        )
    if not (first.tags() or ends.tags or tags_of(call["x"])):
        return result
    call.require(result.success, result.message)
    first.require_repeatable("solve_bvp", tolerance)

    problem = _Collocation(first.callback, ends, value_of(call["S"]), result)
    given, nodes, bound = as_array(call["x"]).astype(float), result.x, max(tolerance, 1e-12)
    while True:
        # The nodes that were added keep their places between those that were given.
        mesh = revalued(np.interp(nodes, value_of(given), given), nodes.copy())
        states, unknowns, slopes, coarse = problem.solved(mesh, bound)
        if not coarse.any():
            break
        nodes = np.union1d(nodes, (nodes[:-1] + np.diff(nodes) / 2)[coarse])
        if len(nodes) > _NODES * max(max_nodes, len(result.x)) or len(nodes) == len(mesh):
            raise not_converged(
                _SENSITIVITIES,
                "They are singular or need too many nodes. Raise `tol` or `max_nodes`.",
            )
    _refuse_moving_jumps(first, mesh, states, unknowns, slopes, tolerance)
    own = np.searchsorted(nodes, result.x)
    with activity(False):
        plain_slopes = result.sol(nodes, 1)
    result.sol = CubicHermiteSpline(mesh, states, revalued(slopes, plain_slopes), axis=1)
    result.x, result.y = mesh[own], revalued(states[:, own], result.y)
    result.yp = revalued(slopes[:, own], result.yp)
    result.p = None if result.p is None else revalued(unknowns, result.p)
    return result


def _refuse_moving_jumps(
    first: FirstSolve, x: Array, y: Array, p: Array, f: Array, tolerance: float
) -> None:
    """Collocation sees nothing of a jump that moves between two nodes.

    The unknown parameters, and the place if the mesh varies, are searched as further states.
    """
    nodes, n, mesh_varies = value_of(x), len(y), varies(x)
    spline = CubicHermiteSpline(nodes, y, f, axis=1)

    def path(t: float) -> Array:
        return np.concatenate([spline(t), p, np.interp([t], nodes, x)])

    def shaped(rates: Callable[..., Array], t: float, z: Array, _: tuple) -> Array:
        place = z[-1:].real if mesh_varies else np.array([t])
        own = rates(place, z[:n, None], *[z[n:-1]][: len(p)])
        return np.concatenate([as_array(own)[:, 0], np.zeros(len(p) + 1)])

    jumps = UnseenJumps(first, shaped, tolerance, nodes[-1] - nodes[0])
    usual = np.r_[abs(value_of(f)).max(1), np.ones(len(p) + 1)]
    with quiet(), np.errstate(all="ignore"):
        ends = [(t, path(t)) for t in [*nodes[:-1:_RUN].tolist(), float(nodes[-1])]]
        for (a, start), (b, stop) in itertools.pairwise(ends):
            if found := jumps.moving(a, b, (start, stop), path, usual):
                raise RuntimeError(
                    f"The rates of solve_bvp have a jump or kink near x = {found.right.t:.6g} "
                    "whose position varies, which collocation cannot follow. Split the range "
                    "there, map both parts to one interval, and solve for them together."
                )


def _cubic(y: Array, f: Array, h: Array, s: float) -> tuple[Array, Array]:
    """The value and slope at the fraction s of each interval, from those at its ends."""
    chord, first, last = np.diff(y, axis=1) / h, f[:, :-1], f[:, 1:]
    early, late = first - chord, last - chord
    state = y[:, :-1] + h * s * (chord + (1 - s) * ((1 - s) * early - s * late))
    return state, chord + (1 - s) * (1 - 3 * s) * early + s * (3 * s - 2) * late


class _Collocation:
    """The unknowns are the states node by node, and then the parameters that SciPy solved for."""

    def __init__(
        self, rates: Callback, ends: Callback, S: ArrayLike | None, result: OptimizeResult
    ) -> None:
        self._rates, self._ends, self._values = rates, ends, result.sol
        self._n, self._p = len(result.y), np.zeros(0) if result.p is None else result.p
        self._singular = None if S is None else np.asarray(S)

    def _split(self, z: Array) -> tuple[Array, Array]:
        count = len(z) - len(self._p)
        return z[:count].reshape(-1, self._n).T, z[count:]

    def _slopes(self, x: Array, y: Array, p: Array, start: Array, nodes: bool = False) -> Array:
        f = 1.0 * as_array(self._rates(x.copy(), y.copy(), *[p.copy()][: len(p)]))
        if self._singular is None:
            return f
        if not nodes:
            return f + self._singular @ y / (x - start)
        limit = np.linalg.pinv(np.eye(self._n) - self._singular) @ f[:, :1]
        return np.hstack([limit, f[:, 1:] + self._singular @ y[:, 1:] / (x[1:] - start)])

    def _residual(self, x: Array, z: Array) -> Array:
        """By how much Simpson's rule fails on each interval, and then the boundary conditions."""
        (y, p), h = self._split(z), np.diff(x)
        f = self._slopes(x, y, p, x[0], nodes=True)
        middle = self._slopes(x[:-1] + h / 2, _cubic(y, f, h, 0.5)[0], p, x[0])
        gaps = np.diff(y, axis=1) - h / 6 * (f[:, :-1] + 4 * middle + f[:, 1:])
        conditions = self._ends(y[:, 0].copy(), y[:, -1].copy(), *[p.copy()][: len(p)])
        return np.concatenate([gaps.T.ravel(), 1.0 * as_array(conditions)])

    def _jacobian(self, x: np.ndarray, z: np.ndarray) -> csc_array:
        """An equation depends on two nodes and the parameters, so a few directions give them all.

        The two are neighbours, or the last and the first. Nodes that never meet share a colour.
        """
        n, m, k = self._n, len(x), len(self._p)
        by_node = np.r_[np.arange(m - 1) % 2, 1 + m % 2]
        colours = np.r_[k + (n * by_node[:, None] + np.arange(n)).ravel(), np.arange(k)]
        seeds = np.eye(colours.max() + 1, dtype=z.dtype)[:, colours]
        slopes = value_of(pushforward(lambda z: self._residual(x, z), (z,), (seeds,))[1])
        rows = np.arange(len(z))[:, None]
        states = (n * np.minimum(rows // n, m - 1) + np.arange(2 * n)) % (n * m)
        cols = np.hstack([states, np.broadcast_to(n * m + np.arange(k), (len(z), k))])
        entries = slopes[colours[cols], rows].ravel()
        return csc_array((entries, (rows.repeat(2 * n + k), cols.ravel())))

    def solved(self, x: Array, tolerance: float) -> tuple[Array, Array, Array, np.ndarray]:
        """The states, parameters and slopes on a mesh, and which intervals are too long."""
        with activity(False):
            z = np.r_[self._values(value_of(x)).T.ravel(), self._p]
        jacobian = self._jacobian(value_of(x), z)
        system = Sparse(jacobian)
        y, p = self._split(at_solution(lambda z: self._residual(x, z), z, system))
        f = self._slopes(x, y, p, x[0], nodes=True)
        errors, bounds = self._errors(x, y, p, f), self._bounds(x, y, p, jacobian, tolerance)
        return y, p, f, self._too_long(errors, bounds, system)

    def _errors(self, x: Array, y: Array, p: Array, f: Array) -> Array:
        """For each interval: the residual's share at both probes, and the error at its end."""
        h, misses = np.diff(x), []
        for s in _PROBES:
            state, slope = _cubic(y, f, h, s)
            misses.append(h * (slope - self._slopes(x[:-1] + s * h, state, p, x[0])))
        # The residual is nearly a multiple of s (s - 1/2) (s - 1). That integrates to zero, but
        # leaves the state off by this much on average, which the rates pass on.
        bulge = (misses[0] - misses[1]) * 7 / (240 * (0.5 - _PROBES[0]))
        middle = _cubic(y, f, h, 0.5)[0]
        near, better = (self._slopes(x[:-1] + h / 2, u, p, x[0]) for u in (middle, middle - bulge))
        early, late = (_PROBE_WEIGHT * miss for miss in misses)
        return np.stack([early, late, early + late + h * (near - better)]).mT

    def _bounds(self, x: Array, y: Array, p: Array, jacobian: csc_array, tolerance: float) -> Parts:
        """For each state and each column of derivatives."""
        length = value_of(x[-1] - x[0])
        # The states may stay as they are while an eigenvalue makes up for a parameter, so what
        # that eigenvalue alone would do to them counts too.
        sway = abs(jacobian[: y.size - len(y), y.size :].toarray())
        sway = sway.reshape(len(x) - 1, len(y), len(p)).sum(0)
        sizes = {key: sway @ abs(part) / 30 for key, part in parts_of(p).items()}
        raise_to(sizes, {key: abs(part).max(1) for key, part in parts_of(y).items()})
        largest = {key: size.max(0) for key, size in sizes.items()}
        for key in sorted(largest, key=len) if largest[()] else ():
            # A mixed derivative that is zero has errors in proportion to its two factors.
            if len(key) > 1 and key[:-1] in largest and key[-1:] in largest:
                product = np.outer(largest[key[-1:]], largest[key[:-1]]).ravel() / largest[()]
                largest[key] = np.maximum(largest[key], product)
        bounds = {key: tolerance * (size + largest[key] / 100) for key, size in sizes.items()}
        noise = rounding_noise(lambda k: self._slopes(k * x, k * y, k * p, k * x[0], nodes=True))
        raise_to(bounds, {key: NOISE * length * part.max((0, 1)) for key, part in noise.items()})
        return bounds

    def _too_long(self, errors: Array, bounds: Parts, system: Sparse) -> np.ndarray:
        """SciPy's mesh suits the value, which may be much smoother than its derivatives."""
        count, n = errors.shape[1:]
        coarse, astray = np.zeros(count, bool), False
        for key, (early, late, local) in parts_of(errors).items():
            if not key:
                continue
            if not np.isfinite(local).all():
                raise not_converged(_SENSITIVITIES, "They are not finite.")
            bound = bounds.get(key, 0) + 1e-300
            coarse |= (abs(early) + abs(late) > _LOCAL * bound).any((1, 2))
            # Near a resonance, small errors in each interval add up to a large one.
            gaps = np.pad(local.reshape(count * n, -1), [(0, n + len(self._p)), (0, 0)])
            total = system.solve(gaps, False)[: (count + 1) * n].reshape(count + 1, n, -1)
            astray |= bool((abs(total) > _GLOBAL * bound).any())
        return coarse if coarse.any() else np.full(count, astray)
