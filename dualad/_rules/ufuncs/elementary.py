"""NumPy's elementary ufuncs."""

import numpy as np

from dualad._rules.kinds import elementwise

elementwise(np.exp, lambda x, out: out)
elementwise(np.log, 1, over=lambda x, out: x)
elementwise(np.log1p, 1, over=lambda x, out: 1 + x)
elementwise(np.sqrt, lambda x, out: 0.5 / out)
elementwise(np.sin, lambda x, out: np.cos(x))
elementwise(np.cos, lambda x, out: -np.sin(x))
elementwise(np.tanh, lambda x, out: np.cosh(x) ** -2)
elementwise(np.power, lambda x, y, out: y * x ** (y - 1), lambda x, y, out: out * np.log(x))
elementwise(np.cosh, lambda x, out: np.sinh(x))
elementwise(np.sinh, lambda x, out: np.cosh(x))
