"""Noncentral distributions."""

from typing import Any

import numpy as np

from dualad._rules.special.densities import gamma_density as _gamma_density
from dualad._rules.special.table import PARAMETER, cases, helper, rule, sc


@helper(
    lambda x, df, nc, out: (_noncentral_density(x, df - 2, nc) - out) / 2,
    PARAMETER,
    lambda x, df, nc, out: (_noncentral_density(x, df + 2, nc) - out) / 2,
)
def _noncentral_density(x: Any, df: Any, nc: Any) -> Any:
    """Of the noncentral chi-squared distribution, continued to any real df."""

    def poisson_mixture(x: Any, df: Any, nc: Any) -> Any:
        weights = (_gamma_density(np.float64(j + 1), nc / 2) for j in range(24))
        return sum(w * _gamma_density(df / 2 + j, x / 2) for j, w in enumerate(weights)) / 2

    def bessel(x: Any, df: Any, nc: Any) -> Any:
        v, a, b = df / 2 - 1, np.sqrt(x), np.sqrt(nc)
        scale = np.exp(v * np.log(a / b) - (a - b) ** 2 / 2)
        return np.where((scale == 0) | (x == np.inf), 0, scale * sc.ive(v, a * b) / 2)

    small = ~(x * nc > 2 * (abs(df) + 4))
    return cases((x, df, nc), small, poisson_mixture, df < 100, bessel, sc._ncx2_pdf)


def _noncentral_drift(x: Any, df: Any, nc: Any) -> Any:
    """How fast a quantile moves with the noncentrality."""
    return _noncentral_density(x, df + 2, nc) / _noncentral_density(x, df, nc)


rule(
    "chndtr",
    lambda x, df, nc, out: _noncentral_density(x, df, nc),
    PARAMETER,
    lambda x, df, nc, out: -_noncentral_density(x, df + 2, nc),
)
rule(
    "chndtrix",
    lambda p, df, nc, x: 1 / _noncentral_density(x, df, nc),
    PARAMETER,
    lambda p, df, nc, x: _noncentral_drift(x, df, nc),
)
rule(
    "chndtrinc",
    lambda x, df, p, nc: 1 / _noncentral_drift(x, df, nc),
    PARAMETER,
    lambda x, df, p, nc: -1 / _noncentral_density(x, df + 2, nc),
)
