"""Print the cost of a Laplacian beside the trace of a Hessian, and beside folx if it is installed.

    python benchmarks/laplacian.py [NAME ...]

Cost is the time of the Laplacian over that of the plain NumPy function. folx is compiled
beforehand, and gets the better of its dense and sparse settings. All results must agree.
"""

import argparse
import functools
import importlib.util

import numpy
from measure import timed, wait_until_idle

import dualad

MOST_INPUTS = 500  # of one point, for which the Hessian and folx are tried
PATIENCE = 0.3  # seconds spent on repeating each job


def normal(*shape):
    return numpy.random.default_rng(shape).normal(size=shape)


def pairs(np, n):
    i, j = numpy.triu_indices(n, 1)

    def f(x):
        r = np.linalg.norm(x[i] - x[j], axis=1)
        return np.sum(r / (1 + r))

    return f, normal(n, 3)


def determinant(np, n):
    centres = 2 * normal(n, 3)

    def f(x):
        return np.linalg.slogdet(np.exp(-np.sum((x[:, None] - centres) ** 2, axis=2) / 2))[1]

    return f, centres + 0.1 * normal(3, n).T


def network(np, n, width=128):
    first, hidden, last = (
        normal(n, width) / n**0.5,
        normal(width, width) / width**0.5,
        normal(width),
    )
    return lambda x: np.tanh(np.tanh(np.tanh(x @ first) @ hidden) @ hidden.T) @ last, normal(n)


def walkers(np, n):
    return network(np, 6, 32)[0], normal(n, 6)


JOBS = {
    "pairs": (pairs, "{} particles", [30, 100, 300, 1000]),
    "determinant": (determinant, "{} orbitals", [10, 100, 300]),
    "network": (network, "{} inputs", [30, 300]),
    "walkers": (walkers, "{} points", [4000]),
}


def by_folx(build, n):
    """Its compiled variants. It takes many points as JAX does, by vmap."""
    import folx
    import jax

    jax.config.update("jax_enable_x64", True)
    f, x = build(jax.numpy, n)
    x = jax.numpy.asarray(x)

    def compiled(threshold):
        def one(x):
            return folx.forward_laplacian(f, threshold)(x).laplacian

        run = jax.jit(jax.vmap(one) if build is walkers else one)
        return lambda: run(x).block_until_ready()

    if build is walkers:
        return [compiled(0)]
    return [compiled(6), compiled(0)] if x.size <= MOST_INPUTS else []


def repeated(job):
    """The result, and the times of the first call and of the best."""
    wait_until_idle()
    times = []
    while len(times) < 2 or sum(times[1:]) < PATIENCE:
        seconds, result = timed(job)
        times.append(seconds)
    return result, times[0], min(times)


def measure(build, n):
    f, x = build(numpy, n)
    plain = repeated(lambda: f(x))[2]
    expected, _, best = repeated(functools.partial(dualad.laplacian(f), x))

    def cells(*jobs):
        runs = [repeated(job) for job in jobs]
        for result, _, _ in runs:
            numpy.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-9)
        _, first, best = min(runs, key=lambda run: run[2], default=(None, 0, 0))
        return (f"{best / plain:,.1f}", f"{first:.1f} s") if runs else ("-", "-")

    def by_hessian():
        return numpy.trace(dualad.hessian(f)(x).reshape(x.size, x.size))

    hessian = cells(by_hessian)[0] if x.size <= MOST_INPUTS else "-"
    peer = cells(*by_folx(build, n)) if importlib.util.find_spec("folx") else cells()
    return f"{1e3 * plain:.2f}", f"{best / plain:,.1f}", hessian, *peer


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(JOBS))
    names = parser.parse_args().names or list(JOBS)
    if unknown := set(names) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    numpy.ones(4_000_000)  # freeing one large block settles malloc, as in a long-lived process
    row("Job", "Plain, ms", "`laplacian`", "Trace of `hessian`", "folx", "folx, first call")
    row("---", *["--:"] * 5)
    for name in names:
        build, size, sizes = JOBS[name]
        for n in sizes:
            row(f"`{name}`, {size.format(n)}", *measure(build, n))


if __name__ == "__main__":
    main()
