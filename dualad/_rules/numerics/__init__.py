"""Differences, interpolation, polynomials and functions that apply other functions."""

from dualad._rules.numerics import applying, polynomials, sampled
