"""Recover a map of the speed of sound from echoes: full waveform inversion, as in ultrasound.

A few sources around a square send a pulse each, and receivers along its sides record the pressure.
The recordings are simulated: they come from this same model, run on a known map, with noise added.
The model is an ordinary time loop that writes into three buffers in turn. dualad gives the gradient
of the misfit in the speed of every cell, so there is no hand-written adjoint wave equation.

Lengths are in cells and times in steps.
"""

import argparse
import time

import numpy as np
from scipy.optimize import minimize

import dualad

WATER = 0.55  # the speed around the specimen, and the first guess within it
MOST_CHANGE = 0.15  # from that speed; the scheme is stable up to 1 / sqrt(2)
SPONGE = 10  # cells on each side, in which outgoing waves die away
NOISE = 0.02  # relative to the root mean square of the recordings
SMOOTHING = 1.0  # the weight of the map's roughness, which keeps noise out of it


def specimen(side):
    """A fast ring around a slow disc, a slow bar and a fast spot."""
    y, x = (np.indices((side, side)) + 0.5) / side

    def inside(distance, radius):
        return 0.5 + 0.5 * np.tanh((radius - distance) / 0.012)

    from_centre = np.hypot(x - 0.38, y - 0.6)
    ring = inside(abs(from_centre - 0.2), 0.04) - inside(from_centre, 0.08)
    bar = inside(abs(x - 0.5), 0.28) * inside(abs(y - 0.2), 0.045)
    spot = inside(np.hypot(x - 0.78, y - 0.68), 0.07)
    return WATER * (1 + 0.07 * (ring - bar + spot))


class Tank:
    """The square, its sources and receivers, and the absorbing layer around them."""

    def __init__(self, side, shots):
        self.steps = 3 * side
        along, edge = np.arange(0, side - 1, 2), side - 1
        rows = np.concatenate([0 * along, along, 0 * along + edge, edge - along])
        columns = np.roll(rows, -along.size)  # once around the square
        self.receivers = SPONGE + rows, SPONGE + columns
        chosen = np.linspace(0, rows.size, shots, endpoint=False, dtype=int) + along.size // 4
        self.sources = [(SPONGE + rows[i], SPONGE + columns[i]) for i in chosen % rows.size]
        phase = np.pi * (np.arange(self.steps) / 26 - 1)
        self.pulse = (1 - 2 * phase**2) * np.exp(-(phase**2))  # Ricker's, of period 26
        depth = np.pad(np.zeros((side, side)), SPONGE - 1, "linear_ramp", end_values=1)
        self.kept = 1 - 0.3 * depth**2  # of a cell's velocity, in each step

    def traces(self, speed, source):
        """The pressure at each step and receiver, by leapfrog steps of u_tt = c**2 laplace(u)."""
        stiffness = np.pad(speed, SPONGE - 1, constant_values=WATER) ** 2
        shape = len(speed) + 2 * SPONGE, len(speed) + 2 * SPONGE
        old, u, new = (np.zeros_like(speed, shape=shape) for _ in range(3))
        traces = np.zeros_like(speed, shape=(self.steps, self.receivers[0].size))
        for step in range(self.steps):
            here = u[1:-1, 1:-1]
            laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * here
            new[1:-1, 1:-1] = here + self.kept * (here - old[1:-1, 1:-1]) + stiffness * laplacian
            new[source] += self.pulse[step]
            traces[step] = new[self.receivers]
            old, u, new = u, new, old
        return traces

    def record(self, speed):
        return np.stack([self.traces(speed, source) for source in self.sources])

    def misfit(self, speed, recorded):
        return np.sum((self.record(speed) - recorded) ** 2)


def cell_units(tank, side):
    """A cell near a source sways the recordings most. Smaller units there even that out."""
    rows, columns = np.indices((side, side)) + SPONGE
    distance = np.min([np.hypot(rows - i, columns - j) for i, j in tank.sources], axis=0)
    return np.tanh(distance / 20)


def roughness(speed):
    return np.sum(np.diff(speed, axis=0) ** 2) + np.sum(np.diff(speed, axis=1) ** 2)


def seconds(f, x):
    """The processor time of the quicker of two calls."""
    marks = [time.process_time()]
    for _ in range(2):
        f(x)
        marks.append(time.process_time())
    return min(np.diff(marks))


def plot(tank, truth, found, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, 2)
    colours = {"cmap": "RdBu_r", "vmin": 0.92, "vmax": 1.08, "origin": "lower"}
    titles = "The true map", "Recovered from simulated recordings"
    for axes, speed, title in zip(panels, (truth, found), titles):
        image = axes.imshow(speed / WATER, **colours)
        axes.plot(*(np.transpose(tank.sources)[::-1] - SPONGE), "k*", markersize=10, clip_on=False)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="speed over that of water (stars are sources)")
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=100, help="cells along a side of the map")
    parser.add_argument("--shots", type=int, default=5, help="sources")
    parser.add_argument("--iterations", type=int, default=15, help="of L-BFGS-B")
    parser.add_argument("--plot", metavar="FILE", help="draw the true map beside the result")
    args = parser.parse_args()

    tank, truth = Tank(args.side, args.shots), specimen(args.side)
    recorded = tank.record(truth)
    recorded += NOISE * recorded.std() * np.random.default_rng(0).normal(size=recorded.shape)
    print(f"{truth.size:,} cells, {args.shots} simulated shots of {tank.steps} steps")

    scale = cell_units(tank, args.side)

    def speed_of(x):
        return WATER + scale * x.reshape(truth.shape)

    def objective(x):
        speed = speed_of(x)
        return tank.misfit(speed, recorded) + SMOOTHING * roughness(speed)

    def report(label, x):
        """Both are relative: to the recordings, and to the specimen's difference from water."""
        speed = speed_of(x)
        misfit = np.sqrt(tank.misfit(speed, recorded) / np.sum(recorded**2))
        error = np.linalg.norm(speed - truth) / np.linalg.norm(WATER - truth)
        print(f"{label}: misfit {misfit:.1%} (the noise is {NOISE:.0%}), map error {error:.1%}")

    start, with_gradient = np.zeros(truth.size), dualad.value_and_grad(objective)
    report("at the start", start)
    fit = minimize(
        with_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-MOST_CHANGE, MOST_CHANGE)] * start.size,
        options={"maxiter": args.iterations},
    )
    report(f"after {fit.nfev} gradients", fit.x)
    plain, both = seconds(objective, fit.x), seconds(with_gradient, fit.x)
    print(f"value and gradient take {both:.2f} s, {both / plain:.1f} times the value alone")
    if args.plot:
        plot(tank, truth, speed_of(fit.x), args.plot)


if __name__ == "__main__":
    main()
