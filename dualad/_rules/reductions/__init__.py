"""Reductions, scans, statistics and the methods of ufuncs."""
