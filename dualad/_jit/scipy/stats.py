"""The densities of `dualad.scipy.stats`, from the formulas that give their derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import called, is_captured, lowers
from dualad._jit.capture.ties import require_none
from dualad._jit.lowering.elementwise import stopped, typed
from dualad._jit.program import FLOAT
from dualad._jit.trees import data_node, taken_apart
from dualad.scipy.stats import _densities
from dualad.scipy.stats._laws import CONTINUOUS, DISCRETE
from dualad.scipy.stats._multivariate import Multivariate
from dualad.scipy.stats._stand_in import StandIn, call_method
from dualad.scipy.stats._univariate import Univariate

_BARRED = "a point or a parameter of a distribution is on the edge of its range, or outside"
_CONDITION = 1e-8  # of a covariance, below which SciPy may take it for singular


def _log_density(owner: Any, x: Any, *args: Any, **kwargs: Any) -> Captured:
    law = (CONTINUOUS | DISCRETE)[owner._name]
    shapes, loc, scale = owner._parse_args(*args, **kwargs)
    x, loc, scale, *shapes = [lifted(part) for part in (x, loc, scale, *shapes)]
    if any(part.dtype.kind == "c" for part in (x, loc, scale, *shapes)):
        raise NotLowered
    x, loc, scale, *shapes = [typed(part, FLOAT) for part in (x, loc, scale, *shapes)]
    z, fixed = (x - loc) / scale, [*map(stopped, shapes)]
    (low, high), at = law.support(*fixed), stopped(z)
    if owner._name in DISCRETE:
        inside = (low <= at) & (at <= high) & (at == np.floor(at))
    else:
        inside = (low < at) & (at < high) & (stopped(scale) > 0)
    if not np.all(inside & owner._argcheck(*fixed)):  # another path calls SciPy
        raise NotLowered
    log = law.log_density(z, *shapes) - np.log(scale)
    require_none(~np.isfinite(stopped(log)), _BARRED)
    return lifted(log) + np.zeros(np.broadcast_shapes(z.shape, *[s.shape for s in shapes]))


def _log_normal_density(x: Any, mean: Any = None, cov: Any = 1) -> Captured:
    x, cov = typed(x, FLOAT), typed(cov, FLOAT)
    if cov.ndim != 2 or len(cov) < 2 or x.ndim not in (1, 2) or x.shape[:-1] == (1,):
        raise NotLowered
    size = np.trace(stopped(cov)) * np.sum(np.linalg.inv(np.linalg.cholesky(stopped(cov))) ** 2)
    if not size * _CONDITION < 1:
        raise NotLowered
    return lifted(_densities.multivariate_normal(x, mean if mean is None else lifted(mean), cov)[0])


@lowers(call_method)
def _method(owner: StandIn, method: str, /, *args: Any, **kwargs: Any) -> Captured:
    if not taken_apart((args, kwargs), is_captured, data_node)[0] or owner._varies:
        raise NotLowered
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
    if not taken_apart((args, kwargs), is_captured, data_node)[0] or "seed" in kwargs:
        raise NotLowered
    return _Frozen(family, *args, **kwargs)
