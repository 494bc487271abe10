"""Elementwise functions."""

from dualad._rules import arithmetic  # noqa: F401
from dualad._rules.ufuncs import elementary, functions, piecewise, powers  # noqa: F401
