"""The root finders of `dualad.scipy.optimize`, with compiled functions."""

import functools

from dualad._jit.capture.calls import lowers
from dualad._jit.scipy.callbacks import with_compiled_callback
from dualad.scipy import optimize

for _name in (
    "bisect",
    "brenth",
    "brentq",
    "fixed_point",
    "fsolve",
    "newton",
    "ridder",
    "root",
    "root_scalar",
    "toms748",
):
    _solver = getattr(optimize, _name)
    lowers(_solver)(functools.partial(with_compiled_callback, _solver))
