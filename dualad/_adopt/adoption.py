"""Making replacements and taking them back. Each place counts the adoptions that want it."""

import importlib
import threading
from types import ModuleType
from typing import Any, NamedTuple

from dualad._adopt import places
from dualad._adopt.counterparts import classes_of, redirections
from dualad._adopt.places import MISSING, read, within, write
from dualad._adopt.replacements import module_name, replacement, restored
from dualad._adopt.scalars import BUILTINS
from dualad._frames import NEAR_COMPILED

_NEVER = ("numpy", "math", "cmath", "builtins", "dualad")


class _Change(NamedTuple):
    holder: Any
    name: str
    old: Any
    new: Any
    owners: set["Adoption"]


_changes: dict[tuple[int, str], _Change] = {}
_lock = threading.RLock()


def adopt(*modules: ModuleType) -> "Adoption":
    """Let code that you cannot edit carry derivatives.

    In these modules and their loaded submodules, what came from `numpy`, `math` and SciPy is
    rebound to versions that take Duals, and `float`, `complex`, `isinstance`, `type` and `hasattr`
    treat a Dual as its primal. Plain calls give what they gave before, but for identity tests such
    as `type(v) is float`. It takes effect at once, in every thread; as a context manager, it is
    undone at the end of the block.

    >>> import statistics, dualad
    >>> with dualad.adopt(statistics):
    ...     slope = dualad.derivative(statistics.NormalDist().cdf)(0.0)
    >>> print(f"{slope:.6f}")
    0.398942
    """
    for module in modules:
        name = getattr(module, "__name__", None)
        if not isinstance(name, str) or not (
            isinstance(module, ModuleType) or any(module is x for x in places.loaded(name))
        ):
            raise TypeError(
                f"adopt takes modules, as in `import lib; dualad.adopt(lib)`, not {module!r}"
            )
        if name.partition(".")[0] in _NEVER and not within(name, "numpy.polynomial"):
            raise ValueError(
                f"{name} cannot be adopted, because all code shares it. Adopt the module that "
                "calls it. Of NumPy's own modules, only numpy.polynomial can be adopted."
            )
    return Adoption(tuple(map(restored, modules))).__enter__()


class Adoption:
    """What `adopt` returns. Leaving its `with` block undoes it, whatever other adoptions do."""

    def __init__(self, modules: tuple[ModuleType, ...]) -> None:
        self._modules, self._applied = modules, False

    def __enter__(self) -> "Adoption":
        with _lock:
            if not self._applied:
                try:
                    self._apply()
                except BaseException:
                    self.__exit__()
                    raise
        return self

    def _apply(self) -> None:
        spaces: list[dict[str, Any]] = []
        wanted: list[tuple[Any, str, Any]] = []

        def include(module: ModuleType, compiled: bool) -> None:
            added = {**BUILTINS, NEAR_COMPILED: True} if compiled else BUILTINS
            for names in filter(can_gain, places.namespaces(module, module.__name__)):
                spaces.append(names)
                wanted.extend((names, key, new) for key, new in added.items() if key not in names)

        for module in self._modules:
            package = module.__name__.partition(".")[0]
            include(module, package != "numpy" and places.has_compiled_parts(package))
        if places.uses_polynomials(spaces):
            # It does not dispatch. Everyone shares it, so it takes buffers only beside a Dual.
            include(importlib.import_module("numpy.polynomial"), compiled=True)
        self._seen, kinds, reached = spaces, {}, set()
        for holder, name in places.places(spaces):
            change = _changes.get((id(holder), name))
            old = read(holder, name)
            kind = restored(old) if issubclass(type(old), type) else type(old)
            kinds[id(kind)] = kind
            if within(home := module_name(restored(old)), "scipy") and "._" not in home:
                reached.add(home)
            if change and change.new is old:
                wanted.append((holder, name, old))
            elif (new := _replaced(holder, name, old)) is not old:
                wanted.append((holder, name, new))
        kinds |= {id(kind): kind for name in reached for kind in classes_of(name)}
        for kind in kinds.values():
            wanted += [(kind, *method) for method in redirections(kind).items()]
        for holder, name, new in wanted:
            key, old = (id(holder), name), read(holder, name)
            change = _changes.get(key)
            if change is None or change.new is not old:
                change = _changes[key] = _Change(
                    holder, name, old, new, change.owners if change else set()
                )
            change.owners.add(self)
            write(holder, name, change.new)
        self._applied = True

    def __exit__(self, *error: object) -> None:
        with _lock:
            for key, (holder, name, old, new, owners) in list(_changes.items()):
                owners.discard(self)
                if not owners:
                    if read(holder, name) is new:  # or else the program has rebound it since
                        write(holder, name, old)
                    del _changes[key]
            if self._applied:
                self._applied = False
                self._clean_newcomers()

    def _clean_newcomers(self) -> None:
        """A submodule imported in the meantime may have copied replacements from its siblings."""
        known = {*map(id, self._seen), *(id(change.holder) for change in _changes.values())}
        for module in self._modules:
            for names in places.namespaces(module, module.__name__):
                if id(names) in known or any(map(_is_ours, names.values())):
                    continue
                for name, x in list(names.items()):
                    if restored(x) is not x:
                        write(names, name, MISSING if x is BUILTINS.get(name) else restored(x))


def _is_ours(x: object) -> bool:
    return within(module_name(x), "dualad")


def can_gain(names: dict[str, object]) -> bool:
    """SciPy's sparse arrays hold no derivatives, and tangents are stored in them. So only the
    public names of that package are rebound."""
    name = names.get("__name__")
    inner = within(name, "scipy.sparse") and name != "scipy.sparse"
    return not inner or within(name, "scipy.sparse.linalg")


def _replaced(holder: object, name: str, old: Any) -> Any:
    if name == "__defaults__" and type(old) is tuple:
        new = tuple(map(replacement, old))
        return old if all(a is b for a, b in zip(old, new)) else new
    if isinstance(holder, type):
        if type(old) is staticmethod and replacement(old.__func__) is not old.__func__:
            return staticmethod(replacement(old.__func__))
        if hasattr(type(old), "__get__"):  # a method
            return old
    elif isinstance(holder, dict):
        home = holder.get("__name__")
        if name.startswith("__"):
            return old
        if module_name(old) == f"{home}.{name}":
            return old  # `import package.module` must find the module itself
        own = replacement(old) is not old and getattr(old, "__module__", None) == home
        if own and issubclass(type(old), type):
            return old  # and pickle must find a class where it was defined
    return replacement(old)
