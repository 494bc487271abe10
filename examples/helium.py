"""Find the ground state of helium by variational Monte Carlo.

The trial function is a Slater determinant, which for two electrons of opposite spin is a product
of two 1s orbitals, times a Jastrow factor that keeps the electrons apart. Walkers sample its
square. The code is written for one walker, with its kinetic energy from `laplacian`, and `vmap`
compiles it for them all. The parameters follow the gradient of the energy, scaled as in stochastic
reconfiguration (Sorella, 1998). Units are atomic. No trial function can have an energy below the
exact one.
"""

import argparse

import numpy as np

import dualad

EXACT = -2.9037  # hartree
STARTS = {
    "Pade-Jastrow": {"damping": 0.5},
    "with screening": {"damping": 0.5, "charge": 2.0, "split": 0.0},
}
TIME_STEP = 0.15  # in imaginary time, of one update of the parameters


def distances(walker):
    """From each electron to the nucleus, and between them. A walker has the shape (2, 3)."""
    first, second = walker
    return [np.linalg.norm(d) for d in (first, second, first - second)]


def log_psi(walker, damping, charge=2.0, split=0.0):
    """`split` favours one electron that is near the nucleus while the other is far from it."""
    r1, r2, r12 = distances(walker)
    jastrow = r12 / (2 * (1 + damping * r12)) + split * np.log1p((r1 - r2) ** 2)
    return -charge * (r1 + r2) + jastrow


def psi(walker, parameters):
    return np.exp(log_psi(walker, **parameters))


def local_energy(walker, parameters):
    """H psi / psi."""
    r1, r2, r12 = distances(walker)
    kinetic = -0.5 * dualad.laplacian(psi)(walker, parameters) / psi(walker, parameters)
    return kinetic - 2 / r1 - 2 / r2 + 1 / r12


def score(walker, parameters):
    """The gradient of log psi in the parameters, as one vector."""
    return dualad.ravel(dualad.grad(lambda p: log_psi(walker, **p))(parameters))[0]


psis, local_energies, scores = (dualad.vmap(f, (0, None)) for f in (psi, local_energy, score))


def metropolis(walkers, parameters, moves, rng):
    now = psis(walkers, parameters)
    for _ in range(moves):
        tried = walkers + 0.35 * rng.normal(size=walkers.shape)
        then = psis(tried, parameters)
        accept = rng.random(len(walkers)) < (then / now) ** 2
        walkers, now = np.where(accept[:, None, None], tried, walkers), np.where(accept, then, now)
    return walkers


def improved(walkers, parameters, energies):
    """The gradient of the energy is twice the covariance of the energies with the scores."""
    flat, unravel = dualad.ravel(parameters)
    covariance = np.cov(energies, scores(walkers, parameters).T)
    return unravel(flat - TIME_STEP * np.linalg.solve(covariance[1:, 1:], covariance[0, 1:]))


def optimize(parameters, count, steps, rng):
    """The best parameters, the energy at each step, and the final energy with its error."""
    walkers, history = metropolis(rng.normal(0, 0.6, (count, 2, 3)), parameters, 50, rng), []
    for _ in range(steps):
        walkers = metropolis(walkers, parameters, 10, rng)
        energies = local_energies(walkers, parameters)
        history.append(energies.mean())
        parameters = improved(walkers, parameters, energies)
    means = np.zeros(count)  # of each walker, which unlike its steps are independent
    for _ in range(steps):
        walkers = metropolis(walkers, parameters, 10, rng)
        means += local_energies(walkers, parameters) / steps
    return parameters, history, means.mean(), means.std(ddof=1) / np.sqrt(count)


def plot(histories, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, history in histories.items():
        axes.plot(history, ".-", label=name)
    axes.axhline(EXACT, color="black", linewidth=1, label="exact")
    axes.set(xlabel="step", ylabel="mean local energy, hartree")
    axes.legend(frameon=False)
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--walkers", type=int, default=5000)
    parser.add_argument("--steps", type=int, default=40, help="to optimize, and again to measure")
    parser.add_argument("--plot", metavar="FILE", help="draw the energy at each step")
    args = parser.parse_args()
    if args.walkers < 100 or args.steps < 1:
        parser.error("it takes at least 100 walkers and one step")

    rng, histories = np.random.default_rng(0), {}
    for name, start in STARTS.items():
        best, histories[name], energy, error = optimize(start, args.walkers, args.steps, rng)
        print(f"{name}: energy {energy:.4f} +- {error:.4f} hartree")
        print("  " + ", ".join(f"{key} {value:.3f}" for key, value in best.items()))
    print(f"exact: {EXACT} hartree")
    if args.plot:
        plot(histories, args.plot)


if __name__ == "__main__":
    main()
