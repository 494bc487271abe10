"""The zeta functions of Hurwitz and Riemann (DLMF 25)."""

import math

import numpy as np

from dualad._rules.special import jets
from dualad._rules.special.define import sc
from dualad._rules.special.gamma import log_gamma, sinpi
from dualad._rules.special.jets import Jet, choose, exp, log
from dualad._rules.special.partials import JOINT, gradient_of, jointly
from dualad._rules.special.polygamma import BERNOULLI

_STEEP = 40  # at a power beyond this, the terms of the sum itself soon become negligible


def _zeta_function(s: Jet, q: Jet) -> Jet:
    """Euler and Maclaurin's sum, after enough terms for it to be exact."""

    def summed(count: int, s: Jet, q: Jet) -> Jet:
        total = sum((exp(-s * log(q + k)) for k in range(1, count)), exp(-s * log(q)))
        w = 1 / (q + count)
        tail, term = (q + count) / (s - 1) + 0.5, s * w
        for j, b in enumerate(BERNOULLI, 1):
            tail = tail + term * (b / math.factorial(2 * j))
            term = term * (s + (2 * j - 1)) * (s + 2 * j) * w * w
        return total + tail * exp(s * log(w))

    def finite(s: Jet, q: Jet) -> Jet:
        size = np.minimum(abs(s.value.real), _STEEP) + abs(s.value.imag)
        return jets.grouped((s, q), 8 * np.ceil(np.maximum(size + 8 - q.value, 1) / 8), summed)

    level = (s.value.real > 1e15) & (q.value >= 1)
    return choose((s, q), level, jets.flat, np.isfinite(s.value + q.value), finite, jets.nan)


def _riemann_zeta_function(s: Jet) -> Jet:
    def right(s: Jet) -> Jet:
        return _zeta_function(s, s.constant(np.float64(1)))

    def reflected(s: Jet) -> Jet:
        size = exp(s * np.log(2 * np.pi) + log_gamma(1 - s)) / np.pi
        return sinpi(s / 2) * size * right(1 - s)

    return choose((s,), (s.value.real < -0.5) & (abs(s.value.imag) < 200), reflected, right)


jointly("_zeta", gradient_of(_zeta_function), JOINT, lambda s, q, out: -s * sc._zeta(s + 1, q))
jointly("zetac _riemann_zeta", gradient_of(_riemann_zeta_function), JOINT)
