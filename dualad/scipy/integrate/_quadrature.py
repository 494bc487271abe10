"""Leibniz's rule: integrate the derivative of the integrand, and add what the limits sweep."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import LowLevelCallable
from scipy.integrate import IntegrationWarning
from scipy.integrate import quad as _quad

from dualad._dual import value_of
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad._tangents import Tag, silent
from dualad.scipy._shared.callbacks import Callback, frozen, tags_of
from dualad.scipy._shared.wrapping import not_converged, revalued, withhold
from dualad.scipy.integrate._jets import Jets
from dualad.scipy.integrate._moving_ends import from_inside, sliver

_WEIGHTS: dict[Any, Callable[[Any, Any], Any]] = {
    None: lambda t, _: 1.0,
    "cos": lambda t, w: np.cos(w * t),
    "sin": lambda t, w: np.sin(w * t),
    "cauchy": lambda t, c: 1 / (t - c),
}


def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: Any = 1.49e-08,
    epsrel: Any = 1.49e-08,
    limit: int = 50,
    points: Any = None,
    weight: Any = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: int = 50,
    limlst: int = 50,
    complex_func: bool = False,
) -> Any:
    """`scipy.integrate.quad`, in the limits, `args` and whatever `func` closes over.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.integrate import quad
    >>> def mean_life(k):
    ...     return quad(lambda t: np.exp(-k * t), 0, np.inf)[0]
    >>> print(f"{dualad.grad(mean_life)(2.0):.6f}")
    -0.250000
    """
    args = args if isinstance(args, tuple) else (args,)
    compiled = isinstance(func, LowLevelCallable) or hasattr(func, "argtypes")
    if compiled and tags_of(a, b, args):
        raise DerivativeLostError("quad has no derivative of a compiled `func`; write it in NumPy.")
    if tags_of(wvar) or (weight not in _WEIGHTS and tags_of(a, b)):
        raise DerivativeLostError(
            f"With weight={weight!r}, quad has no derivative in `wvar`, nor in the limits of an "
            "'alg' weight. Write the weight into `func`."
        )
    f, nodes = Callback(func), []

    def on_values(t: float, *args: Any) -> Any:
        nodes.append(t)
        return f.on_values(t, *args)

    ends = value_of(a), value_of(b)
    options = {"epsabs": epsabs, "epsrel": epsrel, "points": points, "wvar": wvar}
    options = {name: value_of(x) for name, x in options.items()}
    options |= {"limit": limit, "weight": weight, "wopts": wopts, "maxp1": maxp1, "limlst": limlst}
    with activity(False):
        integrand = func if compiled else on_values
        result = _quad(integrand, *ends, frozen(args), 1, complex_func=complex_func, **options)
    # For each part of the integrand: a dict, and then a message if it failed.
    reports = [result[2:]]
    if complex_func:
        reports = [x if isinstance(x, tuple) else (x,) for x in result[2].values()]
    failures = [report[1] for report in reports if len(report) > 1]
    if not (f.tags or tags_of(a, b, args)):
        for message in () if full_output else failures:
            warnings.warn(message, IntegrationWarning, stacklevel=2)
        return result if full_output else result[:2]
    if failures:
        raise not_converged("quad", failures[0])

    def evaluate(t: Any) -> Any:
        return f(t, *args)

    def weighted(t: Any) -> Any:
        return evaluate(t) * _WEIGHTS[weight](t, options["wvar"])

    total: Any = 0.0
    if ends[0] != ends[1] and (tags := f.tags | tags_of(args)):
        pieces = _pieces(sorted(ends), [report[0] for report in reports], options)
        total = _integral_of_jets(evaluate, tags, np.unique(nodes), pieces, options)
        # With complex_func, some versions of SciPy take no notice of the order of the limits.
        total = -total if ends[1] < ends[0] else total
    edge = from_inside(weighted, *map(float, ends))
    total = total + _swept(edge, b) - _swept(edge, a)
    if complex_func and ends[1] < ends[0] and _ignores_order():
        total = -total
    for report in reports:
        withhold(report[0], "quad", "alist", "blist", "rlist", "rslst")
    return revalued(total, result[0]), *result[1 : None if full_output else 2]


@functools.cache
def _ignores_order() -> bool:
    with activity(False):
        return _quad(lambda t: 1.0 + 0j, 1, 0, complex_func=True)[0].real > 0


def _swept(f: Callable[[Any], Any], end: Any) -> Any:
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
    if not np.isfinite(Jets(tags_of(swept)).pack(swept)[1:]).all():
        raise problem
    return swept


def _pieces(ends: list[Any], reports: list[Any], options: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Ranges, each with its break points: the intervals that the value needed, so that a
    derivative that is zero on most of the range is not overlooked."""
    low, high = ends
    if options["weight"] is not None:
        return [(low, high, ())]
    cuts = np.unique(np.concatenate([report["alist"][: report["last"]] for report in reports]))
    if np.isfinite(ends).all():
        return [(low, high, cuts[(cuts > low) & (cuts < high)])]
    far = np.r_[0.0, 1 / cuts[cuts > 0] - 1]  # QUADPACK maps an infinite range to (0, 1]
    cuts = low + far if np.isfinite(low) else high - far if np.isfinite(high) else np.r_[far, -far]
    cuts = np.unique(cuts)
    parts = [(low, cuts[0], ()), (cuts[0], cuts[-1], cuts[1:-1]), (cuts[-1], high, ())]
    return [part for part in parts if part[0] != part[1]]


