"""The integral over t > 0 of the product of (t + z[i]) ** -b[i], for any powers b.

Every elliptic integral is one of these (DLMF 19), and so is each derivative: that in z[i] raises
b[i] by one. The closed forms of those derivatives divide by differences of the arguments, and lose
all accuracy as two of them meet. The integral has no such trouble.
"""

import functools

import numpy as np

from dualad._rules.special.define import Function, helper, sc, wide
from dualad._tangents.numeric import Array, Operand

_MARGIN = 25  # this far beyond the arguments, in log t, the integrand is a power of t
_NARROWEST = 1e-3


def integral(b: tuple[float, ...], *z: Operand) -> Array:
    return _with_powers(b)(*map(wide, z))


def slope(b: tuple[float, ...], i: int, *z: Operand) -> Array:
    return -b[i] * integral((*b[:i], b[i] + 1, *b[i + 1 :]), *z)


@functools.cache
def _with_powers(b: tuple[float, ...]) -> Function:
    @helper(*((lambda *args, i=i: slope(b, i, *args[:-1])) for i in range(len(b))))
    def elliptic_integral(*z: Array) -> Array:
        if sorted(b) == [0.5, 0.5, 1.5]:
            last = b.index(1.5)
            value = sc.elliprd(*z[:last], *z[last + 1 :], z[last]) * (2 / 3)
            if np.all(np.isfinite(value) & (abs(value) > 1e-200)):
                return value
        points = np.stack(np.broadcast_arrays(*z), -1)
        flat = points.reshape(-1, len(b))
        blocks = [_trapezoid(np.array(b), flat[i : i + 256]) for i in range(0, len(flat), 256)]
        return np.concatenate(blocks or [flat[:, 0]]).reshape(points.shape[:-1])

    return elliptic_integral


def _trapezoid(b: np.ndarray, z: np.ndarray) -> np.ndarray:
    """In u = log t the integrand is analytic in a strip, so the rule is exact to rounding.

    The path is the ray that stays farthest from the poles. With a negative argument among real
    ones, the real part is the principal value.
    """
    real = z.dtype.kind == "f"
    usable = np.isfinite(z) & (z != 0)
    logs = np.log(z if real and not (z < 0).any() else z + 0j)

    def span(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = np.where(usable, x, np.where(usable, x, -np.inf).max(1, keepdims=True, initial=-750))
        return x.min(1), x.max(1)

    low, high = span(logs.real)
    least, most = span(logs.imag) if logs.dtype.kind == "c" else (0 * low, 0 * low)
    strip = np.pi - (most - least) / 2
    step = np.maximum(strip, _NARROWEST) / (8 + b.clip(0).sum() / 2)
    count = int(np.max((high - low + 2 * _MARGIN) / step)) + 2
    if count * len(z) > 2**17 and len(z) > 1:
        return np.concatenate([_trapezoid(b, half) for half in np.array_split(z, 2)])
    u = (low - _MARGIN)[:, None] + step[:, None] * np.arange(count)
    u = u + 0.5j * (least + most)[:, None] if logs.dtype.kind == "c" else u
    exponent = u
    for power, log in zip(b, logs.T[..., None]):
        above = u.real > log.real
        larger, smaller = np.where(above, u, log), np.where(above, log, u)
        exponent = exponent - power * (larger + np.log1p(np.exp(smaller - larger)))
    terms = np.exp(exponent)
    # Each tail is a geometric series.
    rise, decay = 1 - (z == 0) @ b, b.sum() - 1
    tails = terms[:, 0] / np.expm1(rise * step) + terms[:, -1] / np.expm1(decay * step)
    total = np.where(rise > 0, step * (terms.sum(1) + tails), np.inf)
    total = np.where(np.isinf(z).any(1), 0, np.where(strip < _NARROWEST, np.nan, total))
    return np.where(((z < 0) & (b % 1 != 0)).any(1), np.nan, total.real) if real else total
