"""Reductions, scans, statistics and the methods of ufuncs."""

from dualad._rules.reductions import first  # noqa: F401
