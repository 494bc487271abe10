"""NumPy's elementary ufuncs."""

from typing import Any

import numpy as np

from dualad._dual import value_of
from dualad._rules.kinds import elementwise, no_derivative

LN2, LN10 = float(np.log(2)), float(np.log(10))

elementwise(np.exp, lambda x, out: out)
elementwise(np.exp2, lambda x, out: out * LN2)
elementwise(np.expm1, lambda x, out: np.exp(x))
elementwise(np.log, 1, over=lambda x, out: x)
elementwise(np.log2, 1 / LN2, over=lambda x, out: x)
elementwise(np.log10, 1 / LN10, over=lambda x, out: x)
elementwise(np.log1p, 1, over=lambda x, out: 1 + x)
elementwise(np.sqrt, lambda x, out: 0.5 / out)
elementwise(np.cbrt, lambda x, out: 1 / (3 * out * out))
elementwise(np.reciprocal, lambda x, out: (out, -out))
elementwise(np.sin, lambda x, out: np.cos(x))
elementwise(np.cos, lambda x, out: -np.sin(x))
elementwise(np.tan, lambda x, out: 1 + out * out)
elementwise(np.tanh, lambda x, out: np.cosh(x) ** -2)
elementwise(np.cosh, lambda x, out: np.sinh(x))
elementwise(np.sinh, lambda x, out: np.cosh(x))
elementwise(np.arcsin, lambda x, out: 1 / (np.sqrt(1 - x) * np.sqrt(1 + x)))
elementwise(np.arccos, lambda x, out: -1 / (np.sqrt(1 - x) * np.sqrt(1 + x)))
elementwise(np.arctan, lambda x, out: 1 / (1 + x * x))
elementwise(np.arcsinh, lambda x, out: 1 / np.cosh(out))
elementwise(np.arccosh, lambda x, out: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)))
elementwise(np.arctanh, lambda x, out: 1 / ((1 - x) * (1 + x)))
elementwise(
    np.arctan2, lambda y, x, out: x, lambda y, x, out: -y, over=lambda y, x, out: x * x + y * y
)
elementwise(
    np.hypot, lambda x, y, out: x / (out + (out == 0)), lambda x, y, out: y / (out + (out == 0))
)
elementwise(np.logaddexp, lambda x, y, out: np.exp(x - out), lambda x, y, out: np.exp(y - out))
elementwise(np.absolute, lambda x, out: np.conj(x) / (out + (out == 0)))
elementwise(np.fabs, lambda x, out: np.sign(x))
for _f in np.deg2rad, np.radians, np.rad2deg, np.degrees:
    elementwise(_f, float(_f(1.0)), linear=[{0}])
for _f in np.power, np.float_power:
    elementwise(
        _f,
        lambda x, y, out: y * x ** (y - 1.0 + (y == 0)),
        lambda x, y, out: out * np.log(x + (x == 0)),
    )


def _share(x: Any, y: Any, out: Any) -> Any:
    x, y, out = value_of(x), value_of(y), value_of(out)
    return x == out, 1 - 0.5 * (x == y)


for _f in np.maximum, np.minimum, np.fmax, np.fmin:
    elementwise(_f, _share, lambda x, y, out: _share(y, x, out))
no_derivative(np.sign, np.floor, np.ceil, np.trunc, np.rint, np.floor_divide, np.signbit)
no_derivative(np.isfinite, np.isinf, np.isnan)
no_derivative(np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
