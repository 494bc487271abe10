"""Draw docs/cost.png from what `python benchmarks/run.py gradients inputs` has saved."""

import argparse
import json
import math
from pathlib import Path

from gradient_workloads import GRADIENT_WORKLOADS
from libraries import TITLES
from matplotlib.figure import Figure
from run import INPUTS, RESULTS


def costs(saved, keys, library):
    """NaN, which is not drawn, where the library has no time."""
    records = (saved.get(key, {}).get(library, {}) for key in keys)
    return [r["time"] / r["plain"] if "time" in r else math.nan for r in records]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", metavar="FILE", help="the picture to write")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="FILE")
    options = parser.parse_args()
    saved = json.loads(options.results.read_text()) if options.results.exists() else {}
    names = [workload.name for workload in GRADIENT_WORKLOADS]
    jobs, sizes = [f"{name} usual" for name in names], [f"rosenbrock {n}" for n in INPUTS]
    if not (saved.keys() & jobs and saved.keys() & sizes):
        parser.error("first run: python benchmarks/run.py gradients inputs")

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    for (library, title), marker in zip((TITLES | {"jax": "JAX, compiled"}).items(), "os^x"):
        style = {"marker": marker, "zorder": 3 if library == "dualad" else 2}
        left.semilogx(costs(saved, jobs, library), range(len(jobs)), linestyle="", **style)
        right.loglog(INPUTS, costs(saved, sizes, library), label=title, **style)
    label = "time of derivative / time of function"
    left.set(title="Many inputs that mix more than once", xlabel=label)
    left.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    right.set(title="Gradient of the Rosenbrock function", xlabel="inputs", ylabel=label)
    right.legend(frameon=False)
    for axes in (left, right):
        axes.grid(alpha=0.3)
    figure.savefig(options.file, dpi=110)


if __name__ == "__main__":
    main()
