"""Gradients through `scipy.signal`, at a million samples."""

import numpy as np


def arma_residuals(s, scale=1):
    """The squared residuals of an ARMA model, in its coefficients and every sample."""
    samples = np.random.default_rng(0).normal(size=scale * 10**6)

    def f(x):
        return np.sum(s.signal.lfilter(x[:3], x[3:6], x[6:]) ** 2)

    return f, np.concatenate([[1.0, -0.6, 0.1], [1.0, 0.4, 0.2], samples])


JOBS = {"arma_residuals": arma_residuals}
