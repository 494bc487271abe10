"""One Runge-Kutta step in arithmetic on Duals. Swept backwards, its record is the adjoint step.

Both methods, their error estimates and their dense outputs are from Hairer, Norsett and Wanner,
"Solving Ordinary Differential Equations" I and II. SciPy supplies the coefficients of DOP853.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.polynomial import legendre
from scipy.integrate import DOP853

from dualad._dual import join, split, value_of
from dualad._dual.context import activity, capturable
from dualad._tangents.numeric import Array
from dualad.scipy._shared.gauges import Tolerance
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.systems import General, Sparse, System
from dualad.scipy.integrate._rates import Rates

_ROUGH = 20  # about how far DOP853 underrates the error of a step across a jump
_DILUTED = 5  # the most that SciPy's mean over the state may lessen the error of one entry
_ITERATIONS = 8  # of Newton's method, before the step is shortened instead
SETTLED = 0.03  # the part of the tolerance that is left to Newton's method
_TIGHT = 1e-9  # the tolerance below which seven stages take fewer calls than five
_SLOW = 0.03  # a contraction of Newton's method at which a new Jacobian saves more than it costs


class Step(NamedTuple):
    """A polynomial in time: the states at fractions x of the step are `weights(x) @ data`."""

    start: float
    length: float
    weights: Callable[[np.ndarray], np.ndarray]
    data: Array

    def __call__(self, times: np.ndarray) -> Array:
        return self.weights((times - self.start) / self.length) @ self.data


def dop853_weights(x: np.ndarray, h: np.ndarray | float) -> np.ndarray:
    """On the state at the start, and the slopes of the sixteen stages."""
    change, unit = np.r_[DOP853.B, 0, 0, 0, 0], np.eye(16)
    terms = [change, unit[0] - change, 2 * change - unit[0] - unit[12], *DOP853.D]
    basis = np.cumprod([h * x, *[1 - x, x] * 3], 0)
    return np.column_stack([np.ones_like(x), basis.T @ terms])


@capturable
def combined(weights: list[float], arrays: list[Array]) -> Array:
    """The weighted sum as one operation, since a small system spends most of its time here."""
    tag, primals, tangents = split(arrays)
    if tag is None:
        return np.dot(weights, primals)
    factors, terms = zip(*[pair for pair in zip(weights, tangents) if pair[1] is not None])
    return join(combined(weights, primals), terms[0].combination(factors, terms))


def _nonzeros(row: np.ndarray) -> list[tuple[int, float]]:
    return [(i, weight) for i, weight in enumerate(row.tolist()) if weight]


class Explicit:
    """DOP853."""

    stages = 12
    order = 8  # the power of the step's length in the estimate of its error
    growth = 10.0  # the most that one step may be longer than the one before
    inertia = 1.0  # a step that could grow by less than this keeps its length
    _STAGES = [*zip(DOP853.C.tolist(), map(_nonzeros, DOP853.A))][1:]
    _DENSE_STAGES = [*zip(DOP853.C_EXTRA.tolist(), map(_nonzeros, DOP853.A_EXTRA))]
    _END, _ERRORS = _nonzeros(DOP853.B), [_nonzeros(DOP853.E5), _nonzeros(DOP853.E3)]

    def __init__(self, rate: Rates, tolerance: Tolerance) -> None:
        self._rate, self._tolerance = rate, tolerance

    def attempt(self, t: float, y: Array, slope: Array, h: float) -> tuple[Array, float]:
        """The state after a step of length h, and the largest error over its tolerance."""
        self._t, self._y, self._h, self._slopes = t, y, h, [slope]
        self._evaluate(self._STAGES)
        y = self._sum(self._END, y)
        excess = self._tolerance.excess(np.stack([*map(self._sum, self._ERRORS)]), y)
        fifth, third = np.maximum(np.sqrt((excess * excess).mean(1)), excess.max(1) / _DILUTED)
        # The two orders agree only across a kink or a jump, where both estimates are too small.
        roughness = fifth / (np.hypot(fifth, third / 10) + 1e-300)
        return y, np.max(fifth * roughness * (1 + _ROUGH * roughness**4))

    def _sum(self, row: list[tuple[int, float]], *start: Array) -> Array:
        weights = [self._h * weight for _, weight in row] + [1.0] * len(start)
        return combined(weights, [self._slopes[i] for i, _ in row] + [*start])

    def _evaluate(self, stages: list[tuple[float, list[tuple[int, float]]]]) -> None:
        for fraction, row in stages:
            slope = self._rate(self._t + fraction * self._h, self._sum(row, self._y))
            self._slopes.append(slope.copy())  # it may be a buffer that the next call fills again

    def accept(self, slope: Array) -> Callable[[], Step]:
        """Keep the last attempt, which ends with this slope. The result gives its polynomial."""

        def polynomial() -> Step:
            self._slopes.append(slope)
            self._evaluate(self._DENSE_STAGES)
            weights = functools.partial(dop853_weights, h=self._h)
            return Step(self._t, self._h, weights, np.stack([self._y, *self._slopes]))

        return polynomial

    def effect(self, push: np.ndarray) -> np.ndarray:
        """What these columns, added to the rates, would do to the state in the last attempt."""
        return _ROUGH * self._h * push  # noise is rough


class _Radau:
    """The collocation method Radau IIA: increments Z of the state, with Z = h A f(y + Z)."""

    def __init__(self, stages: int) -> None:
        roots = legendre.legroots([0] * (stages - 1) + [-1, 1]).real
        self.fractions = np.r_[(roots[:-1] + 1) / 2, 1.0]
        points = np.r_[-1.0, 2 * self.fractions - 1]
        self._series = np.linalg.inv(legendre.legvander(points, stages))[:, 1:]
        slopes = 2 * legendre.legvander(points, stages - 1) @ legendre.legder(self._series)
        self.first_slope, self.matrix = slopes[0], np.linalg.inv(slopes[1:])
        self.eigenvalues, self.vectors = np.linalg.eig(self.matrix)
        self.inverse = np.linalg.inv(self.vectors)
        self.real = int(np.argmin(abs(self.eigenvalues.imag)))

    def weights(self, x: np.ndarray) -> np.ndarray:
        """On the state at the start, and the increments."""
        increments = legendre.legvander(2 * x - 1, len(self.fractions)) @ self._series
        return np.hstack([np.ones((len(x), 1)), increments])


radau = functools.cache(_Radau)


class Implicit:
    """Radau IIA. Newton's iteration runs on Duals until their derivatives have settled too.

    Its Jacobian is a constant that only steers, so one factorization serves many steps, every
    order of derivative, and the adjoint. It is used just as `Explicit` is.
    """

    growth, inertia = 4.0, 1.5
    _damping: Operator  # the inverse of I - h e J, for the real eigenvalue e

    def __init__(
        self, rate: Rates, jacobian: Callable[[float, np.ndarray], Array], tolerance: Tolerance
    ) -> None:
        self._rate, self._jacobian_at, self._tolerance = rate, jacobian, tolerance
        self.stages = 5 if tolerance.rtol > _TIGHT else 7
        self.order, self._method = self.stages + 1, radau(self.stages)
        self._before: Step | None = None
        self._wants_jacobian, self._h = True, 0.0

    def attempt(self, t: float, y: Array, slope: Array, h: float) -> tuple[Array, float]:
        method, times = self._method, t + h * self._method.fractions
        guess = np.zeros((self.stages, len(y))) if self._before is None else self._before(times) - y
        while True:
            fresh = self._wants_jacobian
            if fresh:  # the middle of the step is nearest to all of its stages
                middle = self.stages // 2
                state = value_of(y) + value_of(guess)[middle]
                self._jacobian = self._jacobian_at(float(times[middle]), state)
            try:
                if fresh or abs(h - self._h) > 1e-3 * abs(h):
                    self._factor(h, y.dtype.kind == "c")
                increments = self._newton(times.tolist(), y, guess, h)
            except np.linalg.LinAlgError:
                increments, self._h = None, 0.0
            if increments is not None:
                break
            self._wants_jacobian = True
            if fresh:
                return y, 2.0**self.order  # which halves the step
        self._attempt = t, h, y, increments
        gap = h * slope - method.first_slope @ increments
        error = applied(method.eigenvalues[method.real].real * gap[None], self._damping)
        self._damping = self._damping._replace(nbytes=0)  # the factors are counted once
        y = y + increments[-1]
        return y, np.max(self._tolerance.excess(error, y))

    def _newton(self, times: list[float], y: Array, increments: Array, h: float) -> Array | None:
        before = np.inf
        for left in reversed(range(_ITERATIONS)):
            rates = np.stack([self._rate(*point).copy() for point in zip(times, y + increments)])
            change = applied((h * self._method.matrix) @ rates - increments, self._inverse)
            increments = increments + change
            size = np.max(self._tolerance.excess(change, y + increments[-1]))
            contraction = size / before
            if size < SETTLED or 0 < size * contraction < SETTLED * (1 - contraction):
                self._wants_jacobian = contraction > _SLOW
                return increments
            # A derivative settles one iteration after the value on which it depends.
            hopeless = contraction >= 1 or size * contraction ** (left + 1) > 1 - contraction
            if not np.isfinite(size) or (hopeless and left < _ITERATIONS - 2):
                return None
            before = size
        return None

    def _factor(self, h: float, is_complex: bool) -> None:
        """With A = V diag(e) inv(V), Newton's matrix I - h kron(A, J) splits into I - h e J."""
        method, n = self._method, self._jacobian.shape[0]
        # For a real state, the systems and their solutions come in conjugate pairs.
        kept = np.flatnonzero((method.eigenvalues.imag >= 0) | is_complex)
        twice = 1 + (method.eigenvalues[kept].imag > 0) * (not is_complex)
        systems = {i: _shifted(self._jacobian, h * method.eigenvalues[i]) for i in kept.tolist()}
        into, out = method.inverse[kept], method.vectors[:, kept] * twice
        self._inverse = _solving(into, [*systems.values()], out, n, is_complex)
        one = np.ones((1, 1))
        damping = _solving(one, [systems[method.real]], one, n, is_complex)
        self._damping = damping._replace(nbytes=sum(x.nbytes for x in systems.values()))
        self._h = h

    def accept(self, slope: Array) -> Callable[[], Step]:
        t, h, y, increments = self._attempt
        step = Step(t, h, self._method.weights, np.concatenate([y[None], increments]))
        self._before = step
        return lambda: step

    def effect(self, push: np.ndarray) -> np.ndarray:
        if not self._h:
            return 0 * push
        return self._h * self._damping.on_values(push.T[:, None])[:, 0].T


def _shifted(jacobian: Array, factor: complex) -> System:
    """I - factor J."""
    n, factor = jacobian.shape[0], factor if factor.imag else factor.real
    if isinstance(jacobian, np.ndarray):
        return General(np.eye(n) - factor * jacobian)
    with activity(False):
        return Sparse(scipy.sparse.eye_array(n, format="csc") - factor * jacobian)


def _solving(
    into: np.ndarray, systems: list[System], out: np.ndarray, n: int, is_complex: bool
) -> Operator:
    """Mix the rows by `into`, solve a system for each, and mix the solutions by `out`."""

    def solve(x: np.ndarray, first: np.ndarray, last: np.ndarray, transposed: bool) -> np.ndarray:
        mixed = first @ x
        for i, system in enumerate(systems):
            row = mixed[:, i].real if system.real else mixed[:, i]
            mixed[:, i] = system.solve(row.T, transposed).T
        return last @ mixed if is_complex else (last @ mixed).real.copy()

    shape = len(out), n
    return Operator(
        lambda x: solve(x + 0j if is_complex else x, into, out, False),
        lambda g: solve(g.conj() + 0j if is_complex else g, out.T, into.T, True).conj(),
        shape,
        shape,
        is_complex,
        stacked=True,
    )
