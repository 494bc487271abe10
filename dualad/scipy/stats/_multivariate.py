"""The distributions of vectors and matrices, frozen or not."""

import inspect

import numpy as np
import scipy.stats

from dualad._dual import value_of
from dualad._dual.context import activity, capturable
from dualad._tangents.numeric import Array
from dualad.numpy._proxies import original_of
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import any_varies, in_double
from dualad.scipy.stats import _densities as densities
from dualad.scipy.stats._stand_in import StandIn

# The parameters of each, and where its frozen form keeps them.
PARAMETERS = {
    "multivariate_normal": {"mean": "mean", "cov": "cov_object"},
    "multivariate_t": {"loc": "loc", "shape": "shape", "df": "df"},
    "dirichlet": {"alpha": "alpha"},
    "multinomial": {"n": "n", "p": "p"},
    "wishart": {"df": "df", "scale": "scale"},
}


class _Density(StandIn):
    def _differentiated(self, method: str, /, *args: object, **kwargs: object) -> Array:
        if method not in ("pdf", "logpdf", "pmf", "logpmf"):
            raise self._refusal(f"{method} has no derivative")
        value = self._on_values(method, *args, **kwargs)
        given = inspect.signature(getattr(self._scipys, method)).bind(*args, **kwargs).arguments
        given |= self._held()
        if self._name == "multinomial" and any_varies(given["x"], given["n"]):
            raise self._refusal(
                f"{method} has no derivative in x or n", "A count must be a whole number."
            )
        if not np.size(value):
            return value
        with np.errstate(all="ignore"):
            log, factor = getattr(densities, self._name)(**given)
            result = log if method.startswith("log") else np.exp(log) * factor
            # Off the support nothing varies. A factor of 0 may: it marks the edge.
            flat = value == (-np.inf if method.startswith("log") else 0)
            if np.any(flat):
                flat = np.reshape(flat, np.shape(result))
                result = np.where(flat & (method.startswith("log") | (factor != 0)), 0, result)
            if np.any(np.isnan(value)):
                result = result * np.where(np.isnan(value), np.nan, 1).reshape(np.shape(result))
        return revalued(result, value)

    def _held(self) -> dict[str, Array]:
        return {}


class Multivariate(_Density):
    @capturable
    def __call__(self, *args: object, **kwargs: object) -> "Frozen":
        given = inspect.signature(self._scipys).bind(*args, **kwargs).arguments
        name = self._name
        varying = {
            k: in_double(given[k]).copy() for k in PARAMETERS[name] if any_varies(given.get(k))
        }
        options = given.pop("kwds", {})
        frozen = self._on_values("__call__", **given | varying, **options)
        if name == "multivariate_t" and value_of(given.get("df")) == np.inf:  # it is SciPy's normal
            name, renamed = "multivariate_normal", {"loc": "mean", "shape": "cov"}
            varying = {new: varying[old] for old, new in renamed.items() if old in varying}
        return Frozen(name, frozen, _varying=varying, _varies=bool(varying))


class Frozen(_Density):
    _varying: dict[str, Array]

    def _held(self) -> dict[str, Array]:
        held = {key: getattr(self._scipys, at) for key, at in PARAMETERS[self._name].items()}
        if self._name.startswith("multivariate"):
            held["allow_singular"] = getattr(self._scipys, "allow_singular", True)
        return held | self._varying

    def __getattr__(self, name: str) -> object:
        with activity(False):
            found = super().__getattr__(name)
        if name.startswith("_") or not self._varies or callable(found):
            return found
        if name in self._varying:
            x, shape = self._varying[name], np.shape(found)
            if len(shape) == 2 > x.ndim and self._name != "multinomial":
                x = np.diag(np.broadcast_to(x, shape[:1]))
            return x.reshape(shape) if x.size == np.size(found) else np.broadcast_to(x, shape)
        if name in ("cov_object", "shape_info", "C", "log_det_scale"):  # derived from a matrix
            if self._varying.keys() & {"cov", "shape", "scale"}:
                raise self._refusal(f"{name} has no derivative", "Compute it from the matrix.")
        return found


_EXAMPLE = """`scipy.stats.{name}`, whose density has derivatives.

>>> import dualad, numpy as np
>>> from dualad.scipy.stats import {name}
>>> print(dualad.grad(lambda s: {name}.{call})(0.5).round(6))
{slope}
"""
_CALLS = {
    "multivariate_normal": ("logpdf([1, 1], cov=s * np.eye(2))", 2.0),
    "multivariate_t": ("logpdf([0, 0], shape=s * np.eye(2), df=3)", -2.0),
    "dirichlet": ("logpdf([s, 1 - s], [3, 1])", 4.0),
    "multinomial": ("logpmf([3, 1], 4, [s, 1 - s])", 4.0),
    "wishart": ("logpdf(np.eye(2), 3, s * np.eye(2))", -2.0),
}


def multivariate(name: str) -> Multivariate:
    """The distribution of that name, as the package exports it."""
    scipys, (call, slope) = original_of(getattr(scipy.stats, name)), _CALLS[name]
    doc = _EXAMPLE.format(name=name, call=call, slope=slope)
    signature = inspect.signature(scipys)
    return Multivariate(name, scipys, __doc__=doc, __module__=__package__, __signature__=signature)
