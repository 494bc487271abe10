"""Elementwise functions."""

from dualad._rules.ufuncs import elementary  # noqa: F401
