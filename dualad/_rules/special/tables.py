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
    refusals,
)
