"""Relax a cluster of 13 Lennard-Jones atoms and find how it vibrates.

The gradient and Hessian of the energy drive a trust-region Newton method. At the minimum, an
icosahedron, the eigenvalues of the Hessian are the squared frequencies: six are zero (translation
and rotation), and symmetry makes the others repeat. Units are those of the potential.
"""

import argparse

import numpy as np
from scipy import optimize

import dualad


def energy(x):
    atoms = x.reshape(-1, 3)
    i, j = np.triu_indices(len(atoms), 1)
    inverse6 = np.sum((atoms[i] - atoms[j]) ** 2, axis=1) ** -3
    return 4 * np.sum(inverse6**2 - inverse6)


def rough_icosahedron():
    corners = [(0, a, 1.6 * b) for a in (-1, 1) for b in (-1, 1)]
    shell = [np.roll(corner, shift) for corner in corners for shift in range(3)]
    atoms = 0.6 * np.array([(0, 0, 0), *shell])
    return atoms + np.random.default_rng(0).normal(0, 0.03, atoms.shape)


def plot(frequencies, counts, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.stem(frequencies, counts, basefmt=" ")
    axes.set(xlabel="angular frequency", ylabel="modes", xlim=(0, None), ylim=(0, None))
    axes.set_title("Vibrations of the 13-atom Lennard-Jones icosahedron")
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", metavar="FILE", help="draw the spectrum")
    args = parser.parse_args()

    result = optimize.minimize(
        dualad.value_and_grad(energy),
        rough_icosahedron().ravel(),
        jac=True,
        hess=dualad.hessian(energy),
        method="trust-ncg",
        options={"gtol": 1e-7},
    )
    print(f"energy {result.fun:.6f} after {result.nit} steps")
    squares = np.linalg.eigvalsh(dualad.hessian(energy)(result.x))
    rigid = abs(squares) < 1e-4
    print(f"{rigid.sum()} rigid motions; frequencies and their multiplicities:")
    frequencies, counts = np.unique(np.sqrt(squares[~rigid]).round(3), return_counts=True)
    for frequency, count in zip(frequencies, counts):
        print(f"{frequency:8.3f}  x{count}")
    if args.plot:
        plot(frequencies, counts, args.plot)


if __name__ == "__main__":
    main()
