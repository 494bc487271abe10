"""Matrices of distances, square and condensed."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist as _cdist
from scipy.spatial.distance import pdist as _pdist
from scipy.spatial.distance import squareform as _squareform

from dualad._dual import as_array, operand
from dualad._dual.context import activity
from dualad._dual.dispatch import deliver
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._rules.kinds import rearrange
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import any_varies, called_on_values, in_double, wraps
from dualad.scipy.spatial.distance._metrics import METRICS, Pairs

Metric = str | Callable[..., Array]


@wraps(_pdist)
def pdist(
    by_scipy: object, X: Array, metric: Metric, out: Array | None, kwargs: dict[str, Array]
) -> Array:
    """The distances between the rows of X, in the points and in the metric's own parameters.

    >>> dualad.grad(lambda x: pdist(x).sum())(np.array([[0.0, 0.0], [3.0, 4.0]]))
    array([[-0.6, -0.8],
           [ 0.6,  0.8]])
    """
    return _distances(_pdist, [X], metric, out, kwargs)


@wraps(_cdist)
def cdist(
    by_scipy: object,
    XA: Array,
    XB: Array,
    metric: Metric,
    out: Array | None,
    kwargs: dict[str, Array],
) -> Array:
    """The distance from each row of XA to each row of XB. A zero distance has slope 0.

    >>> dualad.grad(lambda x: cdist(x, [[3.0, 4.0]]).sum())(np.zeros((1, 2)))
    array([[-0.6, -0.8]])
    """
    return _distances(_cdist, [XA, XB], metric, out, kwargs)


def _distances(
    original: Callable[..., np.ndarray],
    points: list[Array],
    metric: Metric,
    out: Array | None,
    options: dict[str, Array],
) -> Array:
    spare = None if out is None else np.empty(out.shape, out.dtype)  # SciPy checks it
    name = getattr(metric, "__name__", str(metric))
    is_scipys = name in METRICS and getattr(metric, "__module__", "") == original.__module__
    if callable(metric) and not is_scipys:
        shape = called_on_values(original, *points, lambda u, v: 0.0, out=spare).shape
        rows = [as_array(x) for x in points]
        pairs = itertools.product(*rows) if rows[1:] else itertools.combinations(rows[0], 2)
        with activity(True):
            result = operand([metric(u, v, **options) for u, v in pairs]).astype(float)
        result = result.reshape(shape)
    else:
        result = called_on_values(original, *points, metric, out=spare, **options)
        if result.size and any_varies(*points, *options.values()):
            result = revalued(_by_formula(result, points, name, options), result)
    return result if out is None else deliver(result, out)


def _by_formula(
    value: np.ndarray, points: list[Array], metric: str, options: dict[str, Array]
) -> Array:
    formula = METRICS.get(metric.lower())
    if formula is None:
        raise DerivativeLostError(
            f"The metric {metric!r} has no derivative: it compares its entries as categories. "
            + VALUE_ADVICE
        )
    a, b = in_double(points[0]), in_double(points[-1])
    pairs = Pairs(value.astype(float, copy=False), len(a), len(b), len(points) == 1)
    with np.errstate(all="ignore"):
        given = {name: in_double(x) for name, x in options.items() if x is not None}
        result = formula(pairs, a, b, **given)
    return pairs.picked(result) if result.ndim == 2 else result


@wraps(_squareform)
def squareform(by_scipy: Callable[[], np.ndarray], X: Array, force: str, checks: bool) -> Array:
    """A condensed vector of distances as a square matrix, or the upper triangle as a vector.

    >>> dualad.grad(lambda d: squareform(d)[0].sum())(np.ones(3))
    array([1., 1., 0.])
    """
    by_scipy()
    return rearrange(lambda x: _squareform(x, force, checks=False), X)
