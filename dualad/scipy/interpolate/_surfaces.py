"""Splines over a rectangle."""

from typing import Self

import numpy as np
import scipy.interpolate
from numpy.typing import ArrayLike

from dualad._dual import holds_duals
from dualad._tangents.numeric import Array
from dualad.scipy._shared.wrapping import any_varies, double_array
from dualad.scipy.interpolate import _basis
from dualad.scipy.interpolate._interpolant import Interpolant, field
from dualad.scipy.interpolate._local import clamped, evaluated, matched


class RectBivariateSpline(Interpolant, scipy.interpolate.RectBivariateSpline):
    """`scipy.interpolate.RectBivariateSpline`, in the query points, and if `s=0` in its data.

    >>> x = np.arange(4.0)
    >>> surface = RectBivariateSpline(x, x, np.outer(x**2, x))
    >>> dualad.grad(lambda point: surface.ev(*point))(np.array([1.5, 2.0])).round(9)
    array([6.  , 2.25])
    """

    _ORIGINAL = scipy.interpolate.RectBivariateSpline
    tck, degrees, fp = field("tck"), field("degrees"), field("fp")

    def _hold_data(self, x: Array, y: Array, z: Array, bbox: Array, s: float, **_: object) -> None:
        if s and any_varies(x, y, z, bbox, s):
            self._refuse(
                "Smoothing (s > 0)",
                "FITPACK chooses the knots by a search. Use s=0, on data that you have smoothed.",
            )
        if s or not holds_duals((x, y, z, bbox)):
            return
        grid, knots = [double_array(x).ravel(), double_array(y).ravel()], []
        for x, k, limits in zip(grid, self.degrees, (bbox[:2], bbox[2:])):
            ends = [x[i] if end is None else double_array(end) for i, end in zip((0, -1), limits)]
            knots.append(_basis.clamped_knots(_basis.inner_knots(x, k), k, *ends))
        self._hold(tck=(*knots, _basis.gridded(knots, self.degrees, grid, double_array(z))))

    def _parts(self) -> tuple[list[tuple[Array, int]], Array]:
        """The knots and the degree of each axis, and the matrix of coefficients."""
        axes = list(zip(self.tck[:2], self.degrees))
        return axes, self.tck[2].reshape([len(t) - k - 1 for t, k in axes])

    def __call__(
        self, x: ArrayLike, y: ArrayLike, dx: int = 0, dy: int = 0, grid: bool = True
    ) -> Array:
        """The spline or a derivative, at points or on a grid. Outside, it is that of the edge."""
        value = self._by_scipy("__call__", x, y, dx, dy, grid)
        if not self._varies(x, y) or not value.size:
            return self._unvarying(value, x, y)
        axes, c = self._parts()
        given = [double_array(x), double_array(y)]
        given = given if grid else list(np.broadcast_arrays(*given))
        at = [clamped(points.ravel(), t[k], t[-k - 1]) for points, (t, k) in zip(given, axes)]
        if not grid:
            along = [_basis.spline_axis(t, k, points) for points, (t, k) in zip(at, axes)]
            return matched(evaluated(c, along, (dx, dy)), value)
        for points, (t, k), order in zip(at, axes, (dx, dy)):
            c = evaluated(c, [_basis.spline_axis(t, k, points)], [order]).T
        return matched(c, value)

    def partial_derivative(self, dx: int, dy: int) -> Self:
        """The spline's derivative of these orders."""
        result = self._around(self._by_scipy("partial_derivative", dx, dy))
        if not self._held:
            return result
        (axes, c), knots = self._parts(), []
        for (t, k), order in zip(axes, (dx, dy)):
            t, c, k = _basis.differentiated(t, c, k, order)
            c = c[: len(t) - k - 1].T
            knots.append(t)
        return result._hold(tck=(*knots, c.ravel()))

    def integral(self, xa: float, xb: float, ya: float, yb: float) -> Array:
        """The integral over the part of a rectangle that lies within the spline's own."""
        value = self._by_scipy("integral", xa, xb, ya, yb)
        if not self._varies(xa, xb, ya, yb):
            return value
        axes, c = self._parts()
        for (t, k), limits in zip(axes, ([xa, xb], [ya, yb])):
            at = clamped(double_array(limits), t[k], t[-k - 1])
            first, last = _basis.spline_at(*_basis.differentiated(t, c, k, -1), at)
            c = last - first
        return matched(c, value)
