"""What serves for a function, class or distribution of SciPy's: its namesake in dualad.scipy."""

import functools
import importlib
import inspect
import itertools
import sys
from collections.abc import Callable
from typing import Any

from dualad._dual import holds_duals
from dualad._dual.context import activity, state
from dualad.numpy._proxies import Function, class_proxy, original_of

Find = Callable[[Any], Any]

# The modules of dualad.scipy. Each is imported only when something of its namesake's is met.
PATHS = (
    *("fft", "integrate", "interpolate", "linalg", "ndimage", "optimize", "signal", "sparse"),
    *("sparse.linalg", "spatial", "spatial.distance", "spatial.transform", "special", "stats"),
)


@functools.lru_cache(1)
def _exports(loaded: int) -> dict[int, list[tuple[str, str, object]]]:
    """The public names of SciPy's modules, by id. They change with the number that is loaded."""
    found: dict[int, list[tuple[str, str, object]]] = {}
    for path in PATHS:
        for name, x in list(getattr(sys.modules.get(f"scipy.{path}"), "__dict__", {}).items()):
            if callable(x) and not name.startswith("_"):
                found.setdefault(id(original_of(x)), []).append((path, name, original_of(x)))
    return found


def counterpart(x: object) -> Any:
    """What dualad.scipy has in place of x, or None."""
    for path, name, _ in _exports(len(sys.modules)).get(id(x), ()):
        with activity(False):
            ours = importlib.import_module(f"dualad.scipy.{path}")
        if name in vars(ours).get("__all__", ()) and original_of(getattr(ours, name)) is not x:
            return getattr(ours, name)
    return None


def switch(theirs: object, ours: object, find: Find) -> Any:
    """What acts as `ours` inside a transform, and as `theirs` outside one."""
    function = _Switch(theirs, ours, find)
    if not isinstance(theirs, type):
        return function
    constructors = {
        name: _Switch(getattr(theirs, name), getattr(ours, name), find)
        for name in dir(theirs)
        if not name.startswith("_")
        and isinstance(inspect.getattr_static(ours, name, None), classmethod | staticmethod)
    }
    return class_proxy(theirs, function, (ours,) if isinstance(ours, type) else (), **constructors)


class _Switch(Function):
    """Its public methods switch too, as `norm.logpdf` must."""

    def __init__(self, theirs: Any, ours: Any, find: Find) -> None:
        super().__init__(theirs, find, lambda _, args, kwargs: ours(*args, **kwargs))
        self._ours = ours

    def __getattr__(self, name: str) -> Any:
        theirs = getattr(self._original, name)
        if name.startswith("_") or not inspect.isroutine(theirs) or not hasattr(self._ours, name):
            return theirs
        return _Switch(theirs, getattr(self._ours, name), self._find)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:  # such as `norm.random_state`
            setattr(self._original, name, value)


_IMMUTABLE = 1 << 8  # the flag of a compiled class, whose methods cannot be rebound


def redirections(theirs: object) -> dict[str, Callable[..., Any]]:
    """Methods for a class of SciPy's, which let its own instances take varying arguments.

    A class of ours asks for them by having `_from_scipy(instance)`, which gives its equivalent.
    """
    if not issubclass(type(theirs), type):
        return {}
    ours = counterpart(theirs) or _for_frozen(theirs)
    if not hasattr(ours, "_from_scipy") or theirs.__flags__ & _IMMUTABLE:  # type: ignore[attr-defined]
        return {}
    return _redirections(theirs, ours)


def classes_of(module: str) -> list[object]:
    """The public classes in a module of SciPy's and below it, whose instances a user may hold."""
    entries = itertools.chain.from_iterable(_exports(len(sys.modules)).values())
    inside = (x for path, _, x in entries if f"scipy.{path}.".startswith(f"{module}."))
    return [x for x in inside if issubclass(type(x), type)]


def _for_frozen(theirs: object) -> type | None:
    """The class of a frozen distribution has no public name by which to find a counterpart."""
    name, home = (getattr(theirs, key, "") for key in ("__name__", "__module__"))
    if not (name.endswith("_frozen") and home.startswith("scipy.stats.")):
        return None
    with activity(False):
        return importlib.import_module("dualad.scipy.stats._adopted").SERVED.get(name)


@functools.cache
def _redirections(theirs: type, ours: type) -> dict[str, Callable[..., object]]:
    found = {}
    for name in dir(theirs):
        mine, method = (inspect.getattr_static(kind, name, None) for kind in (ours, theirs))
        wanted = not name.startswith("_") or name == "__call__"
        if wanted and inspect.isfunction(mine) and callable(method) and mine is not method:
            found[name] = _redirected(method, name, ours)
    return found


def _redirected(method: Callable[..., object], name: str, ours: Any) -> Callable[..., object]:
    @functools.wraps(method)
    def redirected(self: object, /, *args: object, **kwargs: object) -> object:
        if state.active and holds_duals((*args, *kwargs.values())):
            if not issubclass(type(self), ours):
                return getattr(ours._from_scipy(self), name)(*args, **kwargs)
        return method(self, *args, **kwargs)

    return redirected
