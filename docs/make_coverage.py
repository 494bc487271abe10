"""Write docs/coverage.md from the registry of rules: python docs/make_coverage.py"""

import importlib
import pkgutil
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np
import scipy

import dualad
import dualad.scipy
from dualad._dual.registry import LOADERS, REFUSED, RULES
from dualad.scipy.optimize import _refused

PAGE = Path(__file__).with_name("coverage.md")
MODULES = """numpy numpy.linalg numpy.fft numpy.emath numpy.lib.stride_tricks
    numpy.polynomial.polynomial numpy.lib.recfunctions numpy.strings numpy.char scipy.special"""
VERSIONS = "NumPy {}.{} and SciPy {}.{}".format(
    *np.__version__.split(".")[:2], *scipy.__version__.split(".")[:2]
)
INTRODUCTION = f"""\
# Coverage

Every function that NumPy lets a Dual override is listed here, with the ufuncs of `scipy.special`.
Each has a rule, or raises `DerivativeLostError` with the reason given under "Refused". The rest of
SciPy is under "In dualad.scipy". `python docs/make_coverage.py` writes this page from the code;
these lists are for {VERSIONS}.

- A result that is discrete (`argmax`, `isnan`) is plain, and one that is constant piece by piece
  (`floor`) has derivative zero.
- Constructors and converters (`zeros`, `array`, `asarray`, `arange`, `loadtxt`) reach their rule
  only through `like=x` or `dualad.numpy`. `empty` and `empty_like` give zeros.
- A function that NumPy does not let a Dual override (most of `numpy.polynomial`, `numpy.random`)
  sees an object array of scalar Duals. That is slow where it works, and it raises elsewhere.
- A masked array cannot hold a derivative, so `numpy.ma` raises a `TypeError`. So does arithmetic
  with a masked array, an `np.matrix` or any subclass of `ndarray` but `np.memmap`: convert it with
  `np.asarray` or `.filled` first.
- `sort` and `partition` keep equal values in their order. In `unique` and the set functions, the
  first occurrence of a value supplies its derivative.
"""
WRAPPERS = (
    "These have SciPy's signatures and take varying arguments; [the SciPy page](scipy.md) gives "
    "their limits. Any other name in these modules is SciPy's own."
)
PLAIN_SOLVERS = "It has no derivative. [Optimization](scipy/optimize.md) says what to call instead."


def _names():
    """The module and the name of each function that has a public one."""
    found = {}
    for path in MODULES.split():
        module = np.emath if path == "numpy.emath" else importlib.import_module(path)
        public = [name for name in dir(module) if not name.startswith("_")]
        for name in public:
            found.setdefault(id(vars(module).get(name)), {}).setdefault(path, []).append(name)
    for name, member in vars(np.ndarray).items():
        found.setdefault(id(member), {"ndarray": [name]})
    return found


def sections():
    """For each heading, the names under it, keyed by module."""
    names = _names()
    for load in LOADERS:
        load()
    found = defaultdict(lambda: defaultdict(set))
    for key in {**REFUSED, **RULES}:
        function, *method = key if isinstance(key, tuple) else [key]
        if id(function) not in names or (method and key in RULES):
            continue
        path, aliases = next(iter(names[id(function)].items()))
        heading = "With a rule" if key in RULES else REFUSED[key]
        if key in RULES and path == "numpy" and isinstance(function, np.ufunc):
            path = "numpy, ufuncs"
        found[heading][path] |= {".".join([alias, *method]) for alias in aliases}
    members = set(dir(np.ndarray)) & set(dir(type(dualad.Dual([0.0], [0.0]))))
    members -= {name for by_module in found.values() for name in by_module.get("ndarray", ())}
    found["With a rule"]["ndarray"] = {name for name in members if not name.startswith("_")}
    return found


def wrappers():
    """For each public module of dualad.scipy, the functions and classes that it supplies."""
    found = pkgutil.walk_packages(dualad.scipy.__path__, "dualad.scipy.")
    paths = sorted(module.name for module in found if "._" not in module.name)
    listed = {path: getattr(importlib.import_module(path), "__all__", ()) for path in paths}
    own = {path: {n for n in names if f"{path}.{n}" not in paths} for path, names in listed.items()}
    return {path: names for path, names in own.items() if names}


def _paragraph(text, indent=""):
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def _listed(names):
    return " ".join(f"`{name}`" for name in sorted(names))


def page():
    found = sections()
    parts = [INTRODUCTION.rstrip(), "## With a rule"]
    notes = {
        "numpy, ufuncs": "Their methods `reduce`, `accumulate`, `reduceat`, `outer` and `at` too.",
        "ndarray": "Those that expose memory (`data`, `ctypes`, `tobytes`, `tofile`, a `view` of "
        "another dtype) raise on a Dual that varies.",
        "scipy.special": "Counts, and a few orders and parameters, must be constant; varying one "
        "raises and says so. [Special functions](scipy/special.md) lists them.",
    }
    for path, names in sorted(found.pop("With a rule").items(), key=_order):
        parts += [f"### {path}", _paragraph(_listed(names))]
        parts += [_paragraph(notes[path])] if path in notes else []
    parts += ["## In dualad.scipy", _paragraph(WRAPPERS)]
    supplied, optimize = wrappers(), "dualad.scipy.optimize"
    refused = set(_refused.WAYS_OUT)
    supplied[optimize] -= refused
    found[PLAIN_SOLVERS][optimize] = refused
    for path, names in supplied.items():
        parts += [f"### {path}", _paragraph(_listed(names))]
    parts += ["## Refused", "Each of these works as usual while no argument varies."]
    for reason, by_module in sorted(found.items(), key=lambda item: (min(item[1]), item[0])):
        lines = [f"- {path}: {_listed(names)}" for path, names in sorted(by_module.items())]
        initial = reason[0] if reason.startswith("dualad") else reason[0].upper()
        parts.append(_paragraph(initial + reason[1:]))
        parts.append("\n".join(_paragraph(line, "  ") for line in lines))
    return "\n\n".join(parts) + "\n"


def _order(item):
    return item[0].replace("ndarray", "numpy, ~")


if __name__ == "__main__":
    PAGE.write_text(page())
