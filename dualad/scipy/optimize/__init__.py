"""`scipy.optimize` for Duals. The names in `__all__` carry derivatives; the rest are SciPy's."""

import scipy.optimize as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.optimize._roots import brentq, fsolve, root

__all__ = ["brentq", "fsolve", "root"]
__getattr__ = _passing_through(_scipy)
