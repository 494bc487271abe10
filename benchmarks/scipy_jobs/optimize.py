"""Gradients through SciPy's optimizers and root finders."""

import numpy as np


def refit(s, scale=1):
    """How the areas of two fitted peaks respond to each reading of a spectrum."""
    t = np.linspace(0, 10, 5_000 * scale)

    def spectrum(p):
        heights, centres, widths = p[2:4], p[4:6], p[6:8]
        total = p[0] * np.exp(-p[1] * t)
        for height, centre, width in zip(heights, centres, widths):
            total = total + height * np.exp(-(((t - centre) / width) ** 2))
        return total

    def f(readings):
        start = [1.0, 0.1, 1.0, 0.5, 3.4, 6.0, 1.0, 1.5]
        fit = s.optimize.least_squares(
            lambda p: spectrum(p) - readings, start, xtol=1e-12, ftol=1e-12
        )
        return fit.x[2:4] @ fit.x[6:8]

    noise = np.random.default_rng(0).normal(0, 0.05, t.size)
    return f, spectrum([2.0, 0.3, 1.5, 1.0, 3.0, 6.5, 0.6, 0.9]) + noise


def obstacle(s, scale=1):
    """A springy chain that rests on a row of posts, in the height of the floor under each link."""
    n = 2_000 * scale

    def energy(u):
        stretch = np.diff(u)
        pull = np.concatenate([[0.0], stretch]) - np.concatenate([stretch, [0.0]])
        return np.sum(np.cosh(u)) + 5 * np.sum(stretch**2), np.sinh(u) + 10 * pull

    def f(floor):
        bounds = s.optimize.Bounds(floor, np.inf)
        options = {"ftol": 1e-15, "gtol": 1e-9}
        rest = s.optimize.minimize(energy, np.ones(n), jac=True, bounds=bounds, options=options)
        return np.mean(rest.x**2)

    posts = np.arange(n) % 5 == 0
    return f, np.where(posts, 1.0, -1.0) + np.random.default_rng(0).uniform(-0.1, 0.1, n)


def steady_state(s, scale=1):
    """A reaction with diffusion on a square grid, in the rate of the reaction in each cell."""
    n = round(60 * scale**0.5)

    def f(rates):
        def balance(u):
            around = sum(np.roll(u, step, axis) for step in (1, -1) for axis in (0, 1))
            return around - 4 * u + 0.1 - rates * u**3 / 10

        found = s.optimize.root(balance, np.ones((n, n)), method="krylov", options={"fatol": 1e-10})
        return np.mean(found.x**2)

    return f, np.random.default_rng(0).uniform(0.5, 2, (n, n))


JOBS = {"refit": refit, "obstacle": obstacle, "steady_state": steady_state}
