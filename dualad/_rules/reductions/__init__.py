"""Reductions, scans, statistics and the methods of ufuncs."""

from dualad._rules.reductions import (
    extremes,
    histograms,
    methods,
    moments,
    products,
    quantiles,
    scans,
)
