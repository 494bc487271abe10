"""Piecewise cubics, and the piecewise polynomials that come from them."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import scipy.interpolate
from numpy.typing import ArrayLike

from dualad._tangents.numeric import Array
from dualad.scipy._shared.wrapping import called_on_values, double_array
from dualad.scipy.interpolate import _slopes
from dualad.scipy.interpolate._curves import Curve, Extrapolate
from dualad.scipy.interpolate._interpolant import field
from dualad.scipy.interpolate._local import column, polynomials_at


class _Piecewise(Curve):
    x = field("x")

    def _through(self, x: ArrayLike, y: ArrayLike, slopes: Callable[[Array, Array], Array]) -> None:
        x = double_array(x)
        self._hold(c=_slopes.cubics(x, self._columns(y), slopes), x=x)

    def _columns(self, y: ArrayLike) -> Array:
        data = np.moveaxis(double_array(y), self.axis, 0)
        return data.reshape(len(data), math.prod(data.shape[1:]))

    def _degree(self) -> int:
        return len(self.c) - 1

    def _ends(self) -> Array:
        return self.x[[0, -1]]

    def _at(self, points: Array, nu: int = 0) -> Array:
        return polynomials_at(self.c, self.x, points, nu)

    def _differentiated(self, nu: int) -> dict[str, Array | None]:
        c, x = self.c, self.x
        for _ in range(-nu):
            c, steps = c / column(np.arange(len(c), 0, -1), c.ndim), x[1:] - x[:-1]
            areas = 0 * c[0]
            for row in c:
                areas = (areas + row) * column(steps, row.ndim)
            before = np.concatenate([np.zeros((1, *c.shape[2:])), np.cumsum(areas[:-1], 0)])
            c = np.concatenate([c, before[None]])
        if nu > 0:
            factors = [math.perm(power, nu) for power in range(len(c) - 1, nu - 1, -1)]
            c = c[:-nu] * column(np.array(factors, float), c.ndim) if factors else None
        return {"c": c, "x": x}

    @classmethod
    def construct_fast(
        cls, c: ArrayLike, x: ArrayLike, extrapolate: Extrapolate = None, axis: int = 0
    ) -> Self:
        """The piecewise polynomial with these coefficients and breakpoints, unchecked."""
        theirs = called_on_values(cls._ORIGINAL.construct_fast, c, x, extrapolate, axis)
        return cls._around(theirs)._hold(c=c, x=x)

    @classmethod
    def from_spline(cls, tck: object, extrapolate: Extrapolate = None) -> Self:
        """SciPy's, where nothing varies."""
        return cls._converted("from_spline", tck, extrapolate)

    @classmethod
    def from_bernstein_basis(cls, bp: object, extrapolate: Extrapolate = None) -> Self:
        """SciPy's, where nothing varies."""
        return cls._converted("from_bernstein_basis", bp, extrapolate)

    def solve(
        self, y: float = 0.0, discontinuity: bool = True, extrapolate: Extrapolate = None
    ) -> np.ndarray:
        """SciPy's, where nothing varies."""
        if self._varies(y):
            self._refuse("`solve` or `roots`", "Use dualad.scipy.optimize.brentq on the curve.")
        return self._by_scipy("solve", y, discontinuity, extrapolate)

    def extend(self, c: ArrayLike, x: ArrayLike) -> None:
        """SciPy's, where nothing varies."""
        if self._varies(c, x):
            self._refuse("`extend`", "Build a new one from all of the data.")
        self._by_scipy("extend", c, x)
        self._held = {}


class CubicHermiteSpline(_Piecewise, scipy.interpolate.CubicHermiteSpline):
    """`scipy.interpolate.CubicHermiteSpline`, in the data, slopes, knots and query points.

    >>> dualad.grad(lambda dydx: CubicHermiteSpline([0, 1], [0, 0], dydx)(0.5))(np.ones(2))
    array([ 0.125, -0.125])
    """

    _ORIGINAL = scipy.interpolate.CubicHermiteSpline

    def _hold_data(self, x: ArrayLike, y: ArrayLike, dydx: ArrayLike, **_: object) -> None:
        self._through(x, y, lambda h, chords: self._columns(dydx))


class CubicSpline(_Piecewise, scipy.interpolate.CubicSpline):
    """`scipy.interpolate.CubicSpline`, in the data, knots, end conditions and query points.

    >>> knots = np.arange(4.0)
    >>> print(f"{dualad.grad(CubicSpline(knots, knots**3))(1.5):.4f}")
    6.7500
    >>> dualad.grad(lambda y: CubicSpline(knots, y)(1.5))(np.ones(4))
    array([-0.0625,  0.5625,  0.5625, -0.0625])
    """

    _ORIGINAL = scipy.interpolate.CubicSpline

    def _hold_data(self, x: Array, y: Array, bc_type: Sequence[_slopes.End], **_: object) -> None:
        ends = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
        self._through(x, y, lambda h, chords: _slopes.spline_slopes(h, chords, ends))


class PchipInterpolator(_Piecewise, scipy.interpolate.PchipInterpolator):
    """`scipy.interpolate.PchipInterpolator`, in the data, knots and query points.

    >>> dualad.grad(lambda y: PchipInterpolator([0, 1, 2], y)(1.0, 1))(np.arange(3.0))
    array([-0.5,  0. ,  0.5])
    """

    _ORIGINAL = scipy.interpolate.PchipInterpolator

    def _hold_data(self, x: ArrayLike, y: ArrayLike, **_: object) -> None:
        self._through(x, y, _slopes.monotone_slopes)


class Akima1DInterpolator(_Piecewise, scipy.interpolate.Akima1DInterpolator):
    """`scipy.interpolate.Akima1DInterpolator`, in the data, knots and query points.

    >>> knots = np.arange(5.0)
    >>> print(f"{dualad.grad(lambda k: Akima1DInterpolator(knots, k * knots**2)(1.5))(2.0):.4f}")
    2.2500
    """

    _ORIGINAL = scipy.interpolate.Akima1DInterpolator

    def _hold_data(self, x: ArrayLike, y: ArrayLike, method: str, **_: object) -> None:
        self._through(x, y, lambda h, chords: _slopes.akima_slopes(chords, method == "makima"))
