"""scipy.special for Duals. Its ufuncs need no wrapper; these are the functions written in Python.

Every other name is SciPy's own.

>>> import dualad, dualad.scipy.special as special
>>> print(dualad.grad(special.expit)(0.0))
0.25
"""

from dualad.scipy._shared.wrapping import passing_through
from dualad.scipy.special._exponentials import lambertw, log_softmax, logsumexp, softmax, softplus
from dualad.scipy.special._gamma import comb, factorial, multigammaln, perm, polygamma, zeta
from dualad.scipy.special._originals import for_numpy
from dualad.scipy.special._spherical import spherical_in, spherical_jn, spherical_kn, spherical_yn

__all__ = [
    "comb",
    "factorial",
    "lambertw",
    "log_softmax",
    "logsumexp",
    "multigammaln",
    "perm",
    "polygamma",
    "softmax",
    "softplus",
    "spherical_in",
    "spherical_jn",
    "spherical_kn",
    "spherical_yn",
    "zeta",
]
_theirs = passing_through(__name__)


def __getattr__(name: str) -> object:
    return for_numpy(_theirs(name))
