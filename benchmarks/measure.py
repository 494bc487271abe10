"""Verify and time one row of a table.

Each library, and the plain function, has a process of its own that lasts from row to row. So a job
that takes too long can be stopped, and nothing is imported twice. One process works at a time.
"""

import functools
import gc
import itertools
import math
import multiprocessing
import sys
import time
import tracemalloc
import warnings

import numpy
from batch_workloads import BATCH_WORKLOADS
from gradient_workloads import GRADIENT_WORKLOADS
from libraries import COMPILERS, LIBRARIES, plain
from ode_workloads import ODE_WORKLOADS
from repeated_workloads import REPEATED_WORKLOADS
from scipy_workloads import SCIPY_WORKLOADS
from workloads import WORKLOADS, Workload, rosenbrock

import dualad

COMPILED_WORKLOADS = REPEATED_WORKLOADS + BATCH_WORKLOADS + ODE_WORKLOADS
BY_NAME = {w.name: w for w in WORKLOADS + GRADIENT_WORKLOADS + SCIPY_WORKLOADS + COMPILED_WORKLOADS}
ROUNDS, SLOT = 4, 0.08  # the libraries take turns of this many seconds, so all meet the same noise
ENOUGH = 0.5  # seconds of timed calls, after which a slow job sits out the other rounds
TOLERANCE = 1e-4  # relative, between a derivative and a difference
SCIPY_TOLERANCE = 1e-3  # differences through an adaptive solver are no better than this
# No one step suits both a solver's noise and a sharply curved function, so these are tried in turn.
FIRST_STEPS, SECOND_STEPS = (1e-5, 1e-3, 1e-7, 1e-4, 1e-8), (1e-4, 1e-3, 1e-5)
FALLS_BACK = "uncompiled"  # in the table, where `jit` says that it runs the job as it is


