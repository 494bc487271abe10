"""The everyday ufuncs of scipy.special."""

import numpy as np

from dualad._rules.special.polygamma import polygamma, rise
from dualad._rules.special.table import ORDER, PARAMETER, rule, sc

C, R = 2 / np.sqrt(np.pi), np.sqrt(2 * np.pi)
rule("erf", lambda x, out: C * np.exp(-x * x))
rule("erfc", lambda x, out: -C * np.exp(-x * x))
rule("erfcx", lambda x, out: 2 * x * out - C)
rule("erfinv", lambda x, out: np.exp(out * out) / C)
rule("erfcinv", lambda x, out: -np.exp(out * out) / C)
rule("ndtr", lambda x, out: np.exp(-x * x / 2) / R)
rule("log_ndtr", lambda x, out: 2 / R / sc.erfcx(-x / np.sqrt(2)))
rule("ndtri", lambda x, out: R * np.exp(out * out / 2))
rule("expit", lambda x, out: out * sc.expit(-x))
rule("log_expit", lambda x, out: sc.expit(-x))
rule("logit", lambda x, out: 1 / (x * (1 - x)))
rule("gamma", lambda x, out: out * sc.psi(x))
rule("gammaln loggamma", lambda x, out: sc.psi(x))
rule("psi", lambda x, out: polygamma(1, x))
rule("_zeta", PARAMETER, lambda s, q, out: -s * sc._zeta(s + 1, q))
rule("_lambertw", lambda z, k, tol, out: np.exp(-out) / (1 + out), None, None)
rule("betaln", lambda a, b, out: -rise(0, a, b), lambda a, b, out: -rise(0, b, a))
rule("xlogy", lambda x, y, out: np.log(y), lambda x, y, out: x / y)
rule("xlog1py", lambda x, y, out: np.log1p(y), lambda x, y, out: x / (1 + y))
rule("i0", lambda x, out: sc.i1(x))
rule("i1", lambda x, out: (sc.i0(x) + sc.iv(2, x)) / 2)
rule("j0", lambda x, out: -sc.j1(x))
rule("j1", lambda x, out: (sc.j0(x) - sc.jv(2, x)) / 2)
rule("iv", ORDER, lambda v, x, out: (sc.iv(v - 1, x) + sc.iv(v + 1, x)) / 2)
rule("jv", ORDER, lambda v, x, out: (sc.jv(v - 1, x) - sc.jv(v + 1, x)) / 2)
