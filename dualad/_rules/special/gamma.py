"""The gamma and beta functions, and their quotients, with the parts that jets need."""

import numpy as np

from dualad._dual import value_of
from dualad._rules.kinds import no_derivative
from dualad._rules.special.define import cases, rule, sc, size, tower, zero
from dualad._rules.special.jets import Jet, through
from dualad._rules.special.polygamma import polygamma, rise
from dualad._tangents.numeric import Array


@tower
def _sinpi(k: int, x: Array) -> Array:
    """sin(pi x), with exact zeros."""
    whole = np.rint(x.real)
    r = x - whole
    if k % 2:
        r = 0.5 - np.where(r.real < 0, -r, r)
    return (1 - 2 * (whole % 2)) * (-1) ** (k // 2) * np.pi**k * np.sin(np.pi * r)


def sinpi(x: Jet) -> Jet:
    return through(x, _sinpi)


def cospi(x: Jet) -> Jet:
    return through(x, lambda k, x: _sinpi(k + 1, x) / np.pi)


def log_gamma(x: Jet) -> Jet:
    logarithm = sc.loggamma if np.iscomplexobj(x.value) else sc.gammaln
    return through(x, lambda k, x: polygamma(k - 1, x) if k else logarithm(x))


def _near_pole(x: Array, reach: float = 0.1) -> Array:
    x = value_of(x)
    return abs(x - np.minimum(np.rint(x.real), 0)) < reach


def is_pole(x: Array) -> Array:
    return (x <= 0) & (x == np.rint(x))


def _rgamma_slope(x: Array) -> Array:
    """Beside a zero, 1 / gamma(x) is taken as gamma(1 - x) sin(pi x) / pi."""
    return cases(
        (x,),
        _near_pole(x, 0.5),  # the other formula has poles, which cost high orders their digits
        lambda x: sc.gamma(1 - x) * ((_sinpi(1, x) - _sinpi(0, x) * sc.psi(1 - x)) / np.pi),
        value_of(x) == np.inf,
        zero,
        lambda x: -sc.rgamma(x) * sc.psi(x),
    )


def _beta_slope(a: Array, b: Array, out: Array) -> Array:
    def beside_zero(a: Array, b: Array, out: Array) -> Array:
        return out * sc.psi(a) + sc.gamma(a) * sc.gamma(b) * _rgamma_slope(a + b)

    vanishing = _near_pole(a + b) & ~_near_pole(a) & ~_near_pole(b) & (size(a) + size(b) < 170)
    return cases((a, b, out), vanishing, beside_zero, lambda a, b, out: -out * rise(0, a, b))


def _poch_slope(z: Array, m: Array, out: Array) -> Array:
    return cases(
        (z, m, out),
        _near_pole(z) & ~_near_pole(z + m) & (is_pole(value_of(z)) | (size(z) + size(m) < 170)),
        lambda z, m, out: out * sc.psi(z + m) + sc.gamma(z + m) * _rgamma_slope(z),
        lambda z, m, out: out * rise(0, z, m),
    )


def _binom_slope(n: Array, k: Array, rest: Array, out: Array, dn: int, dk: int) -> Array:
    """Along (dn, dk), where rest = n - k. The function is symmetric in k and rest."""

    def reflected(n: Array, k: Array, dk: int) -> Array:
        """Its zeros are those of the sine in -sin(pi k) beta(n + 1, -k) / pi."""
        beta = sc.beta(n + 1, -k)
        change = dn * _beta_slope(n + 1, -k, beta) - dk * _beta_slope(-k, n + 1, beta)
        return -(dk * _sinpi(1, k) * beta + _sinpi(0, k) * change) / np.pi

    def usual(n: Array, k: Array, rest: Array, out: Array) -> Array:
        return out * (rise(0, rest + 1, k) if dn else rise(0, k + 1, rest - k))

    return cases(
        (n, k, rest, out),
        _near_pole(rest + 1),
        lambda n, k, rest, out: reflected(n, rest, dn - dk),
        _near_pole(k + 1),
        lambda n, k, rest, out: reflected(n, k, dk),
        usual,
    )


rule("gamma", lambda x, out: out * sc.psi(x))
rule("gammaln loggamma", lambda x, out: sc.psi(x))
rule("rgamma", lambda x, out: _rgamma_slope(x))
rule("psi", lambda x, out: polygamma(1, x))
no_derivative(sc.gammasgn)
rule("beta", _beta_slope, lambda a, b, out: _beta_slope(b, a, out))
rule("betaln", lambda a, b, out: -rise(0, a, b), lambda a, b, out: -rise(0, b, a))
rule("poch", _poch_slope, lambda z, m, out: out * sc.psi(z + m))
rule(
    "binom",
    lambda n, k, out: _binom_slope(n, k, n - k, out, 1, 0),
    lambda n, k, out: _binom_slope(n, k, n - k, out, 0, 1),
)
