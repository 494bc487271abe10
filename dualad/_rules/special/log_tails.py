"""Logarithms of distribution functions, for arrays or Duals.

They keep their value and their derivatives where the tail itself underflows, or rounds to 1.
"""

import functools

import numpy as np

from dualad._dual import operand, value_of
from dualad._rules.special import tails
from dualad._rules.special.define import Function, cases, sc, wide
from dualad._rules.special.jets import Jet, choose, log
from dualad._rules.special.partials import Kernel, smooth
from dualad._tangents.numeric import Array

_FAR = 1e-3  # in a tail below this, the derivatives of log(tail) would begin to cancel
_LOWER, _UPPER = tails.log_lower_tail, tails.mirrored(tails.log_lower_tail)


def _log_tail(tail: Function, other: Function, kernel: Kernel, *args: Array) -> Array:
    args = tuple(wide(operand(x)) for x in args)
    values = [value_of(x) for x in args]
    size = tail(*values)
    far = size < _FAR
    for x in values:
        far = far & (x != 0) & np.isfinite(x)
    if tail is sc.betaincc:
        far = far & (values[-1] != 1)
    with np.errstate(divide="ignore"):
        return cases(
            args,
            far,
            smooth(kernel),
            size > 1 - _FAR,
            lambda *args: np.log1p(-other(*args)),
            lambda *args: np.log(tail(*args)),
        )


def _logarithm(tail: Function, other: Function, kernel: Kernel, finish: tails.Finish) -> Function:
    finished = functools.wraps(kernel)(functools.partial(kernel, finish=finish))
    return lambda *args: _log_tail(tail, other, finished, *args)


log_gammainc = _logarithm(sc.gammainc, sc.gammaincc, tails.incomplete_gamma_function, _LOWER)
log_gammaincc = _logarithm(sc.gammaincc, sc.gammainc, tails.incomplete_gamma_function, _UPPER)
log_betainc = _logarithm(sc.betainc, sc.betaincc, tails.incomplete_beta_function, _LOWER)
log_betaincc = _logarithm(sc.betaincc, sc.betainc, tails.incomplete_beta_function, _UPPER)
log_fdtr = _logarithm(sc.fdtr, sc.fdtrc, tails.f_distribution, _LOWER)
log_fdtrc = _logarithm(sc.fdtrc, sc.fdtr, tails.f_distribution, _UPPER)


def _t_distribution(df: Jet, t: Jet) -> Jet:
    """For a negative t. Far out the tail is a power of t, whose square would overflow."""

    def squared(df: Jet, t: Jet) -> Jet:
        return tails.f_distribution(df.constant(np.float64(1)), df, t * t, _UPPER) - np.log(2)

    def power(df: Jet, t: Jet) -> Jet:
        return squared(df, t.constant(np.float64(1e50))) - df * log(t / -1e50)

    return choose((df, t), t.value > -1e50, squared, power)


def log_stdtr(df: Array, t: Array) -> Array:
    def finite(df: Array, t: Array) -> Array:
        return _log_tail(sc.stdtr, lambda df, t: sc.stdtr(df, -t), _t_distribution, df, t)

    df, t = wide(operand(df)), wide(operand(t))
    return cases((df, t), value_of(df) == np.inf, lambda df, t: sc.log_ndtr(t + 1 / df), finite)
