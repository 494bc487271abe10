"""`scipy.integrate` for Duals. The names in `__all__` carry derivatives; the rest are SciPy's."""

import scipy.integrate as _scipy

from dualad.scipy._odes import odeint, solve_ivp
from dualad.scipy._quadrature import quad
from dualad.scipy._sampled import cumulative_trapezoid, simpson
from dualad.scipy._wrapping import passing_through as _passing_through

__all__ = ["cumulative_trapezoid", "odeint", "quad", "simpson", "solve_ivp"]
__getattr__ = _passing_through(_scipy)
