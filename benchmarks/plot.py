"""Draw docs/cost.png from what `run.py repeated batches odes gradients inputs` has saved.

A table that has not been measured is left out of the picture.
"""

import argparse
import json
import math
from pathlib import Path

from gradient_workloads import GRADIENT_WORKLOADS
from libraries import TITLES
from matplotlib.figure import Figure
from measure import COMPILED_WORKLOADS
from run import INPUTS, RESULTS

COST = "time of derivative / time of function"


def curves(saved, keys):
    """For each library its costs and its style. NaN, which is not drawn, stands for no time."""
    titles = TITLES | {"jax": "JAX, compiled"}
    for i, ((library, title), marker) in enumerate(zip(titles.items(), "oDs^x")):
        records = (saved.get(key, {}).get(library, {}) for key in keys)
        costs = [r["time"] / r["plain"] if "time" in r else math.nan for r in records]
        if not all(map(math.isnan, costs)):
            yield costs, {"label": title, "marker": marker, "color": f"C{i}", "zorder": 9 - i}


def by_job(axes, saved, keys):
    for costs, style in curves(saved, keys):
        axes.semilogx(costs, range(len(keys)), linestyle="", **style)
    names = [key.split()[0] for key in keys]
    axes.set(xlabel=COST, yticks=range(len(keys)), yticklabels=names, ylim=(len(keys) - 0.5, -0.5))


def by_inputs(axes, saved, keys):
    for costs, style in curves(saved, keys):
        axes.loglog(INPUTS, costs, **style)
    axes.set(xlabel="inputs", ylabel=COST)


# For each title, the function that draws the panel and the keys of its measurements.
PANELS = {
    "Repeated jobs, batches and ODEs": (by_job, [f"{w.name} usual" for w in COMPILED_WORKLOADS]),
    "Many inputs that mix": (by_job, [f"{w.name} usual" for w in GRADIENT_WORKLOADS]),
    "Gradient of Rosenbrock's function": (by_inputs, [f"rosenbrock {n}" for n in INPUTS]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", metavar="FILE", help="the picture to write")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="FILE")
    options = parser.parse_args()
    saved = json.loads(options.results.read_text()) if options.results.exists() else {}
    panels = {title: panel for title, panel in PANELS.items() if saved.keys() & panel[1]}
    if not panels:
        parser.error("first run: python benchmarks/run.py repeated batches odes gradients inputs")

    figure, legend = Figure(figsize=(1.5 + 4 * len(panels), 4.8), layout="constrained"), {}
    for i, (title, (draw, keys)) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), i, title=title)
        draw(axes, saved, keys)
        axes.grid(alpha=0.3)
        legend |= {line.get_label(): line for line in axes.lines}
    figure.legend(handles=[*legend.values()], loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(options.file, dpi=110)


if __name__ == "__main__":
    main()
