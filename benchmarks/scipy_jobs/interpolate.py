"""Gradients through `scipy.interpolate`."""

import numpy as np


def spline_fit(s, scale=1):
    """A cubic spline through 1,000 varying heights, against a million scattered measurements."""
    rng = np.random.default_rng(0)
    knots, sites = np.linspace(0, 10, 1000), rng.uniform(0, 10, 1_000_000 * scale)
    measured = np.sin(sites) + rng.normal(0, 0.1, sites.size)

    def misfit(heights):
        return np.sum((s.interpolate.CubicSpline(knots, heights)(sites) - measured) ** 2)

    return misfit, np.cos(knots)


JOBS = {"spline_fit": spline_fit}
