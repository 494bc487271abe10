"""The methods that piecewise polynomials and B-splines have in common."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import value_of, varies
from dualad._rules.kinds import primitive
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import any_varies, called_on_values, double_array
from dualad.scipy.interpolate._interpolant import Interpolant, field
from dualad.scipy.interpolate._local import matched, placed

Extrapolate = bool | str | None


class Curve(Interpolant):
    c, axis, extrapolate = field("c"), field("axis"), field("extrapolate")

    def _degree(self) -> int:
        raise NotImplementedError

    def _ends(self) -> Array:
        raise NotImplementedError

    def _at(self, points: Array, nu: int = 0) -> Array:
        """At a vector of points, with the end pieces carried on."""
        raise NotImplementedError

    def _differentiated(self, nu: int) -> Mapping[str, Array | None]:
        """The fields of a derivative, or of an antiderivative if `nu` is negative."""
        raise NotImplementedError

    def _limits(self, limits: Array) -> Array:
        """Those of an integral that does not extrapolate."""
        return limits

    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: Extrapolate = None) -> Array:
        """The curve, or its derivative of order `nu`, at x."""
        if any_varies(x) and not self._varies():
            return _at_moving_points(double_array(x), self, nu, extrapolate)
        value = self._by_scipy("__call__", x, nu, extrapolate)
        if not self._varies(x):
            return self._unvarying(value, x)
        at = double_array(x)
        with np.errstate(all="ignore"):
            points = at.ravel()
            if (self.extrapolate if extrapolate is None else extrapolate) == "periodic":
                points = _wrapped(points, *self._ends())[1]
            return matched(placed(self._at(points, nu), at.shape, self.axis), value)

    def derivative(self, nu: int = 1) -> Self:
        """The curve's derivative of order `nu`."""
        result = self._around(self._by_scipy("derivative", nu))
        return result._hold(**self._differentiated(nu)) if self._held else result

    def antiderivative(self, nu: int = 1) -> Self:
        """The curve's antiderivative of order `nu`."""
        result = self._around(self._by_scipy("antiderivative", nu))
        return result._hold(**self._differentiated(-nu)) if self._held else result

    def integrate(self, a: ArrayLike, b: ArrayLike, extrapolate: Extrapolate = None) -> Array:
        """The integral from a to b."""
        value = self._by_scipy("integrate", a, b, extrapolate)
        if not self._varies(a, b):
            return self._unvarying(value, a, b)
        area, limits, total = Curve.antiderivative(self), double_array([a, b]).ravel(), 0
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            periods, limits = _wrapped(limits, *self._ends())
            total = (periods[1] - periods[0]) * np.diff(area._at(self._ends()), axis=0)
        elif not extrapolate:
            limits = self._limits(limits)
        return matched(total + np.diff(area._at(limits), axis=0), value)

    @classmethod
    def _converted(cls, name: str, source: object, option: object) -> Self:
        """A constructor of SciPy's from another kind of curve, which must be constant."""
        ours = isinstance(source, Interpolant)
        parts = [getattr(source, part, None) for part in ("c", "x", "t")]
        if any_varies(source, *parts):
            cls._refuse(f"`{name}`", "Call the curve as it is, or build this one from its data.")
        source = source._scipy if ours else source  # type: ignore[attr-defined]
        return cls._around(called_on_values(getattr(cls._ORIGINAL, name), source, option))


@primitive(role="entrywise")
def _at_moving_points(x: Array, curve: Curve, nu: int, extrapolate: Extrapolate) -> object:
    """A constant curve has SciPy's own slopes, which are quicker to come by."""
    if varies(x):
        value = _at_moving_points(x, curve, nu, extrapolate)
    else:
        value = curve._by_scipy("__call__", x, nu, extrapolate)

    def tangent_of(dx: Tangent) -> Tangent | None:
        if nu >= curve._degree():
            return None
        shape = x.shape + (1,) * (value.ndim - x.ndim - curve.axis)
        return dx.reshape(shape) * _at_moving_points(x, curve, nu + 1, extrapolate)

    return value, tangent_of


def _wrapped(at: Array, start: Array, end: Array) -> tuple[np.ndarray, Array]:
    """How many periods each point lies from the first, and its place within the period."""
    periods, rest = np.divmod(value_of(at) - value_of(start), value_of(end) - value_of(start))
    return periods, revalued(at - periods * (end - start), value_of(start) + rest)
