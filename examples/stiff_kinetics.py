"""How each rate constant of Robertson's stiff reaction system sways each concentration.

    A -> B (k1, slow)        B + B -> B + C (k2, very fast)        B + C -> A + C (k3, fast)

The constants span nine orders of magnitude and the time twelve. The problem is from H. H.
Robertson, "The solution of a set of reaction rate equations" (1966).
"""

import argparse

import numpy as np

import dualad
from dualad.scipy.integrate import solve_ivp

RATES = np.array([0.04, 3e7, 1e4])
TIMES = np.logspace(-5, 7, 121)


def reactions(t, y, k):
    first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [third - first, first - second - third, second]


def log_concentrations(log_rates):
    options = {"args": (np.exp(log_rates),), "rtol": 1e-7, "atol": [1e-12, 1e-16, 1e-18]}
    return np.log(solve_ivp(reactions, (0, TIMES[-1]), [1, 0, 0], "BDF", TIMES, **options).y)


def plot(logs, sensitivities, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="constrained")
    top, bottom = figure.subplots(2, 3, sharex=True, sharey="row")
    for name, log, slopes, above, below in zip("ABC", logs, sensitivities, top, bottom):
        above.loglog(TIMES, np.exp(log), color="black")
        above.set(title=name)
        below.axhline(0, color="lightgray", linewidth=1)
        below.semilogx(TIMES, slopes, label=["$k_1$", "$k_2$", "$k_3$"])
        below.set(xlabel="time (s)")
    top[0].set(ylabel="concentration")
    bottom[0].set(ylabel=r"$\partial \log c \,/\, \partial \log k$")
    bottom[0].legend(frameon=False)
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", metavar="FILE", help="draw concentrations and sensitivities")
    args = parser.parse_args()

    logs, sensitivities = dualad.value_and_jacobian(log_concentrations)(np.log(RATES))
    print("Per cent change of a concentration for one per cent of a rate constant")
    print(f"{'time':>6} species {'concentration':>14} {'k1':>8} {'k2':>8} {'k3':>8}")
    for i in range(30, len(TIMES), 30):
        for name, log, slopes in zip("ABC", logs[:, i], sensitivities[:, i]):
            row = " ".join(f"{slope:8.4f}" for slope in slopes)
            print(f"{TIMES[i]:6.0e} {name:>7} {np.exp(log):14.5e} {row}")
    if args.plot:
        plot(logs, sensitivities, args.plot)


if __name__ == "__main__":
    main()
