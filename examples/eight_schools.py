"""Sample the effects of coaching in eight schools by Hamiltonian Monte Carlo.

    measured effect ~ Normal(effect, standard error)        mu ~ Normal(0, 5)
    effect = mu + tau * Normal(0, 1)                        tau ~ half-Cauchy(0, 5)

The data are from D. B. Rubin, "Estimation in parallel randomized experiments" (1981). The log
density is plain NumPy, and a whole leapfrog trajectory with its gradients is one compiled call.
The random draws are made outside it and passed in.
"""

import argparse
import time

import numpy as np

import dualad

MEASURED = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
NAMES = ["mu", "tau", *(f"school {letter}" for letter in "ABCDEFGH")]
SCALES = np.array([3.0, *[1.0] * 9])  # rough widths of the posterior, which set the masses
LEAPS, WARM_UP, CHAINS = 16, 200, 4


def parameters(position):
    """The sampler moves in mu, log tau and the standardized effects, where there is no funnel."""
    mu, tau = position[0], np.exp(position[1])
    return mu, tau, mu + tau * position[2:]


def log_density(position):
    mu, tau, effects = parameters(position)
    prior = -0.5 * (mu / 5) ** 2 - np.log1p((tau / 5) ** 2) - 0.5 * np.sum(position[2:] ** 2)
    return prior + np.log(tau) - 0.5 * np.sum(((MEASURED - effects) / ERRORS) ** 2)


@dualad.jit
def leapfrog(position, momentum, step):
    """The end of a trajectory, and the log of the ratio that decides whether to move there."""
    force = dualad.grad(log_density)
    before = log_density(position) - 0.5 * momentum @ momentum
    for _ in range(LEAPS):
        position = position + step / 2 * SCALES * momentum
        momentum = momentum + step * SCALES * force(position)
        position = position + step / 2 * SCALES * momentum
    return position, log_density(position) - 0.5 * momentum @ momentum - before


def chain(count, rng):
    """Positions, one in each column, and the share of trajectories that were accepted."""
    position, positions, accepted = rng.normal(size=len(SCALES)), [], 0
    for _ in range(count):
        end, log_ratio = leapfrog(position, rng.normal(size=len(SCALES)), rng.uniform(0.05, 0.3))
        if log_ratio > -rng.exponential():
            position, accepted = end, accepted + 1
        positions.append(position)
    return np.transpose(positions), accepted / count


def plot(draws, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    for name, values in zip(NAMES, draws[:2]):
        left.hist(values, np.linspace(-10, 20, 61), density=True, alpha=0.6, label=name)
    left.set(xlabel="points", ylabel="posterior density")
    left.legend(frameon=False)
    low, middle, high = np.quantile(draws[2:], [0.16, 0.5, 0.84], axis=1)
    places = np.arange(len(MEASURED))
    right.errorbar(places - 0.12, MEASURED, ERRORS, fmt="o", color="gray", label="measured")
    right.errorbar(places + 0.12, middle, [middle - low, high - middle], fmt="o", label="posterior")
    right.set(xticks=places, xticklabels="ABCDEFGH", xlabel="school", ylabel="effect, 68% interval")
    right.legend(frameon=False, ncols=2)
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=10_000, help=f"in each of {CHAINS} chains")
    parser.add_argument("--plot", metavar="FILE", help="draw the posterior")
    args = parser.parse_args()
    if args.draws < 1:
        parser.error("it takes at least one draw")

    rng, start = np.random.default_rng(0), time.perf_counter()
    chains, accepted = zip(*(chain(WARM_UP + args.draws, rng) for _ in range(CHAINS)))
    gradients, seconds = CHAINS * (WARM_UP + args.draws) * LEAPS, time.perf_counter() - start
    draws = np.vstack(parameters(np.hstack([positions[:, WARM_UP:] for positions in chains])))
    print("parameter   mean   standard deviation")
    for name, values in zip(NAMES, draws):
        print(f"{name:9} {values.mean():6.2f} {values.std():20.2f}")
    print(f"{np.mean(accepted):.0%} of the trajectories were accepted")
    print(f"{gradients / seconds:,.0f} gradients a second, compiling included")
    if args.plot:
        plot(draws, args.plot)


if __name__ == "__main__":
    main()
