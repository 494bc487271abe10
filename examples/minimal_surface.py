"""Find a soap film with 250,000 unknowns by Newton's method and a sparse Jacobian.

The height u of a film that spans a wire over the edge of the unit square solves

    (1 + uy**2) uxx - 2 ux uy uxy + (1 + ux**2) uyy = 0.

The residual is written with slices and a write into a copy. dualad finds its Jacobian, nine
entries a row, in one evaluation and without being told the pattern. A solution on a coarse grid
is the starting guess for the next, so the finest needs few steps.
"""

import argparse
import time

import numpy as np
from scipy.ndimage import zoom
from scipy.sparse.linalg import splu

import dualad


def wire(n):
    """An n + 2 by n + 2 grid with the wire's height on its edge, and a first guess inside."""
    x, y = np.meshgrid(*2 * [np.linspace(0, 1, n + 2)], indexing="ij")
    return 0.25 * (np.sin(np.pi * x) * (2 * y - 1) ** 2 - np.sin(np.pi * y) * (2 * x - 1) ** 2)


def film(inside, frame):
    u = np.zeros_like(inside, shape=frame.shape) + frame
    u[1:-1, 1:-1] = inside
    return u


def residual(inside, frame):
    u, h = film(inside, frame), 1 / (len(frame) - 1)
    ux = (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * h)
    uy = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * h)
    uxx = u[2:, 1:-1] - 2 * inside + u[:-2, 1:-1]
    uyy = u[1:-1, 2:] - 2 * inside + u[1:-1, :-2]
    uxy = (u[2:, 2:] - u[2:, :-2] - u[:-2, 2:] + u[:-2, :-2]) / 4
    return (1 + uy**2) * uxx - 2 * ux * uy * uxy + (1 + ux**2) * uyy


def newton(inside, frame):
    linearize = dualad.value_and_jacobian(residual, sparse=True)
    for _ in range(20):
        start = time.perf_counter()
        r, jacobian = linearize(inside, frame)
        print(
            f"{inside.size:7} unknowns, residual {abs(r).max():.1e}, "
            f"{jacobian.nnz:7} non-zeros in {time.perf_counter() - start:.3f} s"
        )
        if abs(r).max() < 1e-10:
            return inside
        factors = splu(jacobian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.01)
        inside = inside - factors.solve(r.ravel()).reshape(inside.shape)
    raise SystemExit("Newton's method did not converge")


def plot(u, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.add_subplot(projection="3d")
    x, y = np.meshgrid(*2 * [np.linspace(0, 1, len(u))], indexing="ij")
    axes.plot_surface(x, y, u, cmap="viridis", rcount=80, ccount=80)
    axes.set(xlabel="x", ylabel="y", zlabel="u", title="A soap film on a bent wire")
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=500, help="unknowns along each side")
    parser.add_argument("--plot", metavar="FILE", help="draw the film")
    args = parser.parse_args()

    u = wire(max(args.side // 4, 2))
    for n in len(u) - 2, args.side:
        guess = zoom(u, (n + 2) / len(u), mode="nearest")[1:-1, 1:-1]
        u = film(newton(guess, wire(n)), wire(n))
    ux, uy = np.gradient(u, 1 / (len(u) - 1))
    area = np.trapezoid(np.trapezoid(np.sqrt(1 + ux**2 + uy**2))) / (len(u) - 1) ** 2
    print(f"area of the film {area:.4f}")
    if args.plot:
        plot(u, args.plot)


if __name__ == "__main__":
    main()
