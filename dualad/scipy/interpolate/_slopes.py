"""The slopes at the knots, by which the piecewise cubics differ from one another.

`h` is a column with the width of each interval, and `chords` has the slope across each interval,
with one column for each curve.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, layers_of, value_of
from dualad._dual.observers import doubt
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.systems import Banded, solved

End = str | tuple[int, ArrayLike]  # a condition's name, or the order and value of a derivative
_AKIMA_FLAT = 1e-9  # SciPy takes weights below this fraction of the largest for zero
_ROUNDING = 1e-9  # of the largest change in a chord, which is a difference of differences


def cubics(x: Array, y: Array, slopes_from: Callable[[Array, Array], Array]) -> Array:
    """The coefficients of the cubics through the columns of y, given `slopes_from(h, chords)`."""
    h = (x[1:] - x[:-1])[:, None]
    chords = (y[1:] - y[:-1]) / h
    slopes = slopes_from(h, chords)
    bend = (slopes[:-1] + slopes[1:] - 2 * chords) / h
    return np.stack([bend / h, (chords - slopes[:-1]) / h - bend, slopes[:-1], y[:-1]])


def _doubt(chords: Array, departure: Callable[[np.ndarray], np.ndarray], case: str) -> None:
    """Note a doubt if the data sit on a special case, and move off it by more than rounding."""
    for t in layers_of(chords):
        if not t.tag.observer:
            continue
        moved = t.sample()
        if (abs(departure(moved)) > _ROUNDING * abs(moved).max()).any():
            message = (
                f"{case} at this very point, where this interpolant has a kink in its data. "
                "Start from other data, or use CubicSpline."
            )
            doubt([t], message)


def monotone_slopes(h: Array, chords: Array) -> Array:
    """A weighted harmonic mean of the chords on both sides (Fritsch and Butland), or zero."""
    if len(h) == 1:
        return np.concatenate([chords, chords])
    before, after, signs = chords[:-1], chords[1:], np.sign(value_of(chords))
    steady = signs[:-1] * signs[1:] > 0
    if not signs.all():
        _doubt(chords, lambda moved: moved[signs == 0], "Two neighbouring values are equal")
    weight = (2 * h[1:] + h[:-1]) / (3 * (h[1:] + h[:-1]))
    mean = np.where(steady, before + weight * (after - before), np.inf)
    first, last = _monotone_end(h[:2], chords[:2]), _monotone_end(h[:-3:-1], chords[:-3:-1])
    return np.concatenate([first, before * (after / mean), last])


def _monotone_end(h: Array, chords: Array) -> Array:
    near, far = chords[:1], chords[1:]
    slope = near + h[:1] * (near - far) / (h[:1] + h[1:])
    found, sign = value_of(slope), np.sign(value_of(near))
    steep = (sign != np.sign(value_of(far))) & (abs(found) > 3 * abs(value_of(near)))
    return np.where(np.sign(found) != sign, 0, np.where(steep, 3 * near, slope))


def akima_slopes(chords: Array, modified: bool) -> Array:
    """A mean of the chords on both sides, each weighted by how much those on the other differ."""
    if len(chords) == 1:
        return np.concatenate([chords, chords])
    m = chords
    for _ in range(2):
        m = np.concatenate([2 * m[:1] - m[1:2], m, 2 * m[-1:] - m[-2:-1]])

    def changes(m: Array) -> tuple[Array, Array]:
        change = abs(m[1:] - m[:-1])
        change = change + abs(m[1:] + m[:-1]) / 2 if modified else change
        return change, change[2:] + change[:-2]

    change, total = changes(m)
    defined = value_of(total) > _AKIMA_FLAT * value_of(total).max(initial=0)
    if not defined.all():
        _doubt(m, lambda moved: changes(moved)[1][~defined], "The data are straight beside a knot")
    slopes = m[1:-2] + change[:-2] / np.where(defined, total, 1) * (m[2:-1] - m[1:-2])
    return slopes if defined.all() else np.where(defined, slopes, (m[3:] + m[:-3]) / 2)


def spline_slopes(h: Array, chords: Array, ends: Sequence[End]) -> Array:
    """The slopes at the knots that make the second derivative continuous."""
    if ends[0] == "periodic" and len(h) > 1:
        # They are linear in the slope that the ends share, which the same condition then fixes.
        fixed, free = (
            spline_slopes(h, chords * own, [(1, np.full(chords.shape[1], 1 - own))] * 2)
            for own in (1, 0)
        )
        wanted = 3 * (h[0] * chords[-1] + h[-1] * chords[0]) - h[0] * fixed[-2] - h[-1] * fixed[1]
        return fixed + free * wanted / (2 * (h[0] + h[-1]) + h[0] * free[-2] + h[-1] * free[1])
    parabola = len(h) == 2 and all(end == "not-a-knot" for end in ends)
    first = _end_row(h, chords, ends[0], -1, parabola)
    last = _end_row(h[::-1], chords[::-1], ends[1], 1, parabola)
    inner = 3 * (h[1:] * chords[:-1] + h[:-1] * chords[1:])
    h = h[:, 0]
    bands = (0, first[1], h[:-1]), (first[0], 2 * (h[:-1] + h[1:]), last[0]), (h[1:], last[1], 0)
    matrix = np.stack([*map(np.hstack, bands)])
    sides = np.concatenate([first[2].reshape(1, -1), inner, last[2].reshape(1, -1)])
    return solved(matrix, sides, Banded(matrix, 1, 1))


def _end_row(
    h: Array, chords: Array, end: End, outward: int, parabola: bool
) -> tuple[Real, Real, Array]:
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
