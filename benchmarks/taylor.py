"""Time `taylor` beside nested derivatives, and beside JAX's `jet` if it is installed.

    python benchmarks/taylor.py [--orders 4 8 16 32] [--only TEXT]

Each figure is the least time of a few runs, in milliseconds. A way that has taken more than
a second, or ten on its first run, is not tried at higher orders.
"""

import argparse
import functools
import importlib.util
import math

import numpy as np
import scipy.special
from measure import timed, wait_until_idle

import dualad

PATIENCE = 1.0  # seconds
MOST_NESTED = 8
RANDOM = np.random.default_rng(0)
POINTS, MATRIX = RANDOM.uniform(0.5, 1.5, 20_000), RANDOM.normal(size=(100, 100)) / 30


def loop(xp, special, t):
    angle, speed = t, 0.0
    for _ in range(10):
        speed = speed - 0.1 * t * xp.sin(angle)
        angle = angle + 0.1 * speed
    return angle


def arrays(xp, special, t):
    x = t * POINTS
    return xp.sum(xp.exp(xp.sin(x)) * xp.log(1 + x) / (2 + x) ** 1.5)


def network(xp, special, t):
    x = t * MATRIX[:20]
    for _ in range(4):
        x = xp.tanh(x @ MATRIX + t)
    return xp.sum(x * x)


def solve(xp, special, t):
    return xp.sum(xp.linalg.solve(np.eye(100) + t * MATRIX, xp.cos(t * MATRIX[0])))


def gamma(xp, special, t):
    return xp.sum(special.gammaln(2 + t * POINTS[:100]) * special.erf(t * POINTS[:100]))


JOBS = {
    "ten steps of a pendulum": loop,
    "functions of 20,000 entries": arrays,
    "four tanh layers": network,
    "a solve of 100 unknowns": solve,
    "gammaln and erf": gamma,
}


def by_taylor(job, order):
    return dualad.taylor(functools.partial(job, np, scipy.special), order)


def by_nesting(job, order):
    f = functools.partial(job, np, scipy.special)
    for _ in range(order):
        f = dualad.derivative(f)
    return lambda t: [f(t) / math.factorial(order)]


def by_jet(job, order, compiled=False):
    import jax
    import jax.scipy.special
    from jax.experimental.jet import jet

    jax.config.update("jax_enable_x64", True)
    f = functools.partial(job, jax.numpy, jax.scipy.special)

    def last(t):
        return jet(f, (t,), ([1.0] + [0.0] * (order - 1),))[1][-1] / float(math.factorial(order))

    run = jax.jit(last) if compiled else last
    return lambda t: [float(run(t))]


def repeated(f):
    """The last coefficient, and the times of the first run and of the best."""
    wait_until_idle()
    times = []
    while len(times) < 2 or (len(times) < 7 and sum(times) < PATIENCE / 2):
        seconds, coefficients = timed(lambda: f(0.3))
        times.append(seconds)
    return coefficients[-1], times[0], min(times)


def row(way, job, orders, expected):
    cells = []
    for order in orders:
        if way is by_nesting and order > MOST_NESTED:
            break
        try:
            last, first, best = repeated(way(job, order))
        except (KeyError, NotImplementedError):  # jet has no rule for some step
            return ["no rule"] * len(orders)
        agrees = np.isclose(last, expected.setdefault(order, last), 1e-6, 0)
        once = f" (first run {1e3 * first:.0f})" if first > 0.05 + 3 * best else ""
        cells.append(f"{1e3 * best:.2f}{once}" + ("" if agrees else " (differs)"))
        if best > PATIENCE or first > 10 * PATIENCE:
            break
    return cells + ["not run"] * (len(orders) - len(cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--orders", type=int, nargs="+", default=[4, 8, 16, 32])
    parser.add_argument("--only", default="", help="run the jobs with this in their name")
    options = parser.parse_args()
    ways = {"taylor": by_taylor, "nested": by_nesting}
    if importlib.util.find_spec("jax"):
        ways |= {"jet": by_jet, "jet, compiled": functools.partial(by_jet, compiled=True)}
    print("| Job | Way |", *(f"Order {order}, ms |" for order in options.orders))
    print("|---|---|" + "---:|" * len(options.orders))
    for name, job in JOBS.items():
        expected = {}
        for label, way in ways.items() if options.only in name else ():
            cells = row(way, job, options.orders, expected)
            print("|", " | ".join([name, label, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
