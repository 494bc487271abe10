"""Small jobs that an optimizer or a sampler calls again and again, as in `workloads.py`."""

from types import ModuleType

import numpy
from gradient_workloads import fold
from workloads import Built, Workload, rng


def kalman_filter(np: ModuleType, n: int = 100) -> Built:
    """Likelihood of n fixes of a target in the plane, in the logs of six noise variances."""
    fixes = np.asarray(rng().normal(size=(n, 2)).cumsum(axis=0))
    motion, sensor = np.asarray(numpy.eye(4) + 0.1 * numpy.eye(4, k=2)), np.eye(2, 4)

    def f(logs):
        process, noise = np.diag(np.exp(logs[:4])), np.diag(np.exp(logs[4:]))

        def step(state, fix):
            mean, spread, misfit = state
            mean, spread = motion @ mean, motion @ spread @ motion.T + process
            surprise, scatter = fix - sensor @ mean, sensor @ spread @ sensor.T + noise
            inverse = np.linalg.inv(scatter)
            gain = spread @ sensor.T @ inverse
            misfit = misfit + surprise @ inverse @ surprise + np.log(np.linalg.det(scatter))
            return mean + gain @ surprise, spread - gain @ sensor @ spread, misfit

        return fold(np, step, (np.zeros(4), np.eye(4), 0.0), fixes)[2]

    return f, rng().normal(-1, 0.3, 6)


def hidden_markov(np: ModuleType, n: int = 300) -> Built:
    """Likelihood of n readings, in the transitions and the means of four hidden states."""
    readings = np.asarray(rng().normal(size=n))

    def f(x):
        odds = np.exp(x[:16].reshape(4, 4))
        transitions = odds / np.sum(odds, axis=1, keepdims=True)

        def step(state, reading):
            belief, total = state
            joint = (belief @ transitions) * np.exp(-0.5 * (reading - x[16:]) ** 2)
            evidence = np.sum(joint)
            return joint / evidence, total + np.log(evidence)

        return fold(np, step, (np.ones(4) / 4, 0.0), readings)[1]

    return f, rng().normal(size=20)


def gaussian_mixture(np: ModuleType, n: int = 2000) -> Built:
    """Likelihood of n points in space, in the centres, widths and weights of five clusters."""
    points = np.asarray(rng().normal(size=(n, 1, 3)))

    def f(x):
        centres, log_widths, odds = x[:15].reshape(5, 3), x[15:30].reshape(5, 3), np.exp(x[30:])
        scaled = (points - centres) * np.exp(-log_widths)
        densities = np.exp(-np.sum(0.5 * scaled**2 + log_widths, axis=2))
        return np.sum(np.log(densities @ odds / np.sum(odds)))

    return f, rng().normal(0, 0.3, 35)


def yield_curve(np: ModuleType, n: int = 200) -> Built:
    """Prices of n bonds of 30 coupons each, in the four parameters of a Nelson-Siegel curve."""
    r = rng()
    dates = np.asarray(r.uniform(2, 30, (n, 1)) * numpy.arange(1, 31) / 30)
    payments = np.asarray(r.uniform(1, 4, (n, 1)) + 100 * (numpy.arange(30) == 29))

    def f(x):
        level, slope, hump, horizon = x
        decay = np.exp(-dates / horizon)
        yields = level + (slope + hump) * (1 - decay) * horizon / dates - hump * decay
        return np.sum(payments * np.exp(-yields * dates), axis=1)

    return f, numpy.array([0.04, -0.02, 0.01, 2.5])


def travel_choices(np: ModuleType, n: int = 1000) -> Built:
    """Logit likelihood of n choices among four ways to travel, in the weights of eight traits."""
    traits = np.asarray(rng().normal(size=(n, 4, 8)))  # the chosen way is first

    def f(weights):
        utilities = traits @ weights
        return np.sum(utilities[:, 0] - np.log(np.sum(np.exp(utilities), axis=1)))

    return f, rng().normal(0, 0.3, 8)


def denoising(np: ModuleType, n: int = 128) -> Built:
    """Misfit and smoothed total variation of an n by n image, in its pixels."""
    r = rng()
    noisy = np.asarray(r.uniform(size=(n, n)))

    def f(x):
        image = x.reshape(n, n)
        down, across = image[1:, :-1] - image[:-1, :-1], image[:-1, 1:] - image[:-1, :-1]
        return np.sum((image - noisy) ** 2) + 0.2 * np.sum(np.sqrt(down**2 + across**2 + 1e-4))

    return f, r.uniform(size=n * n)


REPEATED_WORKLOADS = [
    Workload("grad", kalman_filter, ("jax",), tenfold=1000),
    Workload("grad", hidden_markov, ("jax",), tenfold=3000),
    Workload("grad", gaussian_mixture, ("jax",), tenfold=20_000),
    Workload("jacobian", yield_curve, ("jax",), tenfold=2000),
    Workload("hessian", travel_choices, ("jax",), tenfold=10_000),
    Workload("grad", denoising, ("jax",), tenfold=405),
]
