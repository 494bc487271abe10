"""Interpolation between samples on a line, or on a grid."""

from collections.abc import Sequence

import numpy as np
import scipy.interpolate
from numpy.typing import ArrayLike

from dualad._dual import as_array, holds_duals, value_of
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import double_array
from dualad.scipy.interpolate import _basis
from dualad.scipy.interpolate._bsplines import BSpline, through
from dualad.scipy.interpolate._interpolant import Interpolant, field
from dualad.scipy.interpolate._local import (
    ALL,
    chord_axis,
    column,
    evaluated,
    filled,
    finite,
    matched,
    placed,
)
from dualad.scipy.interpolate._slopes import cubics, monotone_slopes

_DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}


class interp1d(Interpolant, scipy.interpolate.interp1d):
    """`scipy.interpolate.interp1d`, in the data, sites, fill value and query points.

    >>> dualad.grad(lambda y: interp1d([0, 1, 2], y)(0.25))(np.ones(3))
    array([0.75, 0.25, 0.  ])
    """

    _ORIGINAL = scipy.interpolate.interp1d
    x, y, fill_value = field("x", writable=False), field("y", writable=False), field("fill_value")
    axis, bounds_error, dtype = field("axis"), field("bounds_error"), field("dtype")
    _fit: BSpline | None = None
    _table: Array | None = None  # y as at first, where SciPy reads a copy that no write reaches

    def _hold_data(
        self, x: Array, y: Array, fill_value: object, assume_sorted: bool, **_: object
    ) -> None:
        self._hold(fill_value=fill_value)
        if not holds_duals((x, y)):
            return
        x, y, axis = as_array(x), as_array(y), self.axis
        if not assume_sorted:
            order = np.argsort(value_of(x), kind="stable")
            x, y = x[order], np.take(y, order, axis)
        self._hold(x=x, y=y)
        if not np.may_share_memory(self._scipy._y, self._scipy.y):
            self._table = np.moveaxis(y, axis, 0).copy()
        if self._scipy._call is self._ORIGINAL._call_spline:  # and not one that gives only NaN
            columns = np.moveaxis(double_array(y), axis, 0).reshape(len(x), -1)
            self._fit = through(self._scipy._spline, double_array(x), columns)
        if self._scipy._kind == "previous" and isinstance(fill_value, str):
            self._hold(fill_value=(None, y.take(-1, axis)))
        if self._scipy._kind == "next" and isinstance(fill_value, str):
            self._hold(fill_value=(y.take(0, axis), None))

    def __call__(self, x: ArrayLike) -> Array:
        """The interpolant at x."""
        value = self._by_scipy("__call__", x)
        if not self._varies(x):
            return self._unvarying(value, x)
        at, fill = double_array(x), self.fill_value
        with np.errstate(all="ignore"):
            y = self._at(at.ravel())
            if not isinstance(fill, str):
                below, above = fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
                points, sites = value_of(at).ravel(), value_of(self.x)
                y = filled(filled(y, points < sites[0], below), points > sites[-1], above)
            return matched(placed(y, at.shape, self.axis), value)

    def _at(self, at: Array) -> Array:
        theirs, x, y = self._scipy, self.x, np.moveaxis(self.y, self.axis, 0)
        if theirs._kind == "spline":
            spline = self._fit or BSpline._around(theirs._spline)
            return spline._at(at).reshape(len(at), *y.shape[1:])
        by_numpy = theirs._call is self._ORIGINAL._call_linear_np
        if not by_numpy and not np.may_share_memory(theirs._y, theirs.y):
            y = theirs._y.reshape(y.shape) if self._table is None else self._table
        if theirs._kind == "linear":
            axis = chord_axis(double_array(x), at, "right" if by_numpy else "left")
            return evaluated(y, [axis], [0])
        edges, side = {
            "previous": (value_of(x)[1:], "right"),
            "next": (value_of(x)[:-1], "left"),
        }.get(theirs._kind) or (theirs.x_bds, theirs._side)
        return y[np.searchsorted(edges, value_of(at), side)]  # type: ignore[arg-type]


