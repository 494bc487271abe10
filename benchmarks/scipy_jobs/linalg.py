"""Gradients through `scipy.linalg`."""

import numpy as np


def regulator(s, scale=1):
    """The cost of the best linear control of 60 states, in each entry of the dynamics."""
    n = round(60 * scale**0.5)
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(n, n // 4))

    def cost(dynamics):
        step = s.linalg.expm(dynamics / 10)
        return np.trace(s.linalg.solve_discrete_are(step, inputs, np.eye(n), np.eye(n // 4)))

    return cost, rng.normal(size=(n, n)) / n**0.5


JOBS = {"regulator": regulator}
