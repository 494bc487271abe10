"""Reductions, scans, statistics and the methods of ufuncs."""

from dualad._rules.reductions import (  # noqa: F401
    extremes,
    histograms,
    methods,
    moments,
    products,
    quantiles,
    scans,
)
