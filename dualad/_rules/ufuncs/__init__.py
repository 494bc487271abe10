"""Elementwise functions."""

from dualad._rules import arithmetic
from dualad._rules.ufuncs import elementary, functions, piecewise, powers
