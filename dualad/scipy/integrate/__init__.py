"""`scipy.integrate` for Duals. The names in `__all__` carry derivatives; the rest are SciPy's."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.integrate._boundary_problems import solve_bvp
from dualad.scipy.integrate._odes import odeint, solve_ivp
from dualad.scipy.integrate._quadrature import quad
from dualad.scipy.integrate._sampled import cumulative_trapezoid, simpson

__all__ = ["cumulative_trapezoid", "odeint", "quad", "simpson", "solve_bvp", "solve_ivp"]
__getattr__ = _passing_through(__name__)
