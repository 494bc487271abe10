"""A likelihood that is made of incomplete gamma functions."""

import numpy as np


def censored_gamma(s, scale=1):
    """A gamma regression on right-censored times, in its shape and its coefficients."""
    rng = np.random.default_rng(0)
    count = 100_000 * scale
    features = rng.normal(size=(count, 4)) / 3
    events = rng.gamma(2.3, np.exp(features.sum(1)))
    limits = rng.exponential(2.0, count)
    times, seen = np.minimum(events, limits), events < limits

    def f(p):
        shape, log_scale = p[0], features @ p[1:]
        z = times * np.exp(-log_scale)
        density = (shape - 1) * np.log(z) - z - log_scale - s.special.gammaln(shape)
        return np.sum(density[seen]) + np.sum(np.log(s.special.gammaincc(shape, z[~seen])))

    return f, np.array([2.0, 0.9, 1.1, 1.0, 0.8])


JOBS = {"censored_gamma": censored_gamma}
