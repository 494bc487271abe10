"""Elementwise functions."""

from dualad._rules.ufuncs import elementary, functions, piecewise, powers  # noqa: F401
