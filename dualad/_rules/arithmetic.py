"""The four operations, and comparisons."""

from typing import Any

import numpy as np

from dualad._dual import Dual, value_of
from dualad._rules.kinds import Linearized, elementwise, no_derivative, primitive
from dualad._tangents.numeric import Array, times

elementwise(np.add, 1, 1, linear=[{0, 1}])
elementwise(np.subtract, 1, -1, linear=[{0, 1}])
elementwise(np.negative, -1, linear=[{0}])
elementwise(np.positive, 1, linear=[{0}])
elementwise(np.multiply, lambda x, y, out: y, lambda x, y, out: x, linear=[{0}, {1}], flat=True)
elementwise(np.square, lambda x, out: x + x, flat=True)
# (dx - out dy) / y, because x / y**2 overflows and underflows long before the derivative does.
elementwise(np.divide, 1, lambda x, y, out: -out, over=lambda x, y, out: y, linear=[{0}], flat=True)
no_derivative(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)

# The product inside tangents, in which a zero first factor beats an infinite second one.
elementwise(times, lambda t, slope, out: slope, lambda t, slope, out: (_counts(t, slope), t))


def _counts(t: Array, slope: Array) -> Array:
    """Where `t` is not zero for good. A Dual's zero may still vary, and then it matters."""
    nonzero = value_of(t) != 0
    return nonzero | np.isfinite(value_of(slope)) if isinstance(t, Dual) else nonzero


@primitive(np.conjugate, linear=True)
def _conjugate(x: Array, /, **options: Any) -> Linearized:
    return np.conjugate(x, **options), lambda dx: dx.conj()
