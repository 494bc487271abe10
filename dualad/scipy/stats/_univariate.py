"""The distributions of one variable, frozen or not."""

import inspect
from collections.abc import Callable

import numpy as np
import scipy.stats
from scipy.stats.distributions import rv_frozen

from dualad._dual import holds_duals, value_of, varies
from dualad._dual.context import capturable
from dualad._tangents.numeric import Array
from dualad.numpy._proxies import original_of
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import any_varies, in_double
from dualad.scipy.stats import _methods as methods
from dualad.scipy.stats._laws import CONTINUOUS, DISCRETE, Law
from dualad.scipy.stats._stand_in import StandIn

_DENSITIES = ("pdf", "logpdf", "pmf", "logpmf")
_TAILS = ("cdf", "logcdf", "sf", "logsf")
_INVERSES = {"ppf": "cdf", "isf": "sf"}
# How other methods follow from their value at loc 0 and scale 1, if the shapes are constant.
_RESCALED: dict[str, Callable[[Array, Array, Array], Array]] = {
    "mean": lambda z, loc, scale: z * scale + loc,
    "std": lambda z, loc, scale: z * scale,
    "var": lambda z, loc, scale: z * scale * scale,
    "entropy": lambda z, loc, scale: z + np.log(scale),
}


class Univariate(StandIn):
    @capturable
    def __call__(self, *args: object, **kwds: object) -> rv_frozen:
        """SciPy's frozen distribution, which passes its arguments to the methods of `dist`."""
        frozen = self._on_values("freeze", *args, **kwds)
        frozen.dist = Univariate(self._name, frozen.dist)
        frozen.args, frozen.kwds = args, kwds
        shapes = self._parse_args(*args, **kwds)[0]
        if any_varies(*shapes) and self._name in CONTINUOUS:
            frozen.a, frozen.b = self._law.support(*map(in_double, shapes))
        return frozen

    freeze = __call__

    @property
    def _law(self) -> Law:
        return CONTINUOUS.get(self._name) or DISCRETE[self._name]

    def _differentiated(
        self, method: str, /, *args: object, **kwargs: object
    ) -> Array | tuple[Array, ...]:
        if method in _DENSITIES or (self._law.tails and method in (*_TAILS, *_INVERSES)):
            value = self._on_values(method, *args, **kwargs)
            if not args:
                point, *_ = inspect.signature(getattr(self._scipys, method)).parameters
                args = (kwargs.pop(point),)
            x, loc = args[0], self._parse_args(*args[1:], **kwargs)[1]
            if method not in _INVERSES and _holds_integers(loc) and _holds_integers(x):
                x = in_double(np.asarray(x) - np.asarray(loc)) + in_double(loc)  # may wrap around
            return self._at_points(method, value, in_double(x), *self._parsed(args[1:], kwargs))
        if method == "median" and self._law.tails:
            return self.ppf(0.5, *args, **kwargs)
        if method == "interval" and self._law.tails:
            self._on_values(method, *args, **kwargs)
            level = in_double(args[0] if args else kwargs.pop("confidence"))
            return tuple(self.ppf((1 + side * level) / 2, *args[1:], **kwargs) for side in (-1, 1))
        if method in _RESCALED:
            loc, scale, *shapes = self._with_constant_shapes(method, args, kwargs)
            value = self._on_values(method, *args, **kwargs)
            with np.errstate(all="ignore"):
                result = _RESCALED[method](self._on_values(method, *shapes), loc, scale)
                if np.isnan(value).any():  # for an invalid parameter
                    result = result + (loc + scale) * np.where(np.isnan(value), np.nan, 0)
            return _matched(result, value)
        if method == "rvs" and self._name != "vonmises":  # whose draws wrap around
            return self._drawn(args, kwargs)
        raise self._refusal(f"{method} has no derivative")

    def _parsed(self, args: tuple[object, ...], kwargs: dict[str, object]) -> list[Array]:
        shapes, loc, scale = self._parse_args(*args, **kwargs)
        return [in_double(x) for x in (loc, scale, *shapes)]

    def _with_constant_shapes(
        self, method: str, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> list[Array]:
        parsed = self._parsed(args, kwargs)
        if any_varies(*parsed[2:]):
            advice = "Use ppf of uniform draws." if method == "rvs" else "Write out its formula."
            raise self._refusal(f"{method} has no derivative in {self.shapes}", advice)
        return parsed

    def _at_points(
        self, method: str, value: Array, x: Array, loc: Array, scale: Array, *shapes: Array
    ) -> Array:
        law, counts = self._law, self._name in DISCRETE
        if any_varies(*shapes[: law.whole]) or (method.endswith("pmf") and any_varies(x, loc)):
            fixed = "k, loc or n" if law.whole else "k or loc"
            raise self._refusal(
                f"{method} has no derivative in {fixed}", "A count must be a whole number."
            )
        if not np.size(value):
            return value
        with np.errstate(all="ignore"):
            if method not in _INVERSES and counts:
                result = methods.discrete(law, method, value, value_of(x) - value_of(loc), *shapes)
            elif method not in _INVERSES:
                result = methods.continuous(law, method, value, x, loc, scale, *shapes)
            elif counts:
                result = loc * np.where(np.isnan(value), np.nan, 1)
            else:
                z = value / value_of(scale)
                if np.any(value_of(loc)):  # value - loc may have lost the digits of z
                    z = np.where(np.isnan(z), np.nan, self._on_values(method, x, *shapes))[()]
                result = methods.quantile(law, _INVERSES[method], z, x, *shapes) * scale + loc
        return _matched(result, value)

    def _drawn(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Array:
        """The draws at loc 0 and scale 1 are those from which SciPy would make its own."""
        count = self.numargs + (1 if self._name in DISCRETE else 2)
        options = {key: kwargs.pop(key) for key in ("size", "random_state") if key in kwargs}
        options |= dict(zip(["size"], args[count:]))
        loc, scale, *shapes = self._with_constant_shapes("rvs", args[:count], kwargs)
        if self._name in DISCRETE:  # SciPy rounds these to integers
            return self._on_values("rvs", *shapes, loc, **options)
        standard = {"loc": np.zeros(np.broadcast_shapes(loc.shape, scale.shape))}
        if not np.all(value_of(scale) >= 0):
            standard["scale"] = scale  # for SciPy's error
        return self._on_values("rvs", *shapes, **standard, **options) * scale + loc


def _holds_integers(x: object) -> bool:
    return type(x) is not int and not holds_duals(x) and np.asarray(x).dtype.kind in "iu"


def _matched(result: Array, value: Array) -> Array:
    return revalued(result, value) if varies(result) else value


_EXAMPLE = """`scipy.stats.{name}`, with derivatives.

>>> import dualad
>>> from dualad.scipy.stats import {name}
>>> def law(theta):
...     return {name}({arguments})
>>> value, slope = dualad.value_and_grad(lambda theta: law(theta).{density}(2))(0.5)
>>> score = dualad.grad(lambda theta: law(theta).log{density}(2))(0.5)
>>> print(abs(slope - value * score) < 1e-12)
True
"""


def univariate(name: str) -> Univariate:
    """The distribution of that name, as the package exports it."""
    scipys = original_of(getattr(scipy.stats, name))
    fixed = [str(2 + i) for i in range(scipys.numargs)]
    arguments = [*fixed[:-1], "theta"] if name in DISCRETE else [*fixed, "loc=theta"]
    density = "pmf" if name in DISCRETE else "pdf"
    doc = _EXAMPLE.format(name=name, arguments=", ".join(arguments), density=density)
    return Univariate(name, scipys, __doc__=doc, __module__=__package__)