def _integral_of_jets(
    f: Callable[[float], Any],
    tags: set[Tag],
    nodes: np.ndarray,
    pieces: list[tuple[Any, ...]],
    options: dict[str, Any],
) -> Any:
    """Each derivative is an integral of its own, under its own error control."""
    jets = Jets(tags)
    while True:
        total = _Integrand(f, jets).integral(nodes, pieces, options)
        if not jets.missed:
            return jets.unpack(total)
        jets = jets.widened()


class _Integrand(dict[float, np.ndarray]):
    """The jet at each point, as real numbers. The integrals share most of their points."""

    def __init__(self, f: Callable[[float], Any], jets: Jets) -> None:
        self._f, self._jets = f, jets

    def __missing__(self, t: float) -> np.ndarray:
        self._jets.reserve(4 * (len(self) + 1))
        self[t] = self._jets.pack(self._f(t)).ravel().astype(complex).view(float)
        return self[t]

    def _entry(self, t: float, i: int) -> float:
        return self[t][i]

    def integral(self, nodes: np.ndarray, pieces: Any, options: dict[str, Any]) -> np.ndarray:
        self._jets.reserve(4 * len(nodes))
        samples = abs(np.array([self[t] for t in nodes.tolist()]))
        areas: Any = silent().run(np.trapezoid, samples, nodes, axis=0)
        # The absolute tolerance is scaled to each derivative as it stands to the value.
        share = max(options["epsabs"] / max(areas[:2].sum(), 1.0), 1e-13)
        options = options | {"epsrel": max(options["epsrel"], 1e-13), "full_output": 1}
        total = np.zeros(len(areas))
        for i in 2 + np.flatnonzero(areas[2:]):
            for low, high, cuts in () if self._jets.missed else pieces:
                limit = 8 * options["limit"] + len(cuts)  # a derivative is rougher than its value
                own = {"epsabs": share * areas[i], "points": list(cuts) or None, "limit": limit}
                with activity(False):
                    part, _, _, *failure = _quad(self._entry, low, high, (i,), **options | own)
                rounding = areas[i] < 1e-14 * areas[:2].sum()  # of a parameter that cancels
                if (failure and not rounding) or not np.isfinite(part):
                    reason = failure[0] if failure else "It is not finite."
                    raise not_converged("quad, on the derivative of the integrand,", reason)
                total[i] += part
        return total.view(complex) if samples[:, 1::2].any() else total[::2]
