"""Print the tables of docs/performance.md.

    python benchmarks/run.py [NAME ...]    cost beside autograd, PyTorch and JAX, where installed
    python benchmarks/run.py --tenfold     time and peak memory at ten times the size
    python benchmarks/run.py --plot FILE   cost against the number of inputs

Cost is the time of the derivative over the time of the plain NumPy function. Each is the best of
interleaved rounds in one process, and every result is first checked against differences.
"""

import argparse
import time
import tracemalloc

import numpy
from libraries import LIBRARIES, installed
from workloads import WORKLOADS


def timed(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def best_times(jobs, rounds=4, slot=0.1):
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            end = time.perf_counter() + slot
            while time.perf_counter() < end:
                best[name] = min(best[name], timed(job)[0])
    return best


def verify(workload, library, result, *size):
    f, x = workload.build(numpy, *size)
    v = numpy.random.default_rng(1).normal(size=x.size)
    got = numpy.asarray(result @ v)
    if workload.task.endswith("hessian"):
        got, expected = v @ got, (f(x + 1e-4 * v) - 2 * f(x) + f(x - 1e-4 * v)) / 1e-8
    else:
        expected = (f(x + 1e-5 * v) - f(x - 1e-5 * v)) / 2e-5
    if not numpy.max(abs(got - expected)) <= 1e-4 * numpy.max(abs(expected)):
        raise SystemExit(f"{library} is wrong on {workload.name}")


def measure(workload, libraries, *size):
    """The best time of each library and of "numpy", and the time of each one's first call."""
    f, x = workload.build(numpy, *size)
    jobs = {name: LIBRARIES[name](workload, *size) for name in libraries}
    first = {}
    for name, job in jobs.items():
        first[name], result = timed(job)
        verify(workload, name, result, *size)
    return best_times({"numpy": lambda: f(x), **jobs}), first


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells):
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def figure(x):
    return f"{x:.1f}" if x < 20 else f"{x:,.0f}"


def compare(workloads):
    header("Workload", "Plain, ms", *LIBRARIES, "dualad, first call", "jax, first call")
    for workload in workloads:
        best, first = measure(workload, installed(workload))
        costs = [figure(best[name] / best["numpy"]) if name in best else "-" for name in LIBRARIES]
        starts = [f"{first[name]:.3f} s" if name in first else "-" for name in ("dualad", "jax")]
        row(f"`{workload.name}`", f"{1e3 * best['numpy']:.2f}", *costs, *starts)


def peak_memory(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tenfold(workloads):
    header("Workload", "Plain time grows", "dualad's time grows", "Peak, MB", "Peak grows")
    for workload in (w for w in workloads if w.tenfold):
        sizes = (), (workload.tenfold,)
        small, large = (measure(workload, ["dualad"], *size)[0] for size in sizes)
        peaks = [peak_memory(LIBRARIES["dualad"](workload, *size)) for size in sizes]
        times = [f"{large[name] / small[name]:.1f}x" for name in ("numpy", "dualad")]
        row(f"`{workload.name}`", *times, f"{peaks[0] / 1e6:.0f}", f"{peaks[1] / peaks[0]:.1f}x")


def plot(file):
    from matplotlib.figure import Figure

    workload = next(w for w in WORKLOADS if w.name == "rosenbrock")
    sizes = [10, 30, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000]
    libraries = installed(workload)
    times = [measure(workload, libraries, n)[0] for n in sizes]
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for name in libraries:
        label = {"jax": "JAX, compiled", "torch": "PyTorch"}.get(name, name)
        axes.loglog(sizes, [t[name] / t["numpy"] for t in times], "o-", markersize=4, label=label)
    axes.set(xlabel="inputs", ylabel="time of gradient / time of function")
    axes.set_title("Gradient of the Rosenbrock function")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--tenfold", action="store_true")
    parser.add_argument("--plot", metavar="FILE")
    args = parser.parse_args()
    if unknown := set(args.names) - {w.name for w in WORKLOADS}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    numpy.ones(4_000_000)  # freeing one large block settles malloc, as in a long-lived process
    chosen = [w for w in WORKLOADS if w.name in args.names or not args.names]
    if args.plot:
        plot(args.plot)
    else:
        (tenfold if args.tenfold else compare)(chosen)


if __name__ == "__main__":
    main()
