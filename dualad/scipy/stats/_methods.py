"""From a law to the methods of a distribution: location, scale, support and quantiles.

Each function gives something with the derivatives of the method, given SciPy's `value` of it.
"""

from collections.abc import Callable

import numpy as np

from dualad._dual import value_of, varies
from dualad._dual.operands import order_of
from dualad._rules.special.define import cases
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.implicit import implicit
from dualad.scipy.stats._laws import Formula, Law, Tails


def _standardized(x: Array, loc: Array, scale: Array) -> Array:
    """(x - loc) / scale, with no work for the defaults."""
    x = x if type(loc) is np.float64 and loc == 0 else x - loc
    return x if type(scale) is np.float64 and scale == 1 else x / scale


def _tail(tails: Tails, method: str) -> Formula:
    """A formula for `cdf`, `sf` or the logarithm of one, up to a constant."""
    if method.startswith("log"):
        return getattr(tails, method)
    if cdf := tails.cdf:
        return cdf if method == "cdf" else lambda *args: -cdf(*args)
    return lambda *args: np.exp(getattr(tails, f"log{method}")(*args))


def _where(inside: Array, value: Real, formula: Callable[..., Real], *args: Array) -> Array:
    """Outside the support nothing varies. Where the value is NaN, so is the derivative."""
    return cases(
        args,
        np.isnan(value),
        lambda *args: np.exp(sum(args) * np.nan),
        inside,
        formula,
        lambda *args: np.where(False, sum(args), 0),  # still a Dual, as a hand-made one must be
    )


def continuous(
    law: Law, method: str, value: Array, x: Array, loc: Array, scale: Array, *shapes: Array
) -> Array:
    """A density or a tail. On the edge of the support, a tail counts as flat."""
    z = _standardized(*map(value_of, (x, loc, scale)))
    low, high = law.support(*map(value_of, shapes))
    inside = (low < z) & (z < high)
    if method.endswith("pdf") and not inside.all():
        inside = inside | np.isfinite(value if method == "logpdf" else np.log(value))

    def formula(x: Array, loc: Array, scale: Array, *shapes: Array) -> Array:
        z = _standardized(x, loc, scale)
        if law.tails and not method.endswith("pdf"):
            return _tail(law.tails, method)(z, *shapes)
        log = law.log_density(z, *shapes) - np.log(scale)
        return log if method == "logpdf" else np.exp(log)

    return _where(inside, value, formula, x, loc, scale, *shapes)


def discrete(law: Law, method: str, value: Real, k: Array, *shapes: Array) -> Array:
    """A mass or a tail, at a constant k."""
    assert law.tails is not None
    tails, (low, high) = law.tails, law.support(*map(value_of, shapes))
    if not method.endswith("pmf"):
        return _where((low <= k) & (k < high), value, _tail(tails, method), np.floor(k), *shapes)

    def mass(k: Array, *shapes: Array) -> Array:
        def step(k: Array, *shapes: Array) -> Array:
            now, before = (discrete(law, "cdf", 0.0, at, *shapes) for at in (k, k - 1))
            return now - before

        # A probability that is 0 at the end of its parameter's range may still have a slope.
        log = law.log_density(k, *shapes)
        vanishes = np.equal(value_of(log), -np.inf)
        if vanishes.any():
            return cases((k, *shapes), vanishes, step, mass)
        return np.exp(log)

    inside = (low <= k) & (k <= high) & (k == np.floor(k)) & (k < np.inf)
    return _where(inside, value, law.log_density if method == "logpmf" else mass, k, *shapes)


def quantile(law: Law, method: str, z: Array, q: Array, *shapes: Array) -> Array:
    """The z at which `method`, which is "cdf" or "sf", equals q."""
    assert law.tails is not None
    tails, sign = law.tails, 1 if method == "cdf" else -1
    low, high = law.support(*map(value_of, shapes))

    def stretch(z: Array, shapes: tuple[Array, ...]) -> Array:
        return sign * np.exp(-law.log_density(z, *map(value_of, shapes)))

    def solving(tail: Formula) -> Formula:
        def solve(z: Array, q: Array, *shapes: Array) -> Array:
            rate = stretch(z, shapes)
            return implicit(lambda z: tail(z, *shapes) - q, z, lambda error: error * rate)

        return solve

    def on_edge(side: int) -> Formula:
        def with_edge(z: Array, q: Array, *shapes: Array) -> Real:
            edge = law.support(*shapes)[side]
            if not varies(q):
                return edge
            rate = stretch(z, shapes)
            return edge + (q - value_of(q)) * np.where(np.isnan(rate), sign * np.inf, rate)

        def far_tail(*args: Array) -> Array:
            return (
                np.exp(tails.logcdf(*args)) * sign if side else np.exp(tails.logsf(*args)) * -sign
            )

        def formula(z: Array, q: Array, *shapes: Array) -> Array:
            regular = np.isfinite(np.log(sign * stretch(z, shapes))) & varies(q)
            return cases((z, q, *shapes), regular, solving(far_tail), with_edge)

        return formula

    if not order_of(q, *shapes):
        return z
    branches = z <= low, on_edge(0), z >= high, on_edge(1), solving(_tail(tails, method))
    return cases((z, q, *shapes), *branches)
