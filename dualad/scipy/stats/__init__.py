"""`scipy.stats` for Duals. Names outside `__all__` are SciPy's own."""

import scipy.stats as _scipy

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.stats import _laws, _multivariate, _samples, _univariate

globals().update({name: _univariate.univariate(name) for name in _laws.CONTINUOUS | _laws.DISCRETE})
globals().update({name: _multivariate.multivariate(name) for name in _multivariate.PARAMETERS})
boxcox, entropy, zscore = _samples.boxcox, _samples.entropy, _samples.zscore

__all__ = [name for name in dir() if not name.startswith("_")]
__getattr__ = _passing_through(_scipy)
