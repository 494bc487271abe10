"""Cubic splines. On the interval i, the spline is the sum of c[k, i] (t - x[i])**(degree - k)."""

import math
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline as _Original

from dualad._dual import as_array, holds_duals, value_of, varies
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad._structs import find_duals, map_leaves
from dualad.scipy._shared.systems import Banded, solved
from dualad.scipy._shared.wrapping import revalued


class _AlsoSciPys(type):
    """Adopted code has our class in place of SciPy's, and must still know SciPy's splines."""

    def __instancecheck__(cls, obj: Any) -> bool:
        return isinstance(obj, _Original) if cls is CubicSpline else super().__instancecheck__(obj)


def _field(name: str) -> property:
    inherited = getattr(_Original, name)

    def read(self: Any) -> Any:
        return getattr(self, f"_{name}") if self._varies else inherited.__get__(self)

    def write(self: Any, new: Any) -> None:
        if self._varies or holds_duals(new):
            self._c, self._x, self._varies = self.c, self.x, True
            setattr(self, f"_{name}", as_array(new))
        else:
            inherited.__set__(self, new)

    return property(read, write)


class CubicSpline(_Original, metaclass=_AlsoSciPys):
    """`scipy.interpolate.CubicSpline`, in the data, knots, end conditions and query points.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.interpolate import CubicSpline
    >>> knots = np.arange(4.0)
    >>> print(f"{dualad.grad(CubicSpline(knots, knots**3))(1.5):.4f}")
    6.7500
    >>> dualad.grad(lambda y: CubicSpline(knots, y)(1.5))(np.ones(4))
    array([-0.0625,  0.5625,  0.5625, -0.0625])
    """

    _varies = False  # if so, `_c` and `_x` hold Duals, which SciPy's own code refuses
    c, x = _field("c"), _field("x")

    def __init__(
        self, x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
    ) -> None:
        ends = bc_type if isinstance(bc_type, str) else map_leaves(value_of, bc_type)
        with activity(False):
            super().__init__(value_of(x), value_of(y), axis, ends, extrapolate)
        if any(map(varies, find_duals((x, y, bc_type)))):
            x, y = as_array(x).astype(float), np.moveaxis(as_array(y), axis, 0)
            y = y.astype(self.c.dtype).reshape(len(x), -1)
            self._vary(_coefficients(x, y, bc_type), x)

    def _vary(self, c: Any, x: Any) -> "CubicSpline":
        self._c, self._x, self._varies = revalued(c, self.c.copy()), x.copy(), True
        return self

    def _plain(self) -> Any:
        c, x = value_of(self.c), value_of(self.x)
        with activity(False):
            return _Original.construct_fast(c, x, self.extrapolate, self.axis)

    def _require_constant(self, action: str, *arguments: Any) -> None:
        if self._varies or any(map(varies, find_duals(arguments))):
            raise DerivativeLostError(
                f"{action} of a CubicSpline has no derivative. Build a new spline from its data; "
                "for a root, use dualad.scipy.optimize.brentq on the spline."
            )

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        """The spline, or its derivative of order `nu`, at x."""
        with activity(False):
            value = self._plain()(value_of(x), nu, extrapolate)
        if not self._varies and not holds_duals(x):
            return value
        at = as_array(x).astype(float)
        count, at = at.ndim, at.ravel()
        if (extrapolate if extrapolate is not None else self.extrapolate) == "periodic":
            at = _wrapped(at, self.x)[1]
        y = _evaluated(_differentiated(self.c, nu), self.x, at)
        y = y.reshape(np.shape(value_of(x)) + self.c.shape[2:])
        y = np.moveaxis(y, range(count), range(self.axis, self.axis + count))
        return _matched(y, value)

    def derivative(self, nu: int = 1) -> Any:
        """The spline's derivative of order `nu`."""
        if nu < 0:
            return self.antiderivative(-nu)
        with activity(False):
            result = self._like(self._plain().derivative(nu))
        return result._vary(_differentiated(self.c, nu), self.x) if self._varies else result

    def antiderivative(self, nu: int = 1) -> Any:
        """The spline's antiderivative of order `nu`."""
        if nu <= 0:
            return self.derivative(-nu)
        with activity(False):
            result = self._like(self._plain().antiderivative(nu))
        if not self._varies:
            return result
        c = self.c
        for _ in range(nu):
            c = _integrated(c, self.x)
        return result._vary(c, self.x)

    def _like(self, spline: Any) -> Any:
        return self.construct_fast(spline.c, spline.x, spline.extrapolate, spline.axis)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        """The integral from a to b."""
        with activity(False):
            value = self._plain().integrate(value_of(a), value_of(b), extrapolate)
        if not self._varies and not holds_duals((a, b)):
            return value
        c, ends, total = _integrated(self.c, self.x), as_array([a, b]).astype(float), 0
        if (extrapolate if extrapolate is not None else self.extrapolate) == "periodic":
            periods, ends = _wrapped(ends, self.x)
            total = (periods[1] - periods[0]) * _evaluated(c, self.x, self.x[-1:])[0]
        first, last = _evaluated(c, self.x, ends)
        return _matched(total + last - first, value)

    def solve(self, y: Any = 0.0, discontinuity: bool = True, extrapolate: Any = None) -> Any:
        """SciPy's, where nothing varies."""
        self._require_constant("`solve` or `roots`", y)
        with activity(False):
            return super().solve(y, discontinuity, extrapolate)

    def extend(self, c: Any, x: Any) -> None:
        """SciPy's, where nothing varies."""
        self._require_constant("`extend`", c, x)
        with activity(False):
            super().extend(value_of(c), value_of(x))


