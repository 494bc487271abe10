"""Gradients through sparse solvers, in the conductivity of every element of a square plate."""

import numpy as np

# The stiffness of a bilinear square is made of those of a linear segment.
SEGMENT, SEGMENT_MASS = np.array([[1, -1], [-1, 1]]), np.array([[2, 1], [1, 2]]) / 6
ELEMENT = np.kron(SEGMENT, SEGMENT_MASS) + np.kron(SEGMENT_MASS, SEGMENT)


def plate(s, elements):
    """The assembly with one edge held cold, the number of unknowns, and some conductivities."""
    side = round(elements**0.5)
    grid = np.arange((side + 1) ** 2).reshape(side + 1, side + 1)
    corners = np.lib.stride_tricks.sliding_window_view(grid, (2, 2)).reshape(-1, 4)
    rows, columns = (a.ravel() for a in np.broadcast_arrays(corners[:, :, None], corners[:, None]))

    def stiffness(conductivity):
        entries = np.outer(conductivity, ELEMENT).ravel()
        return s.sparse.csc_array((entries, (rows, columns)))[side + 1 :, side + 1 :]

    return stiffness, side * (side + 1), np.random.default_rng(0).uniform(0.5, 1.5, side**2)


def compliance(s, scale=1):
    stiffness, n, x = plate(s, 20_000 * scale)
    heating = np.full(n, 1 / n)
    return lambda x: heating @ s.sparse.linalg.spsolve(stiffness(x**3), heating), x


def lowest_mode(s, scale=1):
    stiffness, n, x = plate(s, 10_000 * scale)
    return lambda x: s.sparse.linalg.eigsh(stiffness(x), 1, sigma=0, v0=np.ones(n))[0][0], x


def implicit_heat(s, scale=1):
    """Fifty steps of backward Euler on one factorization."""
    stiffness, n, x = plate(s, 10_000 * scale)
    start = np.random.default_rng(1).uniform(size=n)

    def f(x):
        step = s.sparse.linalg.factorized(stiffness(x) / 2 + s.sparse.eye_array(n, format="csc"))
        u = start
        for _ in range(50):
            u = step(u)
        return np.mean(u**2)

    return f, x


def conjugate_gradients(s, scale=1):
    stiffness, n, x = plate(s, 10_000 * scale)

    def f(x):
        a = stiffness(x)
        jacobi = s.sparse.diags_array(1 / a.diagonal())
        return np.mean(s.sparse.linalg.cg(a, np.ones(n) / n, rtol=1e-8, M=jacobi)[0] ** 2)

    return f, x


def log_determinant(s, scale=1):
    stiffness, _, x = plate(s, 10_000 * scale)
    return lambda x: np.sum(np.log(abs(s.sparse.linalg.splu(stiffness(x)).U.diagonal()))), x


def diffusion(s, scale=1):
    stiffness, n, x = plate(s, 10_000 * scale)
    start = np.random.default_rng(1).uniform(size=n)
    return lambda x: np.mean(s.sparse.linalg.expm_multiply(-5 * stiffness(x), start) ** 2), x


JOBS = {
    job.__name__: job
    for job in (
        compliance,
        lowest_mode,
        implicit_heat,
        conjugate_gradients,
        log_determinant,
        diffusion,
    )
}
