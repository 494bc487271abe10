"""The densities of `dualad.scipy.stats`, from the formulas that give their derivatives."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit, ndtri
from scipy.stats import rv_continuous, rv_discrete

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import called, lowers
from dualad._jit.capture.opening import captured_in, levels_in, opened
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped, typed
from dualad._jit.lowering.linalg import cholesky, inverse
from dualad._jit.program import FLOAT, INDEX
from dualad._tangents.numeric import Array
from dualad.scipy.stats._laws import CONTINUOUS, DISCRETE
from dualad.scipy.stats._multivariate import Multivariate
from dualad.scipy.stats._stand_in import ENTRYWISE, StandIn, call_method
from dualad.scipy.stats._univariate import Univariate

# For most laws SciPy has a formula, but these take the logarithm of a density that may underflow.
_PLAIN_LOGS, _LEAST_LOG = (rv_continuous._logpdf, rv_discrete._logpmf), 650
# These laws are symmetric, and their formulas leave out no constant. Each has its quantile here.
_WHOLE_TAILS = {"norm": ndtri, "logistic": logit}
_CONDITION = 1e-8  # of a covariance, below which SciPy may take it for singular


def _standardized(owner: StandIn, x: object, *args: object, **kwargs: object) -> list[Captured]:
    """The point at loc 0 and scale 1, the scale and the shapes, all well inside their ranges."""
    law = (CONTINUOUS | DISCRETE)[owner._name]
    shapes, loc, scale = owner._parse_args(*args, **kwargs)
    x, loc, scale, *shapes = [lifted(part) for part in (x, loc, scale, *shapes)]
    if any(part.dtype.kind == "c" or part.dtype == np.float32 for part in (x, loc, scale, *shapes)):
        raise NotLowered
    if np.promote_types(x.dtype, loc.dtype) not in (FLOAT, INDEX):
        raise NotLowered  # their difference may wrap around
    x, loc, scale, *shapes = [typed(part, FLOAT) for part in (x, loc, scale, *shapes)]
    z, fixed = (x - loc) / scale, [*map(stopped, shapes)]
    (low, high), at = law.support(*fixed), stopped(z)
    if owner._name in DISCRETE:
        inside = (low <= at) & (at <= high) & (at == np.floor(at))
    else:
        inside = (low < at) & (at < high) & (stopped(scale) > 0)
    if type(owner._scipys)._argcheck is rv_continuous._argcheck:  # which would read the numbers
        valid = functools.reduce(np.logical_and, [shape > 0 for shape in fixed], True)
    else:
        valid = owner._argcheck(*fixed)
    if not np.all(inside & valid):  # another path calls SciPy
        raise NotLowered
    return [z, scale, *shapes]


def _log_density(owner: StandIn, *args: object, **kwargs: object) -> Captured:
    z, scale, *shapes = _standardized(owner, *args, **kwargs)
    log = (CONTINUOUS | DISCRETE)[owner._name].log_density(z, *shapes) - np.log(scale)
    lower_if_finite(lifted(log))
    method = "_logpdf" if owner._name in CONTINUOUS else "_logpmf"
    if owner._name == "lognorm" or getattr(type(owner._scipys), method) in _PLAIN_LOGS:
        lower_unless(abs(stopped(log)) > _LEAST_LOG, "a density keeps leaving the range of floats")
    return lifted(log) + np.zeros(np.broadcast_shapes(z.shape, *[s.shape for s in shapes]))


def _quantile(owner: StandIn, sign: int, /, *args: object, **kwargs: object) -> Captured:
    q, loc, scale = [
        lifted(part) for part in (args[0], *owner._parse_args(*args[1:], **kwargs)[1:])
    ]
    if q.dtype != FLOAT or np.result_type(loc.dtype, scale.dtype, FLOAT) != FLOAT:
        raise NotLowered
    z = _WHOLE_TAILS[owner._name](q)
    lower_if_finite(z, loc, scale)
    lower_unless(~(stopped(scale) > 0), "a scale keeps being out of range")
    return (sign * z * scale + loc).copy()


def _log_normal_density(
    x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1
) -> Captured:
    x, cov = typed(x, FLOAT), typed(cov, FLOAT)
    if cov.ndim != 2 or len(cov) < 2 or x.ndim not in (1, 2) or x.shape[:-1] == (1,):
        raise NotLowered
    factor = cholesky(cov)
    whitening = inverse(factor).T
    size = np.trace(stopped(cov)) * np.sum(stopped(whitening) ** 2)
    lower_unless(~(size * _CONDITION < 1), "a covariance keeps being nearly singular")
    white = (x if mean is None else x - typed(mean, FLOAT).ravel()) @ whitening
    log_det = 2 * np.sum(np.log(factor.diagonal()))
    return -0.5 * (np.sum(white**2, -1) + (log_det + len(cov) * math.log(2 * math.pi)))


@lowers(call_method)
def _method(owner: StandIn, method: str, /, *args: Array, **kwargs: Array) -> object:
    if not captured_in(args, kwargs) or owner._varies:
        raise NotLowered
    try:
        return _by_formula(owner, method, *args, **kwargs)
    except NotLowered:
        if method not in ENTRYWISE or not levels_in(args, kwargs):
            raise
        return opened(call_method, owner._differentiated, (method, *args), {**kwargs})


def _by_formula(owner: StandIn, method: str, /, *args: Array, **kwargs: Array) -> Captured:
    if method.removeprefix("log") in ("cdf", "sf") and owner._name in _WHOLE_TAILS:
        z, tails = _standardized(owner, *args, **kwargs)[0], CONTINUOUS[owner._name].tails
        formula = getattr(tails, "logcdf" if method.startswith("log") else "cdf")
        return formula(z if method.endswith("cdf") else -z)
    if method in ("ppf", "isf") and owner._name in _WHOLE_TAILS and args:
        return _quantile(owner, 1 if method == "ppf" else -1, *args, **kwargs)
    if method.removeprefix("log") not in ("pdf", "pmf"):
        raise NotLowered
    if owner._name in CONTINUOUS | DISCRETE:
        log = _log_density(owner, *args, **kwargs)
    elif owner._name == "multivariate_normal" and callable(owner._scipys):
        log = _log_normal_density(*args, **kwargs)
    else:
        raise NotLowered
    return log if method.startswith("log") else lifted(np.exp(log))


class _Frozen:
    """A distribution with parameters that can change. Its methods are those of its family."""

    def __init__(self, family: StandIn, /, *args: object, **kwargs: object) -> None:
        self._family, self._args, self._kwargs = family, args, kwargs

    def __getattr__(self, name: str) -> Any:
        family, args, kwargs = self._family, self._args, self._kwargs
        if name.startswith("_"):
            raise AttributeError(name)
        if name.removeprefix("log") in ("pdf", "pmf", "cdf", "sf", "ppf", "isf"):
            return lambda x: call_method(family, name, x, *args, **kwargs)
        return getattr(called(family, args, kwargs), name)  # type: ignore[arg-type]


@lowers(Univariate.__call__, Multivariate.__call__)
def _freeze(family: StandIn, /, *args: object, **kwargs: object) -> _Frozen:
    if not captured_in(args, kwargs) or "seed" in kwargs:
        raise NotLowered
    return _Frozen(family, *args, **kwargs)
