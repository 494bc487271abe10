"""The gamma function on jets."""

import numpy as np

from dualad._rules.special import gamma
from dualad._rules.special.define import sc
from dualad._rules.special.jets import Jet, through
from dualad._rules.special.polygamma import polygamma


def sinpi(x: Jet) -> Jet:
    return through(x, gamma.sinpi)


def cospi(x: Jet) -> Jet:
    return through(x, lambda k, x: gamma.sinpi(k + 1, x) / np.pi)


def log_gamma(x: Jet) -> Jet:
    logarithm = sc.loggamma if np.iscomplexobj(x.value) else sc.gammaln
    return through(x, lambda k, x: polygamma(k - 1, x) if k else logarithm(x))
