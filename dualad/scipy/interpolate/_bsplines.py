"""Curves in the B-spline basis."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.interpolate
from numpy.typing import ArrayLike

from dualad._dual import as_array, constant, holds_duals, value_of
from dualad._dual.context import capturable
from dualad._tangents.numeric import Array
from dualad.scipy._shared.wrapping import any_varies, called_on_values, double_array
from dualad.scipy.interpolate import _basis
from dualad.scipy.interpolate._curves import Curve, Extrapolate
from dualad.scipy.interpolate._interpolant import Interpolant, Theirs, field
from dualad.scipy.interpolate._local import clamped, filled, matched

_BSpline, _make_interp_spline = scipy.interpolate.BSpline, scipy.interpolate.make_interp_spline
_splev = scipy.interpolate.splev
Ends = str | Sequence[str | Sequence[tuple[int, ArrayLike]] | None] | None

_NAMED_ENDS = {"clamped": 1, "natural": 2}  # the order of the derivative that is zero


class BSpline(Curve, _BSpline):  # type: ignore[misc,valid-type]
    """`scipy.interpolate.BSpline`, in the coefficients, knots and query points.

    >>> dualad.grad(lambda c: BSpline([0, 0, 0, 1, 1, 1], c, 2)(0.5))(np.ones(3))
    array([0.25, 0.5 , 0.25])
    """

    _ORIGINAL = _BSpline
    t, k = field("t"), field("k")

    def _hold_data(self, t: ArrayLike, c: ArrayLike, axis: int, **_: object) -> None:
        self._hold(t=t, c=np.moveaxis(as_array(c), axis, 0) if holds_duals(c) else None)

    @classmethod
    def construct_fast(
        cls, t: ArrayLike, c: ArrayLike, k: int, extrapolate: Extrapolate = True, axis: int = 0
    ) -> Self:
        """The spline with these knots and coefficients, unchecked."""
        theirs = called_on_values(_BSpline.construct_fast, t, c, k, extrapolate, axis)
        return cls._around(theirs)._hold(t=t, c=c)

    @classmethod
    def basis_element(cls, t: ArrayLike, extrapolate: Extrapolate = True) -> Self:
        """The one B-spline on these knots."""
        self = cls._around(called_on_values(_BSpline.basis_element, t, extrapolate))
        knots = double_array(t)
        return self._hold(t=_basis.clamped_knots(knots, self.k - 1, knots[0] - 1, knots[-1] + 1))

    @classmethod
    def design_matrix(
        cls, x: ArrayLike, t: ArrayLike, k: int, extrapolate: Extrapolate = False
    ) -> object:
        """SciPy's, where nothing varies."""
        if any_varies(x, t):
            cls._refuse("`design_matrix`", "Call BSpline(t, np.eye(len(t) - k - 1), k) at x.")
        return called_on_values(_BSpline.design_matrix, x, t, k, extrapolate)

    @classmethod
    def from_power_basis(cls, pp: object, bc_type: str = "not-a-knot") -> Self:
        """SciPy's, where nothing varies."""
        return cls._converted("from_power_basis", pp, bc_type)

    def insert_knot(self, x: float, m: int = 1) -> Self:
        """SciPy's, where nothing varies."""
        if self._varies(x):
            self._refuse("`insert_knot`", "Call the spline as it is: its values are the same.")
        return self._around(self._by_scipy("insert_knot", x, m))

    def _degree(self) -> int:
        return self.k

    def _ends(self) -> Array:
        return self.t[[self.k, -self.k - 1]]

    def _at(self, points: Array, nu: int = 0) -> Array:
        return _basis.spline_at(self.t, self.c, self.k, points, nu)

    def _differentiated(self, nu: int) -> dict[str, Array]:
        t, c, _ = _basis.differentiated(self.t, self.c, self.k, nu)
        return {"t": t, "c": c}

    def _limits(self, limits: Array) -> Array:
        return clamped(limits, *self._ends())


@capturable
def make_interp_spline(
    x: ArrayLike,
    y: ArrayLike,
    k: int = 3,
    t: ArrayLike | None = None,
    bc_type: Ends = None,
    axis: int = 0,
    check_finite: bool = True,
) -> BSpline:
    """`scipy.interpolate.make_interp_spline`, in the data, sites, knots and end conditions.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.interpolate import make_interp_spline
    >>> dualad.grad(lambda y: make_interp_spline([0, 1, 2], y, 2)(0.5))(np.ones(3))
    array([ 0.375,  0.75 , -0.125])
    """
    theirs = called_on_values(_make_interp_spline, x, y, k, t, bc_type, axis, check_finite)
    if not holds_duals((x, y, t, bc_type)):
        return BSpline._around(theirs)
    return through(theirs, double_array(x), np.moveaxis(double_array(y), axis, 0), t, bc_type)


def through(
    theirs: Theirs, x: Array, y: Array, t: ArrayLike | None = None, bc_type: Ends = None
) -> BSpline:
    """SciPy's interpolating spline, with the derivatives that its data give it."""
    spline, k = BSpline._around(theirs), theirs.k
    if k == 0 or (k == 1 and t is None):
        return spline._hold(t=np.concatenate([x[:k], x, x[-1:]]), c=y)
    if bc_type == "periodic":
        t = _basis.periodic_knots(x, k)
        return spline._hold(t=t, c=_basis.periodic_interpolating(t, k, x, y))
    ends = (None, None) if bc_type in (None, "not-a-knot") else bc_type
    left, right = (
        [(_NAMED_ENDS[end], np.zeros(y.shape[1:]))] if isinstance(end, str) else list(end or ())
        for end in ((ends, ends) if isinstance(ends, str) else ends)
    )
    if t is None:
        inner = x[1:-1] if left or right else _basis.inner_knots(x, k)
        t = _basis.clamped_knots(inner, k, x[0], x[-1])
    t = double_array(t)
    return spline._hold(t=t, c=_basis.interpolating(t, k, x, y, left, right))


@capturable
def splev(x: ArrayLike, tck: Any, der: int = 0, ext: int = 0) -> Array | Sequence[object]:
    """`scipy.interpolate.splev`, in the points, the knots and the coefficients.

    >>> import dualad
    >>> from dualad.scipy.interpolate import splev, splrep
    >>> parabola = splrep([0, 1, 2, 3], [0, 1, 4, 9])
    >>> print(f"{dualad.grad(splev)(1.5, parabola):.4f}")
    3.0000
    """
    theirs = tck._scipy if isinstance(tck, Interpolant) else tck
    value = called_on_values(_splev, x, theirs, der, ext)
    t, c, k = tck.tck if isinstance(tck, _BSpline) else tck
    if not any_varies(x, t, c):
        return constant(value) if holds_duals((x, t, c)) else value
    if isinstance(value, list):  # a curve in space
        return [splev(x, (t, part, k), der, ext) for part in c]
    t, at = double_array(t), double_array(x).ravel()
    start, end = t[k], t[-k - 1]
    with np.errstate(all="ignore"):
        # FITPACK carries a derivative on past the ends even if it holds the value there.
        points = clamped(at, start, end) if ext == 3 and not der else at
        y = _basis.spline_at(t, double_array(c), k, points, der)
        if ext == 1:
            y = filled(y, (value_of(at) < value_of(start)) | (value_of(at) > value_of(end)), 0.0)
        return matched(y, value)
