"""Print tables of timings, and save the measurements for plot.py.

    python benchmarks/run.py repeated batches odes    some tables
    python benchmarks/run.py                          every table
    python benchmarks/run.py --rows 'sparse.*' entropy --libraries dualad jit
    python benchmarks/run.py --saved                  print again, and measure nothing

    repeated    small jobs that are called again and again, by `jit` beside compiled JAX
    batches     derivatives at many points, by `vmap` beside JAX's
    odes        derivatives through `solve_ivp`, by `jit` beside Diffrax
    scaled      those three at ten times the data, the batch, the steps or the states
    jobs        Jacobians, Hessians and gradients, beside the libraries that are installed
    gradients   the same for jobs in which many inputs mix more than once
    tenfold     the jobs at ten times the size
    wider       the gradients at ten times the inputs
    longer      the gradients' loops at ten times the steps
    scipy       gradients through SciPy, at the usual size and ten times that
    inputs      one gradient, from ten inputs to a million

Cost is the time of the derivative over the time of the plain function. Each is the best of
interleaved rounds, and every result is first checked against differences. A compiler's start is
the time of its first three calls. A new measurement replaces the saved one of the same row and
library, and the others are kept and printed.
"""

import argparse
import fnmatch
import json
import statistics
import sys
from pathlib import Path

from batch_workloads import BATCH_WORKLOADS
from gradient_workloads import GRADIENT_WORKLOADS
from libraries import COMPILERS, LIBRARIES, OURS, TITLES, installed
from measure import BY_NAME, COMPILED_WORKLOADS, Bench
from ode_workloads import ODE_WORKLOADS
from repeated_workloads import REPEATED_WORKLOADS
from scipy_workloads import SCIPY_WORKLOADS
from workloads import WORKLOADS

RESULTS = Path(__file__).parents[1] / "build/benchmarks.json"
INPUTS = [10, 100, 1_000, 10_000, 100_000, 1_000_000]
FAULTS = "wrong", "failed"  # unlike a time-out or a fallback, these set the exit status


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells):
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def figure(x):
    return f"{x:.2f}" if x < 1 else f"{x:.1f}" if x < 20 else f"{x:,.0f}"


def shown(record, key, unit=1.0, suffix=""):
    """A figure of the record in that unit, or a dash if either is missing."""
    return figure(record[key] / unit) + suffix if record.get(key) and unit else "-"


def duration(record, unit):
    return record.get("failure") or shown(record, "time", unit)


def cost(record):
    return duration(record, record.get("plain"))


def starts(records):
    return [shown(records[name], "start", suffix=" s") for name in COMPILERS]


def plain_time(records, unit):
    return shown(next((r for r in records.values() if "plain" in r), {}), "plain", unit)


