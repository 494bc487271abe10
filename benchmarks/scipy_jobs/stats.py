"""A likelihood at a million samples."""

import numpy as np


def censored_gamma(s, scale=1):
    """A gamma regression in which a third of the times are censored, in its shape too."""
    rng = np.random.default_rng(0)
    dose = rng.normal(size=int(1_000_000 * scale))
    life, follow_up = rng.gamma(2.0, np.exp(0.3 + 0.5 * dose)), rng.uniform(1, 7, dose.size)
    died = life < follow_up
    deaths, survivals = life[died], follow_up[~died]

    def f(x):
        size = np.exp(x[1] + x[2] * dose)
        seen = s.stats.gamma.logpdf(deaths, x[0], scale=size[died])
        return -np.sum(seen) - np.sum(s.stats.gamma.logsf(survivals, x[0], scale=size[~died]))

    return f, np.array([1.8, 0.2, 0.4])


JOBS = {"censored_gamma": censored_gamma}
