"""Is any of SciPy's public functions silently wrong under `adopt(scipy)`? Not run in CI.

    python benchmarks/scipy_sweep.py [MODULE ...] [--only REGEX] [--unadopted] [--verbose]

Each function gets the arguments that its docstring's examples pass, or generic ones if there are
none. Each argument that holds numbers then varies by itself, along one random direction; a callback
varies by a shift of its first argument. The value is compared with the plain call and the
derivative with differences, where those agree at two step sizes. One more case gives the function
constant buffers of dualad.numpy. A function is wrong if any of its cases is, and otherwise has
raised if any case raised or warned.
"""

import argparse
import collections
import contextlib
import copy
import doctest
import functools
import importlib
import inspect
import itertools
import multiprocessing
import re
import tempfile
import warnings
from unittest import mock

import numpy as np
import scipy.sparse
from survey import Timeout, numbers, quietly

import dualad
import dualad.numpy

MODULES = [
    *("cluster.hierarchy", "cluster.vq", "constants", "differentiate", "fft", "fftpack"),
    *("integrate", "interpolate", "linalg", "linalg.interpolative", "ndimage", "optimize"),
    *("optimize.elementwise", "signal", "signal.windows", "sparse", "sparse.csgraph"),
    *("sparse.linalg", "spatial", "spatial.distance", "special", "stats", "stats.contingency"),
    *("stats.mstats", "stats.qmc"),
]
# They draw or change settings, but for the last, which never returns if a node's number is a float.
SKIPPED = re.compile(r"plot|^test$|^(show|[sg]et|save|load|use)_|backend|dendrogram|maximum_flow")
UNSAFE_LINE = re.compile(r"plt\.|matplotlib|\bax\w*[.\[]|fig\.|datasets|open\(|http|workers|Pool")
STEPS = 1e-3, 1e-4
# Differences see how a solver's error moves, as with its starting point. We leave that out.
NOISE = {"scipy.optimize": 3e-3, "scipy.integrate": 3e-3}
LARGEST = 20_000  # entries in one argument


def recorded_calls(module, name):
    """The arguments of the first few calls in the docstring."""
    f, calls = getattr(module, name), []

    @functools.wraps(f)
    def recorder(*args, **kwargs):
        if len(calls) < 3:
            calls.append(copy.deepcopy((args, kwargs)))
        return f(*args, **kwargs)

    scope = {"np": np}
    seeded = mock.patch("numpy.random.default_rng", lambda seed=0, f=np.random.default_rng: f(seed))
    recording = mock.patch.object(module, name, recorder)
    with contextlib.suppress(Timeout, ValueError), quietly(3), seeded, recording:
        for example in doctest.DocTestParser().get_examples(inspect.getdoc(f) or ""):
            if len(calls) < 3 and not UNSAFE_LINE.search(example.source):
                with contextlib.suppress(Exception):
                    exec(example.source, scope)
    return calls


def generic_calls(f):
    if inspect.isfunction(inspect.unwrap(f)):  # compiled code can hang on odd arguments
        parameters = inspect.signature(f).parameters.values()
        count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
        rng = np.random.default_rng(0)
        for shapes in itertools.product([(6,), (4, 4), (), None], repeat=min(count, 3)):
            yield [3 if s is None else rng.uniform(0.2, 0.9, s or None) for s in shapes], {}


def moving(x):
    """The function that gives the argument x moved by t, or None if it holds no numbers."""
    if inspect.isroutine(x) or isinstance(x, np.ufunc):
        return lambda t: lambda first, *args, **kwargs: x(first + t, *args, **kwargs)
    if isinstance(x, list | tuple | np.ndarray | float | int) and not isinstance(x, bool):
        with contextlib.suppress(ValueError, TypeError):
            array = np.asarray(x)
            if array.dtype.kind in "iufc" and 0 < array.size <= LARGEST:
                direction = np.random.default_rng(1).uniform(0.3, 1, array.shape)
                if array.ndim == 2 and np.array_equal(array, array.T):
                    direction = direction + direction.T
                size = np.abs(array, where=np.isfinite(array), out=np.zeros(array.shape)).mean()
                return lambda t: array + t * direction * (size or 1)
    if isinstance(x, tuple | list):
        parts = [None if type(part) is int else moving(part) for part in x]
        if any(parts):
            return lambda t: type(x)(part(t) if part else same for part, same in zip(parts, x))
    return None


def flattened(y):
    if hasattr(y, "toarray"):
        y = y.toarray()
    elif isinstance(y, dict) and "t_events" in y:  # the times before the last are the solver's
        y = y["y"][:, -1]
    elif isinstance(y, dict):  # a solver's counts and estimates are no part of its solution
        y = [y[key] for key in ("x", "y", "fun", "root", "integral", "df") if key in y] or y
    elif isinstance(y, tuple) and y:
        return np.concatenate([flattened(part) for part in y])
    elif callable(y) and not isinstance(y, dualad.Dual):
        y = y(0.6)
    elif hasattr(y, "__dict__") and not isinstance(y, np.ndarray | dualad.Dual):
        return flattened(tuple(x for name, x in vars(y).items() if not name.startswith("_")))
    return np.concatenate(numbers(y) or [[]])


