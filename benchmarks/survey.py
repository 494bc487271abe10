"""How much third-party code does `adopt` differentiate? Not run in CI.

    pip install transforms3d modern_robotics pymap3d filterpy colour-science pvlib \
        numpy-financial ase fluids ht pyquaternion spatialmath-python pytransform3d ahrs utm \
        geographiclib navpy chemicals pysolar
    python benchmarks/survey.py [PACKAGE ...] [--limit 60] [--seed 0] [--verbose]

No function is chosen by hand. The public functions and methods of the modules below are shuffled,
and each gets the arguments that its own docstring example passes, or else the first of some
generic ones that it accepts. Every float in them is moved a little, off special values, and varies.
A function counts if it returns finite floats and differences show it to be smooth and not constant
there. It is right if the value and the Jacobian under `adopt` match the plain run and differences.
"""

import argparse
import contextlib
import copy
import doctest
import importlib
import inspect
import io
import itertools
import logging
import os
import pkgutil
import random
import re
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings

import numpy as np

import dualad

# The numerical modules of each package: nothing that reads files, draws or uses the network.
MODULES = {
    "transforms3d": "",
    "modern_robotics": "",
    "spatialmath": "base.quaternions base.transforms2d base.transforms3d base.transformsNd "
    "base.vectors base.numeric",
    "pyquaternion": "",
    "pymap3d": "",
    "filterpy": "kalman stats common gh discrete_bayes leastsq",
    "colour": "adaptation algebra appearance colorimetry contrast difference models temperature",
    "pvlib": "atmosphere iam irradiance inverter pvarray pvsystem shading singlediode snow "
    "temperature tools tracking",
    "numpy_financial": "",
    "ase": "geometry quaternions eos cell stress",
    "fluids": "atmosphere compressible control_valve core drag fittings flow_meter friction "
    "geometry open_flow packed_bed two_phase two_phase_voidage",
    "ht": "boiling_flow boiling_nucleic condensation conduction conv_external conv_free_immersed "
    "conv_internal conv_tube_bank core hx radiation",
    "numpy.polynomial": "",
    "pytransform3d": "rotations transformations batch_rotations coordinates",
    "ahrs": "common.orientation common.frames common.mathfuncs common.quaternion common.geometry "
    "utils.metrics",
    "utm": "",
    "geographiclib": "geodesic geomath",
    "navpy": "core.navpy",
    "chemicals": "vapor_pressure viscosity volume virial interface thermal_conductivity "
    "heat_capacity phase_change",
    "pysolar": "solar radiation",
}
SKIPPED = re.compile(r"plot|anim|print|read|write|load|save|test|rand|show|draw|^set_|numba|units")
LARGEST = 40  # inputs


class Timeout(BaseException):
    pass


@contextlib.contextmanager
def quietly(seconds):
    def stop(*_):
        raise Timeout

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def functions(package):
    """The public functions and methods that are written in Python, by name."""
    names = [f"{package}.{part}" for part in MODULES[package].split()] or [package]
    modules = [importlib.import_module(name) for name in names]
    for parent in list(modules):
        for info in pkgutil.walk_packages(getattr(parent, "__path__", ()), f"{parent.__name__}."):
            if not SKIPPED.search(info.name) and "__main__" not in info.name:
                with contextlib.suppress(ImportError):
                    modules.append(importlib.import_module(info.name))
    found = {}
    for module in modules:
        for name, x in vars(module).items():
            members = vars(x).items() if inspect.isclass(x) else [(name, x)]
            for key, member in members if not name.startswith("_") else ():
                f = member.__func__ if isinstance(member, staticmethod) else member
                if not inspect.isfunction(f) or key.startswith("_") or SKIPPED.search(key):
                    continue
                if f.__module__.startswith(tuple(names)):
                    found.setdefault(f, (f"{module.__name__}.{f.__qualname__}", module, name, f))
    return sorted(found.values(), key=lambda entry: entry[0])