def timed(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def wait_until_idle():
    """BLAS's threads spin after their work, and would take a core from the next turn."""
    for _ in range(50):
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.002:
            return


def started(job):
    """The time of the first three calls, which compile, and the result of the next."""
    return sum(timed(job)[0] for _ in range(3)), job()


def traced(job):
    """The most bytes that Python and NumPy hold for the job at once, and its result."""
    tracemalloc.start()
    try:
        result = job()
        return tracemalloc.get_traced_memory()[1], result
    finally:
        tracemalloc.stop()


# What a library's first calls serve to measure.
METERS = {"dualad": ("peak", traced)} | dict.fromkeys(COMPILERS, ("start", started))


class Cell:
    """One library's job in one row. It lives in that library's process."""

    def __init__(self, library, name, size):
        workload = BY_NAME[name]
        self.task, (self.f, self.x) = workload.task, plain(workload, size)
        self.is_batch = workload.is_batch
        self.direction = numpy.random.default_rng(1).normal(size=self.x.shape)
        if library == "plain":
            self.job = functools.partial(self.f, self.x)
        else:
            self.job = LIBRARIES[library](workload, size)

    def first_call(self, meter):
        """What the meter reads, and the derivative along the direction."""
        reading, result = meter(self.job)
        if self.is_batch:
            for _ in range(2 if self.task == "hessian" else 1):
                result = numpy.einsum("n...i,ni->n...", result, self.direction)
            return reading, result
        v = self.direction.ravel()
        along = numpy.asarray((result.ravel() if self.task == "grad" else result) @ v)
        return reading, v @ along if self.task.endswith("hessian") else along

    def difference(self, h):
        """What `first_call` should find, from the plain function alone."""
        f, x, step = self.f, self.x, h * self.direction
        if self.task == "hvp":
            signs = itertools.product((1, -1), repeat=2)
            return sum(a * b * f(x + a * step + b * h * x) for a, b in signs) / (4 * h**2)
        if self.task.endswith("hessian"):
            return (f(x + step) - 2 * f(x) + f(x - step)) / h**2
        return (f(x + step) - f(x - step)) / (2 * h)

    def turn(self):
        """The best time in one slot, and the time that was spent."""
        best, spent = math.inf, 0.0
        while spent < SLOT:
            seconds = timed(self.job)[0]
            best, spent = min(best, seconds), spent + seconds
        wait_until_idle()
        return best, spent

    def peak(self):
        return traced(self.job)[0]


def serve(connection, library):
    """Answer requests, each a function and its arguments, in a library's process."""
    warnings.simplefilter("error", dualad.NonsmoothWarning)
    warnings.simplefilter("error", dualad.JitFallbackWarning)
    if library in COMPILERS:  # so that no row pays for loading the compiler
        started(LIBRARIES[library](Workload("grad", rosenbrock), 3))
    numpy.ones(4_000_000)  # freeing one large block settles malloc, as in a long-lived process
    cell = None
    while True:
        try:
            action, *args = connection.recv()
        except EOFError:  # the run is over
            return
        try:
            if action is Cell:
                cell, answer = Cell(*args), None
            elif action is None:  # the row is done
                cell, answer = None, gc.collect()
            else:
                answer = action(cell, *args)
        except dualad.JitFallbackWarning as warning:
            answer = Failure(FALLS_BACK, str(warning))
        except Exception as error:
            answer = Failure("failed", f"{type(error).__name__}: {error}")
        connection.send(answer)


class Failure(Exception):
    """Its arguments are a word or two for the table, and the reason."""


class Bench:
    def __init__(self, timeout):
        self.timeout, self.workers = timeout, {}

    def ask(self, library, *request):
        if library not in self.workers:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=serve, args=(theirs, library), daemon=True)
            process.start()
            theirs.close()
            self.workers[library] = process, ours
        connection = self.workers[library][1]
        try:
            connection.send(request)
            if not connection.poll(self.timeout):
                self.workers.pop(library)[0].kill()
                raise Failure(f"over {self.timeout:g} s", "it was stopped")
            answer = connection.recv()
        except (EOFError, ConnectionError):
            del self.workers[library]
            raise Failure("failed", "its process died") from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def row(self, workload, size, libraries):
        """For each library a record of seconds and bytes, or else {"failure": why}.

        "time" and "plain" are best times, "start" is the time of a compiler's first three calls,
        and "peak" and "plain_peak" are memory, which is measured for uncompiled dualad alone.
        """
        records = {library: {} for library in libraries}

        def attempt(library, step, *args):
            try:
                if "failure" not in records[library]:
                    records[library] |= step(library, *args)
            except Failure as failure:
                print(f"{workload.name}, {size}, {library}:", *failure.args, file=sys.stderr)
                records[library] = {"failure": failure.args[0]}

        @functools.cache
        def difference(h):
            return self.ask("plain", Cell.difference, h)

        def verified(library):
            self.ask(library, Cell, library, workload.name, size)
            key, meter = METERS.get(library, ("first", timed))
            reading, got = self.ask(library, Cell.first_call, meter)
            steps = FIRST_STEPS if workload.task.endswith(("grad", "jacobian")) else SECOND_STEPS
            errors, is_solved = [], workload.scipy_name or workload.is_ode
            for expected in map(difference, steps):
                errors.append(numpy.max(abs(got - expected)) / numpy.max(abs(expected)))
                if errors[-1] <= (SCIPY_TOLERANCE if is_solved else TOLERANCE):
                    return {key: reading}
            raise Failure("wrong", f"by {min(errors):.1e} of the nearest difference")

        def turn(library):
            best, spent = (records[library].get(*d) for d in (("time", math.inf), ("spent", 0)))
            if spent > ENOUGH:
                return {}
            seconds, more = self.ask(library, Cell.turn)
            return {"time": min(best, seconds), "spent": spent + more}

        records["plain"] = {}
        attempt("plain", lambda _: self.ask("plain", Cell, "plain", workload.name, size) or {})
        for library in libraries:
            attempt(library, verified)
        for _, library in itertools.product(range(ROUNDS), list(records)):
            attempt(library, turn)
        if workload.scipy_name:
            attempt("plain", lambda _: {"peak": self.ask("plain", Cell.peak)})
        for library in list(self.workers.keys() & records.keys()):
            self.ask(library, None)
        base = records.pop("plain")
        if "failure" in base:
            return dict.fromkeys(records, base)
        shared = {"plain": base["time"], "plain_peak": base.get("peak")}
        return {library: record | shared for library, record in records.items()}
