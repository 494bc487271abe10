"""Elementwise functions."""

from dualad._rules import arithmetic, kinks  # noqa: F401
from dualad._rules.ufuncs import elementary, functions, piecewise, powers  # noqa: F401

kinks.watch(piecewise.clip)
