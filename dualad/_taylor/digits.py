"""Refusing Taylor coefficients whose digits have been lost.

A recurrence carries its rounding errors along with a series of their own. In sin(t) / t that is the
series of 1 / t, which grows much faster than the result's. Where the steps allow for this, the
function runs again at a point so close that only the rounding differs.
"""

from collections.abc import Sequence

import numpy as np

from dualad._dual import peel, plain
from dualad._errors import DerivativeLostError
from dualad._tangents import Tag
from dualad._tangents.interpreter import Offer
from dualad._tangents.numeric import Array, eps_of

MOVE = 2.0**-40  # of the point's size
_HIGH = 8  # the order from which a recurrence that is not known to be stable is checked
_ACCURATE = 1e-6  # the relative error up to which a coefficient keeps enough digits
_REAL = 1e-2  # the relative error up to which it is more than the rounding error of a zero
_NEGLIGIBLE = 1e-7  # an error this small beside the largest term does not matter in a zero
_SINGULAR: dict[object, int] = {  # the operand whose zero is a singular point
    **dict.fromkeys([np.reciprocal, np.sqrt, np.cbrt, np.power, np.float_power], 0),
    **dict.fromkeys([np.log, np.log2, np.log10], 0),
    np.divide: 1,
}


def growth_of_errors(step: Offer, tag: Tag) -> float:
    """The factor by which an error in this step may grow with each degree, or NaN if unknown."""
    function = step.rule.function if step.kind == "elementwise" else None
    if function not in _SINGULAR:
        return 0.0 if getattr(np, getattr(function, "__name__", ""), ()) is function else np.nan
    value, t = peel(step.operands[_SINGULAR[function]], tag)
    if t is None:
        return 0.0
    ratios = abs(plain(t.dense()) / np.asarray(plain(value))[..., None])
    rates = ratios ** (1 / np.arange(1, tag.count + 1))
    return float(rates.max(initial=0, where=np.isfinite(rates)))


def _whole(value: Array, series: Array) -> np.ndarray:
    return np.concatenate([np.asarray(plain(value))[..., None], plain(series)], -1)


def may_be_lost(values: Sequence[Array], series: Sequence[Array], growths: Sequence[float]) -> bool:
    """Whether errors that grow at these rates can reach the digits of the last coefficients."""
    if (order := series[0].shape[-1] if series else 0) >= _HIGH and np.isnan(growths).any():
        return True
    rate = np.fmax.reduce(growths, initial=0)
    for value, sizes in zip(values, map(abs, map(_whole, values, series))):
        carried = (sizes * rate ** np.arange(order, -1, -1)).max(-1)
        error = eps_of(value) * carried
        if (error > _ACCURATE / 100 * sizes[..., -2:].max(-1)).any():
            return True
    return False


def refuse_if_lost(
    here: tuple[Array, Array], there: tuple[Array, Array], size: float, move: float, unit: int
) -> None:
    """Compare a value and its series with those after a `move`, for a point of this `size`.

    The variable of the series moves the point by `unit`.
    """
    a, b = _whole(*here), _whole(*there)
    degrees = np.arange(a.shape[-1])
    slack = (eps_of(here[0]) / np.finfo(float).eps) ** 0.3
    shift = np.concatenate([(a * degrees)[..., 1:], np.zeros_like(a[..., :1])], -1)
    error, own = np.where(a == 0, 0, abs(b - a - move / unit * shift)), abs(a)
    is_off = error > _ACCURATE * slack * own
    terms = (max(size, 1) / unit) ** degrees
    largest = np.where(is_off, 0, own * terms).max(-1, keepdims=True)
    swamps = is_off & (largest > 0) & (error * terms > _NEGLIGIBLE * slack * largest)
    fades = is_off & (error < _REAL * own)
    lost = (swamps | (fades & (fades.sum(-1, keepdims=True) > 1))) & ~is_off[..., :1]
    if lost.any():
        degree = np.argmax(lost.reshape(-1, degrees.size).any(0))
        raise DerivativeLostError(
            f"From degree {degree} on, the Taylor coefficients here are small differences of large "
            "terms, and have lost their digits. Ask for a lower order, or write the formula "
            "without the cancellation, as a series or with a function such as np.sinc."
        )
