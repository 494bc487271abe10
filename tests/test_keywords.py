"""NumPy and SciPy have no keyword that dualad has not been checked against.

A wrapper copies its signature from SciPy, and some rules take `**kwargs`, so a keyword that a later
release adds would be accepted, and might change the value and not the derivative. `keywords.txt`
has those that each function had in any supported release. Honour or refuse a new one, then list it.
"""

import importlib
import inspect
import pkgutil
from pathlib import Path

import numpy as np
import scipy.stats

import dualad.scipy
from dualad._dual.registry import LOADERS, RULES

LINES = Path(__file__).with_name("keywords.txt").read_text().splitlines()
KNOWN = {name: set(keywords) for name, *keywords in map(str.split, LINES)}


def _parameters(f):
    """Nothing for compiled code that does not say what it takes."""
    try:
        return inspect.signature(f).parameters.values()
    except (TypeError, ValueError):
        return []


def _takes_any_keyword(f):
    return any(p.kind is p.VAR_KEYWORD for p in _parameters(f))


def _of_scipy():
    for module in pkgutil.walk_packages(dualad.scipy.__path__, "dualad.scipy."):
        if "._" in module.name:
            continue
        path = module.name.removeprefix("dualad.")
        ours, theirs = map(importlib.import_module, (module.name, path))
        for name in getattr(ours, "__all__", ()):
            original = getattr(theirs, name)
            if original is not getattr(ours, name) and not inspect.ismodule(original):
                yield f"{path}.{name}", original
                if not inspect.isroutine(original):
                    yield from _methods(f"{path}.{name}", getattr(ours, name), original)


def _methods(path, ours, original):
    """Those that are not SciPy's own. All distributions of one kind have the same."""
    for kind in scipy.stats.rv_continuous, scipy.stats.rv_discrete:
        path = f"scipy.stats.{kind.__name__}" if isinstance(original, kind) else path
    for name in ["__call__", *(name for name in dir(original) if not name.startswith("_"))]:
        method = getattr(original, name, None)
        if inspect.isroutine(method) and getattr(ours, name, method) != method:
            yield f"{path}.{name}", method


def _of_numpy():
    """`rules/test_completeness.py` sees to the rules that name all their parameters."""
    for load in LOADERS:
        load()
    for f, rule in RULES.items():
        if isinstance(f, type(np.sum)) and _takes_any_keyword(rule):
            yield f"{f.__module__}.{f.__name__}", f


def _keywords(f):
    named = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return {p.name for p in _parameters(f) if p.kind in named} - {"self"}


def _unknown(functions):
    new = {name: _keywords(f) - KNOWN.get(name, set()) for name, f in functions.items()}
    return {name: keywords for name, keywords in new.items() if keywords}


def test_every_keyword_is_known():
    functions = dict([*_of_scipy(), *_of_numpy()])
    assert {"scipy.linalg.solve", "scipy.stats.wishart.logpdf", "numpy.sort"} <= functions.keys()
    assert not _unknown(functions)


def test_a_new_keyword_is_noticed():
    def expm(A, *, balance=False): ...

    assert _unknown({"scipy.linalg.expm": expm}) == {"scipy.linalg.expm": {"balance"}}
