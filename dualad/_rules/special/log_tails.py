"""Logarithms of distribution functions, for arrays or Duals.

They keep their value and their derivatives where the tail itself underflows, or rounds to 1.
"""

from collections.abc import Callable

import numpy as np

from dualad._dual import operand, value_of
from dualad._rules.special import tails
from dualad._rules.special.define import cases, sc, wide
from dualad._rules.special.jets import Jet, choose, log
from dualad._rules.special.partials import Kernel, smooth
from dualad._tangents.numeric import Array

_FAR = 1e-3  # in a tail below this, the derivatives of log(tail) would begin to cancel


def _log_tail(
    tail: Callable[..., Array], other: Callable[..., Array], kernel: Kernel, *args: Array
) -> Array:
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


def _kernels(tail: Callable[..., Jet], name: str) -> list[Kernel]:
    def kernel(finish: tails.Finish) -> Kernel:
        def call(*args: Jet) -> Jet:
            return tail(finish, *args)

        call.__name__ = name
        return call

    return [kernel(tails.log_lower_tail), kernel(tails.mirrored(tails.log_lower_tail))]


_lower_gamma, _upper_gamma = _kernels(tails.gamma_tail, "incomplete gamma function")
_lower_beta, _upper_beta = _kernels(tails.beta_tail, "incomplete beta function")
_lower_f, _upper_f = _kernels(tails.ratio_tail, "F distribution")


def _t_distribution(df: Jet, t: Jet) -> Jet:
    """For a negative t. Far out the tail is a power of t, whose square would overflow."""

    def squared(df: Jet, t: Jet) -> Jet:
        return _upper_f(df.constant(np.float64(1)), df, t * t) - np.log(2)

    def power(df: Jet, t: Jet) -> Jet:
        return squared(df, t.constant(np.float64(1e50))) - df * log(t / -1e50)

    return choose((df, t), t.value > -1e50, squared, power)


def log_gammainc(a: Array, x: Array) -> Array:
    return _log_tail(sc.gammainc, sc.gammaincc, _lower_gamma, a, x)


def log_gammaincc(a: Array, x: Array) -> Array:
    return _log_tail(sc.gammaincc, sc.gammainc, _upper_gamma, a, x)


def log_betainc(a: Array, b: Array, x: Array) -> Array:
    return _log_tail(sc.betainc, sc.betaincc, _lower_beta, a, b, x)


def log_betaincc(a: Array, b: Array, x: Array) -> Array:
    return _log_tail(sc.betaincc, sc.betainc, _upper_beta, a, b, x)


def log_fdtr(m: Array, n: Array, x: Array) -> Array:
    return _log_tail(sc.fdtr, sc.fdtrc, _lower_f, m, n, x)


def log_fdtrc(m: Array, n: Array, x: Array) -> Array:
    return _log_tail(sc.fdtrc, sc.fdtr, _upper_f, m, n, x)


def log_stdtr(df: Array, t: Array) -> Array:
    def finite(df: Array, t: Array) -> Array:
        return _log_tail(sc.stdtr, lambda df, t: sc.stdtr(df, -t), _t_distribution, df, t)

    df, t = wide(operand(df)), wide(operand(t))
    return cases((df, t), value_of(df) == np.inf, lambda df, t: sc.log_ndtr(t + 1 / df), finite)
