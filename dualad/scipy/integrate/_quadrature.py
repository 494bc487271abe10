"""Leibniz's rule: integrate the derivative of the integrand, and add what the limits sweep."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.integrate
from scipy import LowLevelCallable

from dualad._dual import Scalar, as_array, value_of
from dualad._errors import DerivativeLostError, warn_user
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.calls import Call, replacing
from dualad.scipy._shared.gauges import parts_of
from dualad.scipy._shared.results import not_converged, revalued
from dualad.scipy._shared.strictness import MORE_WORK, is_strict, tightened
from dualad.scipy.integrate._branches import Audit, quiet, watched
from dualad.scipy.integrate._first_solve import FirstSolve
from dualad.scipy.integrate._moving_ends import from_inside, sliver
from dualad.scipy.integrate._panels import Quadrature, Wave
from dualad.scipy.integrate._rates import Rates
from dualad.scipy.integrate._switches import Patience, Probe, Switch, probe, switches, too_many
from dualad.scipy.integrate._unseen import UnseenJumps

_PHASES = {"cos": 0.0, "sin": np.pi / 2}
_MARGIN = 1e-6  # a switch this near a limit, as a part of the way to the next node, is that limit
_RUN = 11  # points of the integral that are searched together for a jump
_PANELS = 20  # for each interval that the value may take, since a derivative is rougher
# With complex_func, some versions of SciPy take no notice of the order of the limits.
_IGNORES_ORDER = scipy.integrate.quad(lambda t: 1.0 + 0j, 1, 0, complex_func=True)[0].real > 0


@replacing(scipy.integrate, "quad")
def quad(call: Call) -> tuple:
    """`scipy.integrate.quad`, in the limits, `args` and whatever `func` closes over.

    >>> def mean_life(k):
    ...     return quad(lambda t: np.exp(-k * t), 0, np.inf)[0]
    >>> print(f"{dualad.grad(mean_life)(2.0):.6f}")
    -0.250000
    """
    func, a, b, args, weight = call["func"], call["a"], call["b"], call.args, call["weight"]
    compiled = isinstance(func, LowLevelCallable) or hasattr(func, "argtypes")
    if compiled and tags_of(a, b, args):
        raise DerivativeLostError("quad has no derivative of a compiled `func`; write it in NumPy.")
    if tags_of(call["wvar"]) or (str(weight).startswith("alg") and tags_of(a, b)):
        raise DerivativeLostError(
            f"With weight={weight!r}, quad has no derivative in `wvar`, nor in the limits of an "
            "'alg' weight. Write the weight into `func`."
        )
    first, ends = FirstSolve(func, args), (value_of(a), value_of(b))
    names = "epsabs", "epsrel", "limit", "points", "weight", "wvar"
    options = {name: value_of(call[name]) for name in names}
    if is_strict():
        options["epsrel"], options["epsabs"] = tightened(options["epsrel"], options["epsabs"])
        options["limit"] *= MORE_WORK
    with first.running():
        integrand = func if compiled else first.on_values
        result = call.run(func=integrand, args=first.frozen_args, full_output=1, **options)
    # For each part of the integrand: a dict, and then a message if it failed.
    reports = [result[2:]]
    if call["complex_func"]:
        reports = [x if isinstance(x, tuple) else (x,) for x in result[2].values()]
    failures = [report[1] for report in reports if len(report) > 1]
    if not (first.tags() or tags_of(a, b)):
        for message in () if call["full_output"] else failures:
            warn_user(scipy.integrate.IntegrationWarning(message))
        return result if call["full_output"] else result[:2]
    if failures:
        raise not_converged("quad", failures[0])
    first.require_repeatable("quad", options["epsrel"])

    low, high = sorted(map(float, ends))
    if weight == "cos" and not options["wvar"] and np.isinf(high - low):
        if tags_of(a, b) or 0 not in ends:
            raise DerivativeLostError(
                "With weight='cos' and wvar=0, QUADPACK starts an infinite range at 0 and not at "
                "its limit, so the value of quad is wrong. Leave out the weight at frequency 0."
            )

    def integrand_at(t: Real) -> Array:
        return first.callback(t, *args)

    def weighted(t: Real) -> Array:
        return integrand_at(t) * _factor(weight, options["wvar"], low, high, t)

    total: Real = 0.0
    if low != high and first.tags():
        cuts = _cuts(low, high, [report[0] for report in reports], weight is not None)
        given = () if call["points"] is None or weight else np.ravel(options["points"]).tolist()
        # The tolerance is for each derivative, as a part of the area under it, what it was here.
        asked = options["epsrel"], options["epsabs"] / max(abs(result[0]), 1)
        share = float(np.clip(max(asked), 1e-13, 1e-3))
        with quiet(), np.errstate(all="ignore"):  # a search may land on a jump's 0 / 0
            total, audit = _across_switches(first, cuts, {low, high, *given}, options, share)
        audit.run(integrand_at, _somewhere(low, high))
        total = -total if ends[1] < ends[0] else total
    edge = from_inside(weighted, *map(float, ends))
    total = total + _swept(edge, b) - _swept(edge, a)
    if call["complex_func"] and ends[1] < ends[0] and _IGNORES_ORDER:
        total = -total
    for report in reports:
        for name in report[0].keys() & {"alist", "blist", "rlist", "rslst"}:
            report[0][name] = call.withheld(name, report[0][name])
    return revalued(total, result[0]), *result[1 : None if call["full_output"] else 2]


def _swept(f: Callable[[Real], Array], end: Array) -> Real:
    if not tags_of(end) or np.isinf(value_of(end)):
        return 0.0
    problem = RuntimeError(
        "The derivative of quad in a limit does not converge, because the integrand is singular "
        "or undefined there. Change the variable of integration so that this limit is constant."
    )
    try:
        with np.errstate(all="ignore"):
            swept = sliver(f, end)
    except ZeroDivisionError:
        raise problem from None
    if not all(np.isfinite(part).all() for key, part in parts_of(swept).items() if key):
        raise problem
    return swept


def _cuts(low: float, high: float, reports: list[dict], weighted: bool) -> list[float]:
    """The ends of the intervals that the value needed, so that a derivative that is zero on most
    of the range is not overlooked."""
    if np.isinf(high - low) and weighted:  # QUADPACK reports on cycles, not intervals
        cuts = np.array([0.5])
    else:
        cuts = np.concatenate([report["alist"][: report["last"]] for report in reports])
    if np.isinf(high - low):
        far = np.r_[0.0, 1.0, 1 / cuts[cuts > 0] - 1]  # QUADPACK maps an infinite range to (0, 1]
        cuts = low + far if low > -np.inf else high - far if high < np.inf else np.r_[far, -far]
    return np.unique(np.r_[low, cuts[(low < cuts) & (cuts < high)], high]).tolist()


def _factor(weight: str | None, wvar: Any, low: float, high: float, t: Real) -> Real:
    """The weight at t."""
    if weight is None:
        return 1.0
    if weight in _PHASES:
        return np.cos(wvar * t - _PHASES[weight])
    if weight == "cauchy":
        return 1 / (t - wvar)
    factor = (t - low) ** wvar[0] * (high - t) ** wvar[1]
    factor = factor * np.log(t - low) if weight in ("alg-loga", "alg-log") else factor
    return factor * np.log(high - t) if weight in ("alg-logb", "alg-log") else factor


def _somewhere(low: float, high: float) -> float:
    """A point of the range that is unlikely to be special."""
    low = low if low > -np.inf else min(high, 1.0) - 1
    return low + 0.382 * (high - low if high < np.inf else 1.0)


def _across_switches(
    first: FirstSolve, cuts: list[float], points: set[float], options: dict, share: float
) -> tuple[Array, Audit]:
    """The integral, split at each jump or kink whose position varies, and what their moves add."""
    low, high, nothing = cuts[0], cuts[-1], np.zeros(1)
    probes: dict[float, Probe] = {}
    values: dict[float, Array] = {}

    def f(t: Real) -> Array:
        return first.callback(t, *first.args)

    def rate(t: Real, _: Array) -> Array:
        return as_array(f(t) * _factor(options["weight"], options["wvar"], low, high, t)).reshape(1)

    def noted(t: float) -> Array:
        if t not in values:
            value, branches = watched(f, t)
            values[t] = value if isinstance(value, Scalar | float) else as_array(value).ravel()[0]
            probes[t] = Probe(t, nothing, nothing, branches)
        return values[t]

    _integral(noted, cuts, points, options, np.inf)  # a first look, which refines nothing
    for end, inner in (low, min(probes)), (high, max(probes)):
        if np.isfinite(end) and any(found.branches for found in probes.values()):
            noted(end + _MARGIN * (inner - end))
    total, swept, settled = None, 0.0, set[float]()
    patience, most = Patience(options["limit"]), _PANELS * options["limit"]
    unseen = UnseenJumps(first, _one_entry, share, max(probes) - min(probes))
    while True:
        found: list[Switch] = []
        for a, b in itertools.pairwise(sorted(probes)):
            if a not in settled and not probes[a].branches.agree(
                probes[b].branches, patience.muted
            ):
                left, right = probe(rate, a, nothing), probe(rate, b, nothing)
                between = switches(rate, lambda _: nothing, left, right, patience)
                found += itertools.islice(between, most + 1)
                if len(found) + len(settled) > most:
                    raise too_many(b)
        nodes = sorted(values)
        steep = {
            pair[0]
            for cut, i in zip(cuts[1:-1], np.searchsorted(nodes, cuts[1:-1]))
            for pair in (nodes[i : i + 2], nodes[max(i - 2, 0) : i][::-1])
            if len(pair) == 2 and unseen.hides_a_step(cut, pair)
        }.difference(cuts)
        if total is not None and not found and not steep:
            found = [*_overlooked(unseen, rate, {t: values.get(t) for t in sorted(probes)})]
            steep = {*unseen.ramps}.difference(cuts)
        if len(found) + len(settled) > most:
            raise too_many(found[-1].right.t)
        if total is not None and not found and not steep:
            audit = Audit(min(probes), max(probes))
            for a, b in itertools.pairwise(sorted(probes)):
                audit.consider((a,), (b,))
            return total + swept, audit
        for switch in found:
            probes |= {side.t: side for side in (switch.left, switch.right)}
            settled.add(switch.left.t)
            if switch.matters():
                unseen.followed.append(switch.right.t)
                swept = swept + switch.crossed()[0]
        places = np.array([switch.right.t for switch in found])
        apart = [t for t in cuts[1:-1] if not np.isclose(t, places, _MARGIN, 0).any()]
        cuts, points = (
            sorted({low, high, *apart, *steep, *places.tolist()}),
            points | {*places.tolist()},
        )
        total = _integral(noted, cuts, points, options, share)


def _one_entry(f: Callable[..., Array], t: float, _: Array, args: tuple) -> Array:
    return 1.0 * as_array(f(t, *args)).reshape(1)


def _overlooked(
    unseen: UnseenJumps, rate: Rates, values: dict[float, Array | None]
) -> Iterator[Switch]:
    """Between the points of the integral, in order. The search leaves the weight out of `rate`."""
    times, nothing, followed = list(values), np.zeros(1), set(unseen.followed)
    sizes = [0.0 if x is None else float(abs(value_of(x))) for x in values.values()]
    mean = sum(sizes) / len(sizes)
    # A few points apart, and on either side of a known switch.
    edges = {i - j for i, t in enumerate(times) if t in followed for j in (0, 1)}
    for i, j in itertools.pairwise(sorted({*range(0, len(times), _RUN), len(times) - 1, *edges})):
        if times[j] not in followed:
            a, b, usual = times[i], times[j], max(mean, *sizes[i : j + 1])
            if found := unseen.overlooked(a, b, (nothing, nothing), lambda _: nothing, usual):
                ends = [probe(rate, t, nothing) for t in (found.left.t, found.right.t, a, b)]
                yield Switch(rate, ends[0], ends[1], (ends[2], ends[3]), 0.0)


def _integral(
    f: Callable[[float], Array], cuts: list[float], points: set[float], options: dict, share: float
) -> Array:
    """Of f times the weight, from the first cut to the last."""
    low, high, weight, wvar = cuts[0], cuts[-1], options["weight"], options["wvar"]
    budget = _PANELS * (options["limit"] + len(cuts))

    def values(nodes: np.ndarray) -> Array:
        return as_array([f(t) for t in nodes.tolist()])

    def weighted(nodes: np.ndarray) -> Array:
        return values(nodes) * _factor(weight, wvar, low, high, nodes)

    if weight in _PHASES:
        wave = Wave(abs(wvar), np.sign(wvar or 1) * _PHASES[weight])
        return Quadrature(values, points, share, budget, wave).over(cuts)
    if weight != "cauchy" or not low < wvar < high:
        return Quadrature(weighted, points, share, budget).over(cuts)
    # Around the pole, the principal value is the integral of (f(c + u) - f(c - u)) / u.
    reach = min(wvar - low, high - wvar) / 2
    folded = Quadrature(lambda u: (values(wvar + u) - values(wvar - u)) / u, set(), share, budget)
    rest = Quadrature(weighted, points, share, budget)
    return (
        folded.over(sorted({0.0, reach, *(abs(t - wvar) for t in cuts if abs(t - wvar) < reach)}))
        + rest.over([*(t for t in cuts if t < wvar - reach), wvar - reach])
        + rest.over([wvar + reach, *(t for t in cuts if t > wvar + reach)])
    )