class RegularGridInterpolator(Interpolant, scipy.interpolate.RegularGridInterpolator):
    """`scipy.interpolate.RegularGridInterpolator`, in the values, grid, fill and query points.

    >>> table = RegularGridInterpolator(([0, 1], [0, 2]), [[0.0, 2.0], [3.0, 5.0]])
    >>> dualad.grad(lambda point: table(point)[0])(np.array([0.5, 0.5]))
    array([3., 1.])
    """

    _ORIGINAL = scipy.interpolate.RegularGridInterpolator
    grid, values, fill_value = field("grid"), field("values"), field("fill_value")
    method, bounds_error = field("method"), field("bounds_error")
    _fit: tuple[list[Array], Array] | None = None

    def _hold_data(self, points: Array, values: Array, fill_value: object, **_: object) -> None:
        self._hold(fill_value=fill_value)
        if not holds_duals((points, values)):
            return
        grid = [double_array(x) for x in points]
        descending = [i for i, x in enumerate(grid) if value_of(x)[-1] < value_of(x)[0]]
        grid = [x[::-1] if i in descending else x for i, x in enumerate(grid)]
        self._hold(grid=grid, values=np.flip(as_array(values), tuple(descending)))
        if self.method in _DEGREES:
            knots, c = self._fitted(_DEGREES[self.method])
            self._fit = knots, revalued(c, self._scipy._spline.c.copy())

    def _fitted(self, k: int) -> tuple[list[Array], Array]:
        grid = self.grid
        knots = [_basis.clamped_knots(_basis.inner_knots(x, k), k, x[0], x[-1]) for x in grid]
        return knots, _basis.gridded(knots, [k] * len(grid), grid, double_array(self.values))

    def __call__(
        self, xi: Array, method: str | None = None, *, nu: Sequence[int] | None = None
    ) -> Array:
        """The interpolant, or its derivative of the orders `nu`, at the points xi."""
        value = self._by_scipy("__call__", xi, method, nu=nu)
        if not self._varies(xi):
            return self._unvarying(value, xi)
        if isinstance(xi, tuple) and len(xi) > 1:
            at = [x.ravel() for x in np.broadcast_arrays(*map(double_array, xi))]
        else:
            at = list(double_array(xi).reshape(-1, len(self.grid)).T)
        with np.errstate(all="ignore"):
            y = self._at(at, method or self.method, [0] * len(at) if nu is None else nu)
            if not self.bounds_error and self.fill_value is not None:
                pairs = zip(map(value_of, self.grid), map(value_of, at))
                outside = np.any([(p < x[0]) | (p > x[-1]) for x, p in pairs], 0)
                y = filled(y, outside, self.fill_value)
            return matched(y, value)

    def _at(self, at: list[Array], method: str, orders: Sequence[int]) -> Array:
        grid, values = self.grid, as_array(self.values)
        if method == "linear":
            return evaluated(values, list(map(chord_axis, grid, at)), orders)
        if method == "nearest":
            axes = map(chord_axis, map(value_of, grid), map(value_of, at))
            return values[tuple(a.first + a.spread[1] * (a.weights(0, ALL)[1] > 0.5) for a in axes)]
        if method == "pchip":
            return _monotone(grid, double_array(values), at)
        k = _DEGREES[method.removesuffix("_legacy")]
        if method == self.method and method in _DEGREES:
            knots, c = self._fit or (self._scipy._spline.t, self._scipy._spline.c)
        else:
            knots, c = self._fitted(k)
        return evaluated(c, [_basis.spline_axis(t, k, x) for t, x in zip(knots, at)], orders)


def _monotone(grid: tuple[Array, ...], values: Array, at: list[Array]) -> Array:
    """Along the last axis first. From then on, each point has a table of its own."""
    values = np.expand_dims(values, len(grid))
    for axis in reversed(range(len(grid))):
        x, table = grid[axis], np.moveaxis(values, (axis, axis + 1), (0, 1))
        c = cubics(x, table.reshape(len(x), -1), monotone_slopes)
        c = c.reshape(4, len(x) - 1, *table.shape[1:])
        piece = np.searchsorted(value_of(x)[1:-1], value_of(at[axis]), "right")
        c, offsets = c[:, piece, np.arange(table.shape[1])], at[axis] - x[piece]
        s = column(revalued(offsets, finite(value_of(offsets)).copy()), c.ndim - 1)
        values = np.moveaxis(((c[0] * s + c[1]) * s + c[2]) * s + c[3], 0, axis)
    return values
