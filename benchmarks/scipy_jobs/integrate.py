"""Gradients through ODE solvers, in hundreds of parameters."""

import numpy as np
import scipy.sparse


def reaction_network(s, scale=1):
    """The misfit of 40 species at ten times, in the rate constants of 200 reactions."""
    rng, species, reactions = np.random.default_rng(0), 40 * scale, 200 * scale
    partners = rng.integers(species, size=(4, reactions))  # two react, and two are made
    signs, each = np.repeat([-1.0, -1.0, 1.0, 1.0], reactions), np.tile(np.arange(reactions), 4)
    yields = scipy.sparse.csr_array((signs, (partners.ravel(), each)), (species, reactions))
    start, seen = rng.uniform(0.2, 1, species), rng.uniform(0.2, 1, (species, 10))
    options = {"t_eval": np.linspace(0.5, 5, 10), "rtol": 1e-8, "atol": 1e-10}

    def rates(t, y, k):
        return yields @ (k * y[partners[0]] * y[partners[1]])

    def f(k):
        return np.sum(
            (s.integrate.solve_ivp(rates, (0, 5), start, args=(k,), **options).y - seen) ** 2
        )

    return f, rng.uniform(0.2, 1, reactions)


def stiff_diffusion(s, scale=1):
    """Growth and diffusion on 200 cells with BDF, in the diffusivity at every wall between two."""
    n = 200 * scale
    x = (np.arange(n) + 0.5) / n
    neighbours = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(n, n))
    options = {"t_eval": [0.25, 0.5, 1], "jac_sparsity": neighbours, "rtol": 1e-6, "atol": 1e-8}

    def rates(t, u, diffusivity):
        flux = np.concatenate([[0.0], diffusivity * np.diff(u) * n**2, [0.0]])
        return np.diff(flux) + 5 * u * (1 - u)

    def f(diffusivity):
        start = np.exp(-50 * x**2)
        u = s.integrate.solve_ivp(rates, (0, 1), start, "BDF", args=(diffusivity,), **options).y
        return np.mean((u - 0.5) ** 2)

    return f, 0.1 + 0.05 * np.sin(9 * x[1:])


JOBS = {"reaction_network": reaction_network, "stiff_diffusion": stiff_diffusion}