def from_example(module, f):
    """The arguments of each call of f in its docstring."""
    calls, code = [], inspect.unwrap(f).__code__

    def spy(frame, event, _):
        if event == "call" and frame.f_code is code and len(calls) < 3:
            bound = inspect.signature(inspect.unwrap(f)).bind_partial()
            names = bound.signature.parameters
            bound.arguments = {name: frame.f_locals[name] for name in names}
            for name, parameter in names.items():
                if bound.arguments[name] is parameter.default and parameter.kind != 0:
                    del bound.arguments[name]
            calls.append(copy.deepcopy((bound.args, bound.kwargs)))

    scope = {"np": np, **vars(sys.modules[f.__module__]), **vars(module)}
    for example in doctest.DocTestParser().get_examples(inspect.getdoc(f) or ""):
        if re.search(r"plt\.|datasets|open\(|http", example.source):
            continue
        with contextlib.suppress(Exception, Timeout), quietly(2):
            sys.setprofile(spy)
            try:
                exec(example.source, scope)
            finally:
                sys.setprofile(None)
    return calls


def generic(owner, f):
    """Numbers, vectors and matrices, in every combination up to a point."""
    required = [p for p in inspect.signature(f).parameters.values() if p.default is p.empty]
    required = [p.name for p in required if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rng = np.random.default_rng(0)
    shapes = [(), (3,), (3, 3), (4,), (4, 4), (6,), (6, 6), (2,)]
    mixed = itertools.islice(itertools.product(shapes[:3], repeat=len(required)), 40)
    for choice in itertools.chain(([s] * len(required) for s in shapes), mixed):
        args = [rng.uniform(0.2, 0.9, s) if s else rng.uniform(0.2, 0.9) for s in choice]
        args = [x @ x.T + np.eye(len(x)) if np.ndim(x) == 2 else x for x in args]
        if required[:1] == ["self"]:  # the instance is made from the first argument
            yield (lambda first, *rest: f(owner(first), *rest)), args, {}
        else:
            yield f, args, {}


def mapped(change, x):
    """x with `change` applied to each float and float array in it."""
    if isinstance(x, float) or (type(x) is np.ndarray and x.dtype == float):
        return change(x) if np.isfinite(x).all() else x
    if type(x) in (list, tuple):
        return type(x)(mapped(change, part) for part in x)
    return {k: mapped(change, v) for k, v in x.items()} if type(x) is dict else copy.deepcopy(x)


def numbers(y, depth=4):
    """The numbers in a result, as a list of real vectors."""
    if isinstance(y, np.ndarray) and y.dtype == object:
        y = y.ravel().tolist()
    if isinstance(y, int | float | complex | np.generic | np.ndarray | dualad.Dual):
        y = np.ravel(y)
        return [] if y.dtype.kind not in "iufc" else [y.real * 1.0, y.imag * 1.0]
    if hasattr(y, "to_numpy"):
        return numbers(y.to_numpy(), depth)
    if not isinstance(y, list | tuple | dict):
        y = dict(sorted(getattr(y, "__dict__", {}).items()))
    parts = y.values() if isinstance(y, dict) else y
    parts = [v for part in parts for v in numbers(part, depth - 1)] if depth else []
    return [np.concatenate(parts[0::2]), np.concatenate(parts[1::2])] if parts else []


def as_vector_function(f, args, kwargs, jitter):
    leaves = []
    mapped(leaves.append, (args, kwargs))
    x = np.concatenate([np.ravel(leaf) for leaf in leaves])
    x = x + jitter * np.where(x, abs(x), 1) * np.random.default_rng(1).uniform(0.2, 1, x.size)

    def g(x):
        start = 0

        def take(leaf):
            nonlocal start
            start += np.size(leaf)
            part = x[start - np.size(leaf) : start]
            return part.reshape(leaf.shape).copy() if type(leaf) is np.ndarray else part[0]

        a, k = mapped(take, (args, kwargs))
        return np.concatenate(numbers(f(*a, **k)))

    return g, x


def reference(g, x):
    """The value, and the Jacobian at three step sizes with its tolerance, if g is smooth at x."""
    value = g(x)
    if x.size > LARGEST or not np.isfinite(value).all() or not np.array_equal(value, g(x)):
        return None
    steps = 1e-6 * np.maximum(abs(x), np.where(x, 0, 1))
    change = {
        n: np.stack([(g(x + n * h) - value) / n for h in np.diag(steps)], -1)
        for n in (1, -1, 4, -4, 200, -200)
    }
    bend = change[1] - change[-1]
    change, far, farther = ((change[n] + change[-n]) / 2 for n in (1, 4, 200))  # for one step
    noise = 1e-12 * abs(value)[:, None] + 1e-14 * abs(value).max()
    tolerance = 1e-4 * abs(change) + 1e-6 * abs(change).max(1, keepdims=True) + noise
    smooth = (abs(bend) <= 100 * tolerance) & (abs(far - change) <= tolerance / 4)
    smooth &= abs(farther - change) <= 10 * tolerance  # or rounding hides part of the change
    if smooth.all() and (abs(change) > 100 * noise).any():
        return value, np.stack([change, far, farther]) / steps, tolerance / steps
    return None


def judge(package, module, name, f, jitter):
    """A verdict and its details, or None if no smooth call of f was found."""
    owner = getattr(module, name)
    if owner is f:  # look it up at each call, as a user's code would
        public = lambda *a, **k: getattr(module, name)(*a, **k)  # noqa: E731
    examples = [(f, *call) for call in from_example(module, f)]
    for call, args, kwargs in itertools.chain(examples, generic(owner, f)):
        try:
            with quietly(3):
                g, x = as_vector_function(public if owner is f else call, args, kwargs, jitter)
                expected = reference(g, x)
        except Timeout:
            return None
        except Exception:
            continue
        if expected is not None:
            break
    else:
        return None
    value, jacobian, tolerance = expected
    try:
        with quietly(60), dualad.adopt(sys.modules[package]):
            warnings.simplefilter("error", dualad.NonsmoothWarning)
            got, slopes = dualad.value_and_jacobian(g)(x)
    except (Exception, Timeout) as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [at for at in frames if f"{os.sep}dualad{os.sep}" not in at.filename][-1]
        where = f"{os.path.basename(last.filename)}:{last.lineno} {last.line}"
        if isinstance(error, dualad.NonsmoothWarning):
            return "warned", f"{str(error)[:60]!r}, from {args} {kwargs}"
        return "raised", f"{type(error).__name__}: {str(error)[:110]!r}\n      {where}"
    if got.shape != value.shape or not np.allclose(got, value, 1e-7, 1e-12 * abs(value).max()):
        return "wrong", f"value {got[:4]} for {value[:4]}, from {args} {kwargs}"
    bad = ~(abs(slopes - jacobian) <= tolerance).any(0)
    if bad.any():
        return "wrong", f"slopes {slopes[bad][:4]} for {jacobian[0][bad][:4]}, from {args} {kwargs}"
    return "right", ""


def survey(package, options):
    candidates = functions(package)
    random.Random(options.seed).shuffle(candidates)
    counts = {"right": 0, "warned": 0, "raised": 0, "wrong": 0}
    for label, *entry in candidates:
        if sum(counts.values()) == options.limit:
            break
        with contextlib.suppress(ValueError):  # a docstring that doctest cannot parse
            verdict, details = judge(package, *entry, options.jitter) or (None, "")
            if verdict:
                counts[verdict] += 1
            if verdict == "wrong" or (details and options.verbose):
                print(f"  {verdict} {label}: {details}")
    print(f"| {package} | {' | '.join(map(str, counts.values()))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packages", nargs="*", default=list(MODULES), metavar="PACKAGE")
    parser.add_argument("--limit", type=int, default=60, help="functions from each package")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jitter", type=float, default=1e-3, help="how far inputs are moved")
    parser.add_argument("--verbose", action="store_true", help="show why functions raised")
    options = parser.parse_args()
    if unknown := set(options.packages) - set(MODULES):
        parser.error(f"no modules are listed for {', '.join(sorted(unknown))}")
    logging.disable()
    os.environ["MPLBACKEND"] = "Agg"
    if len(options.packages) == 1:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            return survey(options.packages[0], options)
    print("| Package | Right | Warned | Raised | Wrong |\n|---|---|---|---|---|", flush=True)
    flags = [argument for argument in sys.argv[1:] if argument not in MODULES]
    for package in options.packages:  # a process each, so that none affects another
        subprocess.run([sys.executable, __file__, package, *flags], check=True)


if __name__ == "__main__":
    main()
