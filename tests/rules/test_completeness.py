"""Every function of NumPy is accounted for, with NumPy's signature, and the manual lists it."""

import importlib
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import overrides

import dualad
from dualad._dual.registry import LOADERS, REFUSED, RULES

# NumPy's list has the functions of a submodule only once that is imported.
for _name in "char", "fft", "lib.recfunctions", "linalg", "polynomial", "strings":
    importlib.import_module(f"numpy.{_name}")
for _load in LOADERS:
    _load()

DOCS = Path(__file__).parents[2] / "docs"

# A constructor that takes like= is listed twice, and dispatches as its public self.
FUNCTIONS = {
    getattr(np, f.__name__, f) if f.__module__ == "numpy" else f
    for f in overrides.get_overridable_numpy_array_functions()
}
UFUNCS = {
    ufunc
    for ufunc in overrides.get_overridable_numpy_ufuncs()
    if any("d" in loop.partition("->")[0] for loop in ufunc.types)
    and not ufunc.__name__.startswith(("_", "minimummaximum"))  # NumPy does not export these
}

# Parameters that only some of the supported versions of NumPy have.
VERSIONED = {"newshape", "interpolation", "sorted", "ndmax"}
VERSIONED_IN = {"corrcoef": {"bias", "ddof"}}


def _name(function):
    return f"{getattr(function, '__module__', 'numpy')}.{function.__name__}"


def _unaccounted(functions):
    return sorted(_name(f) for f in functions if f not in RULES and not REFUSED.get(f))


def test_every_overridable_function_has_a_rule_or_a_reason():
    assert {np.sum, np.linalg.solve, np.fft.fft} < FUNCTIONS
    assert not _unaccounted(FUNCTIONS)


def test_every_ufunc_with_a_float_loop_has_a_rule_or_a_reason():
    assert {np.sin, np.matmul, np.less} < UFUNCS
    assert not _unaccounted(UFUNCS)


@pytest.mark.parametrize("method", ["reduce", "accumulate", "reduceat", "outer", "at"])
def test_every_ufunc_method_has_a_rule_or_a_reason(method):
    binary = [u for u in UFUNCS if (u.nin, u.nout, u.signature) == (2, 1, None)]
    accounted = RULES.keys() | REFUSED.keys()
    assert not [u for u in binary if not {(u, method), method} & accounted]


def test_every_public_member_of_ndarray_is_there():
    removed = {"itemset", "newbyteorder", "ptp", "tostring"}  # stubs in some versions of NumPy 2
    public = {name for name in dir(np.ndarray) if not name.startswith("_")} - removed
    assert not public - set(dir(dualad.Dual([0.0], [0.0])))


def _differences(function, rule):
    """How a call that NumPy takes could reach the rule wrongly, or not at all."""
    ours = inspect.signature(rule).parameters
    theirs = dict(inspect.signature(function).parameters)
    theirs.pop("like", None)  # NumPy removes it before it dispatches
    versioned = VERSIONED | VERSIONED_IN.get(function.__name__, set())
    theirs = {name: p for name, p in theirs.items() if name in ours or name not in versioned}
    kinds = {p.kind for p in ours.values()}
    kind = inspect.Parameter
    in_order = [p for p in ours.values() if p.kind <= kind.POSITIONAL_OR_KEYWORD]
    matched = set()
    for i, p in enumerate(theirs.values()):
        if p.kind in (kind.VAR_POSITIONAL, kind.VAR_KEYWORD):
            if p.kind not in kinds:
                yield f"{p} is missing"
            continue
        own = ours.get(p.name)
        if p.kind is not kind.KEYWORD_ONLY:
            own = in_order[i] if i < len(in_order) else None
            if own is None and kind.VAR_POSITIONAL not in kinds:
                yield f"{p.name} cannot be passed by position"
        if p.kind is not kind.POSITIONAL_ONLY:
            if own is None and kind.VAR_KEYWORD not in kinds:
                yield f"{p.name} is missing"
            elif own and (own.name != p.name or own.kind is kind.POSITIONAL_ONLY):
                yield f"{p.name} is {own} in the rule"
        if own:
            matched.add(own.name)
            if not _same_default(p.default, own.default):
                yield f"{p} is {own.name}={own.default!r} in the rule"
    if not {p.kind for p in theirs.values()} & {kind.VAR_POSITIONAL, kind.VAR_KEYWORD}:
        named = {p.name for p in ours.values() if not str(p).startswith("*")}
        yield from (f"NumPy has no {name}" for name in named - matched - versioned)


def _same_default(theirs, ours):
    if theirs is inspect.Parameter.empty:
        return True
    if ours is inspect.Parameter.empty:
        return False
    return theirs is np._NoValue or ours is np._NoValue or theirs == ours


def _has_signature(function):
    try:
        return bool(inspect.signature(function))
    except ValueError:  # many that are written in C have none before NumPy 2.4
        return False


def test_every_rule_has_the_signature_of_its_function():
    checked = [f for f in FUNCTIONS if f in RULES and _has_signature(f)]
    assert len(checked) > 200
    assert not {_name(f): found for f in checked if (found := list(_differences(f, RULES[f])))}


@pytest.mark.parametrize(
    "rule",
    [
        lambda a, shift: None,
        lambda a, axis=None, shift=None: None,
        lambda x, shift, axis=None: None,
        lambda a, shift, axis=0: None,
        lambda a, shift, *, axis=None: None,
        lambda a, /, shift, axis=None: None,
        lambda a, shift, axis=None, mode=None: None,
    ],
)
def test_a_wrong_signature_is_noticed(rule):
    assert list(_differences(np.roll, rule))


def _entries(page):
    """For each function on the page, by module and name, whether it has a rule."""
    ruled, refused = page.split("\n## With a rule\n")[1].split("\n## Refused\n")
    lists = [(True, *m) for m in re.findall(r"^### (.*)\n\n((?:.+\n)+)", ruled, re.M)]
    lists += [(False, *m) for m in re.findall(r"^- (\S+): (.*\n(?:  .*\n)*)", refused, re.M)]
    return {
        (path.partition(",")[0], name.strip("`")): has_rule
        for has_rule, path, names in lists
        for name in names.split()
    }


def test_the_coverage_page_refuses_the_solvers_that_always_raise():
    entries = _entries((DOCS / "coverage.md").read_text())
    names = "minimize", "linprog", "fmin_l_bfgs_b"
    assert [entries["dualad.scipy.optimize", name] for name in names] == [True, False, False]


def test_the_coverage_page_is_current():
    script = runpy.run_path(str(DOCS / "make_coverage.py"))
    written, fresh = script["PAGE"].read_text(), script["page"]()
    advice = "run python docs/make_coverage.py"
    if script["VERSIONS"] in written:
        assert written == fresh, advice
    # Other versions of NumPy and SciPy have a few more functions, or fewer.
    old, new = _entries(written), _entries(fresh)
    shared = old.keys() & new.keys()
    assert len(shared) > 0.9 * len(new) > 400, advice
    assert not [key for key in shared if old[key] != new[key]], advice
