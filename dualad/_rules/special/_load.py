"""Importing this module registers every table."""

from dualad._rules.special import (  # noqa: F401
    airy,
    bessel,
    distributions,
    elementary,
    elliptic,
    error,
    gamma,
    hypergeometric,
    integrals,
    noncentral,
    polynomials,
    statistics,
    waves,
    zeta,
)
from dualad._rules.special.define import refuse

refuse("it is deprecated. Use scipy.special.sph_harm_y on values, or lpmv.", "sph_harm")