def _matched(y: Any, value: np.ndarray) -> Any:
    """Where SciPy declines to extrapolate, the derivative is NaN too."""
    missing = np.isnan(value)
    return revalued(y * np.where(missing, np.nan, 1.0) if missing.any() else y, value)


def _column(v: Any, ndim: int) -> Any:
    return v.reshape(-1, *(1,) * (ndim - 1))


def _wrapped(at: Any, x: Any) -> tuple[np.ndarray, Any]:
    """How many periods each point lies from the first, and its place within the period."""
    knots = value_of(x)
    periods, rest = np.divmod(value_of(at) - knots[0], knots[-1] - knots[0])
    return periods, revalued(at - periods * (x[-1] - x[0]), knots[0] + rest)


def _horner(c: Any, offsets: Any) -> Any:
    y, offsets = c[0], _column(offsets, c.ndim - 1)
    for row in c[1:]:
        y = y * offsets + row
    return y


def _evaluated(c: Any, x: Any, at: Any) -> Any:
    interval = (np.searchsorted(value_of(x), value_of(at), "right") - 1).clip(0, len(x) - 2)
    return _horner(c[:, interval], at - x[interval])


def _differentiated(c: Any, nu: int) -> Any:
    if nu >= len(c):
        return np.zeros((1, *c.shape[1:]), c.dtype)
    factors = [math.perm(power, nu) for power in range(len(c) - 1, nu - 1, -1)]
    return c[: len(c) - nu] * _column(np.array(factors, float), c.ndim) if nu else c


def _integrated(c: Any, x: Any) -> Any:
    c, steps = c / _column(np.arange(len(c), 0, -1), c.ndim), x[1:] - x[:-1]
    areas = _horner(c, steps) * _column(steps, c.ndim - 1)
    before = np.concatenate([np.zeros((1, *c.shape[2:])), np.cumsum(areas[:-1], 0)])
    return np.concatenate([c, before[None]])


def _coefficients(x: Any, y: Any, bc_type: Any) -> Any:
    """For data with one column for each curve."""
    h = (x[1:] - x[:-1])[:, None]
    chords = (y[1:] - y[:-1]) / h
    s = _slopes(h, chords, (bc_type, bc_type) if isinstance(bc_type, str) else bc_type)
    bend = (s[:-1] + s[1:] - 2 * chords) / h
    return np.stack([bend / h, (chords - s[:-1]) / h - bend, s[:-1], y[:-1]])


def _slopes(h: Any, chords: Any, ends: Any) -> Any:
    """The slopes at the knots that make the second derivative continuous."""
    if ends[0] == "periodic" and len(h) > 1:
        # They are linear in the slope that the ends share, which the same condition then fixes.
        fixed, free = (
            _slopes(h, chords * own, [(1, np.full(chords.shape[1], 1 - own))] * 2) for own in (1, 0)
        )
        wanted = 3 * (h[0] * chords[-1] + h[-1] * chords[0]) - h[0] * fixed[-2] - h[-1] * fixed[1]
        return fixed + free * wanted / (2 * (h[0] + h[-1]) + h[0] * free[-2] + h[-1] * free[1])
    parabola = len(h) == 2 and all(end == "not-a-knot" for end in ends)
    first = _end_row(h, chords, ends[0], -1, parabola)
    last = _end_row(h[::-1], chords[::-1], ends[1], 1, parabola)
    inner = 3 * (h[1:] * chords[:-1] + h[:-1] * chords[1:])
    h = h[:, 0]
    bands = [
        np.concatenate([as_array([0.0, first[1]]), h[:-1]]),
        np.concatenate([as_array([first[0]]), 2 * (h[:-1] + h[1:]), as_array([last[0]])]),
        np.concatenate([h[1:], as_array([last[1], 0.0])]),
    ]
    matrix = np.stack(bands)
    sides = np.concatenate([first[2].reshape(1, -1), inner, last[2].reshape(1, -1)])
    return solved(matrix, sides, Banded(matrix, 1, 1))


def _end_row(h: Any, chords: Any, end: Any, outward: int, parabola: bool) -> tuple[Any, Any, Any]:
    """(p, q, r) in p s[0] + q s[1] = r, counting from that end."""
    if parabola:
        return 1.0, 1.0, 2 * chords[0]
    if end in ("clamped", "natural"):
        end = 1 if end == "clamped" else 2, np.zeros(chords.shape[1])
    if not isinstance(end, str):
        given = as_array(end[1]).ravel()
        if end[0] == 1:
            return 1.0, 0.0, given
        return 2.0, 1.0, 3 * chords[0] + outward * given * h[0] / 2
    if len(h) == 1:
        return 1.0, 0.0, chords[0]
    near, far = h[0, 0], h[1, 0]
    side = ((3 * near + 2 * far) * far * chords[0] + near**2 * chords[1]) / (near + far)
    return far, near + far, side