def cases(module, name, args, kwargs):
    """For each argument, its name and the function's numbers as that one moves."""

    def call(changes):
        given = copy.deepcopy({**dict(enumerate(args)), **kwargs}) | changes
        np.random.seed(0)
        positional = [given.pop(i) for i in range(len(args))]
        return flattened(getattr(module, name)(*positional, **given))

    arrays = {}
    for key, x in [*enumerate(args), *kwargs.items()]:
        if (move := moving(x)) and not re.search("tol|^eps|^maxiter", str(key)):
            yield key, lambda t, key=key, move=move: call({key: move(t)})
        if type(x) is np.ndarray:
            arrays[key] = x
    yield "buffers", lambda t: call({key: dualad.numpy.array(x) for key, x in arrays.items()})


def reference(g, noise):
    """The value, and the slope with its tolerance in the entries where differences can tell it."""
    value = g(0.0)
    if not value.size or not np.array_equal(value, g(0.0), equal_nan=True):
        return None
    (wide, _), (slope, bend) = (
        ((up - down) / (2 * h), (up - 2 * value + down) / h)
        for h in STEPS
        for up, down in [(g(h), g(-h))]
    )
    finite = np.isfinite(slope)
    scale = np.abs(slope[finite]).max(initial=0), np.abs(value[finite]).max(initial=0)
    tolerance = 2e-3 * np.abs(slope) + 1e-5 * scale[0] + 1e-9 * scale[1] + noise
    smooth = (np.abs(wide - slope) <= tolerance / 4) & (np.abs(bend) <= 5 * tolerance)
    if np.any(np.abs(bend) * STEPS[1] > 0.1 * scale[1]):  # a jump, as in a vector's sign
        smooth[:] = False
    return value, slope, np.where(smooth, tolerance, np.inf)


def prepared(module, name):
    """The cases of a function that run without dualad, each with its reference."""
    found = []
    guesses = ((*call, True) for call in generic_calls(getattr(module, name)))
    for args, kwargs, guessed in itertools.chain(
        [(*call, False) for call in recorded_calls(module, name)], guesses
    ):
        if guessed and any(key != "buffers" for key, *_ in found):
            break
        try:
            for key, g in cases(module, name, args, kwargs):
                with contextlib.suppress(Exception), quietly(2):
                    if expected := reference(g, NOISE.get(module.__name__, 1e-12)):
                        found.append((key, g, expected))
        except Timeout:
            break
    return found


def judge(g, value, slope, tolerance):
    try:
        with quietly(20):
            for category in dualad.NonsmoothWarning, np.exceptions.ComplexWarning:
                warnings.simplefilter("error", category)
            got, tangent = dualad.jvp(g, (0.0,), (1.0,))
    except (Exception, Timeout) as error:
        return "raised", f"{type(error).__name__}: {str(error).splitlines()[-1:]}"[:150]
    scale = np.abs(value[np.isfinite(value)]).max(initial=0)
    if got.shape != value.shape or not np.allclose(got, value, 1e-6, 1e-9 * scale + 1e-13, True):
        return "wrong", f"value {got[:4]} of {got.size} for {value[:4]} of {value.size}"
    with np.errstate(invalid="ignore"):
        bad = np.isfinite(tolerance) & ~(np.abs(tangent - slope) <= tolerance)
    return (
        ("wrong", f"slope {tangent[bad][:4]} for {slope[bad][:4]}") if bad.any() else ("right", "")
    )


def verdicts(found):
    """They are found in a process of their own, since a fault may crash compiled code."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send([(key, *judge(g, *expected)) for key, g, expected in found])
    )
    process.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        return [("any", "wrong", "the process crashed")]
    finally:
        process.join()


def sweep(path, options):
    module, counts = importlib.import_module(f"scipy.{path}"), collections.Counter()
    functions = {
        name: prepared(module, name)
        for name in sorted(set(module.__all__))
        if callable(f := getattr(module, name))
        and not isinstance(f, type | np.ufunc)
        and hasattr(f, "__name__")
        and not SKIPPED.search(name)
        and re.search(options.only, name)
    }
    with dualad.adopt(*[] if options.unadopted else [scipy]):
        for name, found in functions.items():
            results = verdicts(found) if found else []
            kinds = {verdict for _, verdict, _ in results}
            if "wrong" in kinds or any(key != "buffers" for key, *_ in results):
                counts[next(kind for kind in ("wrong", "raised", "right") if kind in kinds)] += 1
            else:
                counts["untried"] += 1
            for key, verdict, details in results:
                if verdict == "wrong" or (details and options.verbose):
                    print(f"  {verdict} {path}.{name}, argument {key}: {details}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modules", nargs="*", default=MODULES, metavar="MODULE")
    parser.add_argument("--only", default="", help="only the functions whose names match")
    parser.add_argument("--unadopted", action="store_true", help="call SciPy as it is")
    parser.add_argument("--verbose", action="store_true", help="show why functions raised")
    options = parser.parse_args()
    if unknown := set(options.modules) - set(MODULES):
        parser.error(f"{', '.join(sorted(unknown))} is not among {', '.join(MODULES)}")
    total, columns = collections.Counter(), ("right", "raised", "wrong", "untried")
    print("| Module | Right | Raised | Wrong | Untried |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for path in options.modules:
            total += (counts := sweep(path, options))
            print(f"| {path} | {' | '.join(str(counts[c]) for c in columns)} |", flush=True)
    print(f"| all | {' | '.join(str(total[c]) for c in columns)} |")


if __name__ == "__main__":
    main()