class Tables:
    def __init__(self, options):
        self.options, self.bench = options, Bench(options.timeout)
        self.saved = json.loads(options.results.read_text()) if options.results.exists() else {}
        self.measured, self.has_failed = set(), False

    def records(self, workload, size="usual", among=LIBRARIES):
        """The record of each library, which is empty where there is none. Each is measured once."""
        key, options = f"{workload.name} {size}", self.options
        able = [name for name in installed(workload) if name in among]
        due = [n for n in able if n in options.libraries and (key, n) not in self.measured]
        if due and not options.saved:
            new = self.bench.row(workload, size, due)
            self.measured |= {(key, name) for name in due}
            self.has_failed |= any(new.get(n, {}).get("failure") in FAULTS for n in OURS)
            self.saved[key] = self.saved.get(key, {}) | new
            options.results.parent.mkdir(parents=True, exist_ok=True)
            options.results.write_text(json.dumps(self.saved, indent=1))
        return {name: self.saved.get(key, {}).get(name, {}) for name in LIBRARIES}

    def compare(self, workloads):
        header("Workload", "Plain, ms", *TITLES.values(), "dualad.jit, start", "JAX, start")
        for workload in workloads:
            records = self.records(workload)
            costs = map(cost, records.values())
            row(f"`{workload.name}`", plain_time(records, 1e-3), *costs, *starts(records))

    def beside_jax(self, workloads, titles):
        """Times, for the libraries that have a title."""
        ours, theirs = (titles[name] for name in COMPILERS)
        times = (f"{title}, µs" for title in ["Plain", *titles.values()])
        header("Workload", *times, f"{ours} / {theirs}", f"{ours}, start", f"{theirs}, start")
        ratios = []
        for workload in workloads:
            records = self.records(workload, among=titles)
            times = (duration(records[name], 1e-6) for name in titles)
            ratio = shown(records["jit"], "time", records["jax"].get("time"))
            row(f"`{workload.name}`", plain_time(records, 1e-6), *times, ratio, *starts(records))
            if all("time" in records[name] for name in COMPILERS):
                ratios.append(records["jit"]["time"] / records["jax"]["time"])
        if ratios:
            mean = figure(statistics.geometric_mean(ratios))
            row("Geometric mean", "", *[""] * len(titles), mean, "", "")

    def scaled(self, workloads):
        grown = "dualad's time grows", "JAX's time grows", "dualad / JAX"
        header("Workload", *grown, "dualad, start", "JAX, start")
        for workload in workloads:
            small, large = (self.records(workload, s, COMPILERS) for s in ("usual", "tenfold"))
            times = (shown(large[n], "time", small[n].get("time"), "x") for n in COMPILERS)
            ratio = duration(large["jit"], large["jax"].get("time"))
            row(f"`{workload.name}`", *times, ratio, *starts(large))

    def growth(self, workloads, size, with_peers):
        names = list(LIBRARIES) if with_peers else OURS
        grown = "Plain time grows", "dualad's time grows", "Peak, MB", "Peak grows"
        header("Workload", *grown, *(f"{TITLES[name]}, cost" for name in names))
        for workload in workloads:
            small = self.records(workload, among=["dualad"])["dualad"]
            is_sparse = workload.task.startswith("sparse")  # asdex is slow to start
            records = self.records(workload, size, OURS if is_sparse else names)
            large = records["dualad"]
            *times, peak = (shown(large, k, small.get(k), "x") for k in ("plain", "time", "peak"))
            costs = (cost(records[name]) for name in names)
            row(f"`{workload.name}`", *times, shown(large, "peak", 1e6), peak, *costs)

    def through_scipy(self, workloads):
        titles = "SciPy, ms", "Cost", "Cost by jit", "Peak, MB", "Peak over SciPy's"
        header("Job", *titles, *(f"Tenfold: {title}" for title in titles))
        for workload in workloads:
            cells = []
            for size in ("usual", "tenfold"):
                r, compiled = (self.records(workload, size)[name] for name in OURS)
                memory = shown(r, "peak", 1e6), shown(r, "peak", r.get("plain_peak"))
                cells += [shown(r, "plain", 1e-3), cost(r), cost(compiled), *memory]
            row(f"`{workload.name}`", *cells)

    def by_inputs(self, workloads):
        header(f"Inputs of `{workloads[0].name}`", "Plain, µs", *TITLES.values())
        for n in INPUTS:
            records = self.records(workloads[0], n)
            row(f"{n:,}", plain_time(records, 1e-6), *map(cost, records.values()))


JIT = {"dualad": "Uncompiled", "jit": "jit", "jax": "JAX"}
# For each table, the method that prints it, its workloads and the method's other arguments.
TABLES = {
    "repeated": (Tables.beside_jax, REPEATED_WORKLOADS, JIT),
    "batches": (Tables.beside_jax, BATCH_WORKLOADS, {"jit": "vmap", "jax": "JAX"}),
    "odes": (Tables.beside_jax, ODE_WORKLOADS, JIT | {"jax": "Diffrax"}),
    "scaled": (Tables.scaled, COMPILED_WORKLOADS),
    "jobs": (Tables.compare, WORKLOADS),
    "gradients": (Tables.compare, GRADIENT_WORKLOADS),
    "tenfold": (Tables.growth, [w for w in WORKLOADS if w.tenfold], "tenfold", False),
    "wider": (Tables.growth, GRADIENT_WORKLOADS, "tenfold", True),
    "longer": (Tables.growth, [w for w in GRADIENT_WORKLOADS if w.longer], "longer", True),
    "scipy": (Tables.through_scipy, SCIPY_WORKLOADS),
    "inputs": (Tables.by_inputs, [BY_NAME["rosenbrock"]]),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("tables", nargs="*", default=list(TABLES), metavar="TABLE")
    add("--rows", nargs="+", default=["*"], metavar="NAME", help="names or patterns")
    add("--libraries", nargs="+", default=list(LIBRARIES), choices=LIBRARIES, help="to measure")
    add("--timeout", type=float, default=60, help="seconds for any one step of a cell")
    add("--results", type=Path, default=RESULTS, metavar="FILE", help="of saved measurements")
    add("--saved", action="store_true", help="measure nothing")
    options = parser.parse_args()
    if unknown := [name for name in options.tables if name not in TABLES]:
        parser.error(f"no such table: {', '.join(unknown)}. There are {', '.join(TABLES)}")
    known = {w.name for name in options.tables for w in TABLES[name][1]}
    if unknown := [pattern for pattern in options.rows if not fnmatch.filter(known, pattern)]:
        parser.error(f"no such row in these tables: {', '.join(unknown)}")
    chosen = {name for pattern in options.rows for name in fnmatch.filter(known, pattern)}
    tables = Tables(options)
    for name in options.tables:
        method, workloads, *args = TABLES[name]
        if workloads := [w for w in workloads if w.name in chosen]:
            print(f"\n<!-- python benchmarks/run.py {name} -->\n")
            method(tables, workloads, *args)
    return tables.has_failed


if __name__ == "__main__":
    sys.exit(main())
