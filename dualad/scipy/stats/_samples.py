"""Functions of a sample."""

from collections.abc import Callable

import numpy as np
from scipy.stats import boxcox as _boxcox
from scipy.stats import entropy as _entropy
from scipy.stats import zscore as _zscore

from dualad._dual import value_of
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._rules.special.define import sc
from dualad._tangents.numeric import Array
from dualad._transforms.jacobians import grad
from dualad._types import Axis
from dualad.scipy._shared.implicit import implicit
from dualad.scipy._shared.results import not_converged, revalued
from dualad.scipy._shared.wrapping import any_varies, in_double, wraps

_STATIONARY = 1e-5  # the largest step of Newton's method that is left at a maximum, relative to it


@wraps(_entropy)
def entropy(
    by_scipy: Callable[[], np.ndarray],
    pk: Array,
    qk: Array | None,
    base: Array | None,
    axis: Axis,
    nan_policy: str,
    keepdims: bool,
) -> Array:
    """Shannon's entropy of pk, or its entropy relative to qk.

    >>> print(dualad.grad(lambda p: entropy([p, 1 - p], base=2))(0.2).round(6))
    2.0
    """
    value = by_scipy()
    weights = np.broadcast_arrays(*[np.atleast_1d(in_double(x)) for x in (pk, qk) if x is not None])
    missing = np.ma.getmask(value_of(pk)) | np.ma.getmask(0 if qk is None else value_of(qk))
    if nan_policy == "omit":
        missing = missing | np.any([np.isnan(value_of(x)) for x in weights], 0)
    if missing.any():
        weights = tuple(np.where(missing, 0, x) for x in weights)
    with np.errstate(all="ignore"):
        shares = [x / np.sum(x, axis, keepdims=True) for x in weights]
        total = np.sum((sc.entr if qk is None else sc.rel_entr)(*shares), axis)
        return revalued(total if base is None else total / np.log(base), value)


@wraps(_zscore)
def zscore(
    by_scipy: Callable[[], np.ndarray], a: Array, axis: Axis, ddof: int, nan_policy: str
) -> Array:
    """The deviations from the mean, in standard deviations.

    >>> dualad.grad(lambda x: zscore(x, ddof=1)[1])(np.array([-1.0, 0.0, 1.0])).round(3)
    array([-0.333,  0.667, -0.333])
    """
    value = by_scipy()
    a = in_double(a) if value.dtype.kind != "c" else np.add(a, 0j)
    if not a.size:
        return value
    kept = ~np.isnan(value_of(a)) if nan_policy == "omit" else None

    def counted(x: Array) -> Array:
        return x if kept is None else np.where(kept, x, 0)

    count = np.sum(np.broadcast_to(True if kept is None else kept, a.shape), axis, keepdims=True)
    with np.errstate(all="ignore"):
        gaps = counted(a - np.sum(counted(a), axis, keepdims=True) / count)
        squares = (gaps * gaps.conj()).real if value.dtype.kind == "c" else gaps * gaps
        deviation = np.sqrt(np.sum(squares, axis, keepdims=True) / (count - ddof))
        return revalued(gaps / deviation, value)


@wraps(_boxcox)
def boxcox(
    by_scipy: Callable[[], Array],
    x: Array,
    lmbda: Array | None,
    alpha: float | None,
    **_: object,
) -> Array | tuple[Array, Array]:
    """The Box-Cox transform. If `lmbda` is left out, the most likely one varies with the data.

    >>> print(dualad.grad(lambda power: boxcox(np.e, power))(0.0).round(6))
    0.5
    """
    value = by_scipy()
    if not any_varies(x, lmbda, alpha) or not in_double(x).size:
        return value
    x = in_double(x)
    if lmbda is not None:
        return revalued(sc.boxcox(x, in_double(lmbda)), value)
    if alpha is not None:
        raise DerivativeLostError(
            f"The interval from boxcox has no derivative. Leave out `alpha`. {VALUE_ADVICE}"
        )
    kept = x[~np.isnan(value_of(x))]
    power = np.sum(x) * np.nan if np.isnan(value[1]) else _most_likely_power(kept, value[1])
    return revalued(sc.boxcox(x, power), value[0]), revalued(power, value[1])


def _most_likely_power(x: Array, power: float) -> Array:
    """It minimizes the variance of the transform, once x is divided by its geometric mean."""
    scaled = x / np.exp(np.mean(np.log(x)))
    slope = grad(lambda power, x: np.log(np.var(sc.boxcox(x, power))))
    start = in_double(power)
    bend = grad(slope)(start, value_of(scaled))
    if not abs(slope(start, value_of(scaled))) < _STATIONARY * bend * (1 + abs(power)):
        raise not_converged("boxcox", "Its lmbda is not at a maximum of the likelihood.")
    return implicit(lambda power: slope(power, scaled), start, lambda error: error / bend)
