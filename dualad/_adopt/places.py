"""Finding the places where a package keeps names: globals, class attributes, defaults, closures."""

import gc
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dualad._adopt.replacements import is_extension, module_name, namespace_of, restored

MISSING: Any = object()

Place = tuple[Any, str]  # a dict and a key, or an object and an attribute


def read(holder: object, name: str) -> Any:
    if isinstance(holder, dict | type):
        return (holder if isinstance(holder, dict) else vars(holder)).get(name, MISSING)
    try:
        return getattr(holder, name)
    except ValueError:  # an empty cell
        return MISSING


def write(holder: object, name: str, value: object) -> None:
    if isinstance(holder, type) and value is MISSING:
        type.__delattr__(holder, name)
    elif not isinstance(holder, dict):
        (type.__setattr__ if isinstance(holder, type) else setattr)(holder, name, value)
    elif value is MISSING:
        del holder[name]
    else:
        holder[name] = value


def within(name: object, package: str) -> bool:
    return isinstance(name, str) and (name == package or name.startswith(f"{package}."))


def loaded(package: str) -> list[Any]:
    return [x for name, x in list(sys.modules.items()) if within(name, package) and x is not None]


def has_compiled_parts(package: str) -> bool:
    return any(issubclass(type(x), ModuleType) and is_extension(x) for x in loaded(package))


def namespaces(module: Any, package: str) -> list[dict[str, Any]]:
    """The globals of the module and of its loaded submodules, those written in Python."""
    found = {}
    for x in module, *loaded(package):
        candidates = [x]
        if type(x) is not ModuleType:  # a proxy, which holds the module or functions defined in it
            candidates += [*gc.get_referents(x), *vars(type(x)).values()]
            candidates += [y for part in candidates if type(part) is dict for y in part.values()]
        for y in candidates:
            if issubclass(type(y), ModuleType) and not is_extension(y):
                names = namespace_of(y)
            elif type(y) is FunctionType:
                names = y.__globals__
            else:
                continue
            if y is module or within(names.get("__name__"), package):
                found[id(names)] = names
    return list(found.values())


def places(spaces: list[dict[str, object]]) -> Iterator[Place]:
    """Every name in these globals, and in the functions and classes that are defined there."""
    homes = {names.get("__name__") for names in spaces}
    ids = set(map(id, spaces))
    pending: list[Any] = []
    for names in spaces:
        yield from ((names, name) for name in list(names))
        pending += names.values()
    seen = set()
    while pending:
        x = pending.pop()
        kind = type(x)
        if id(x) in seen:
            continue
        seen.add(id(x))
        if kind is FunctionType:
            closure = zip(x.__code__.co_freevars, x.__closure__ or ())
            cells = [cell for name, cell in closure if name != "__class__"]  # that is for super()
            pending += [read(cell, "cell_contents") for cell in cells]
            if id(x.__globals__) in ids:
                yield from ((cell, "cell_contents") for cell in cells)
                yield from ((x.__kwdefaults__, name) for name in x.__kwdefaults__ or ())
                yield x, "__defaults__"
        elif kind in (staticmethod, classmethod):
            pending.append(x.__func__)
        elif issubclass(kind, type) and str(vars(x).get("__module__")) in homes:
            yield from ((x, name) for name in list(vars(x)) if not name.startswith("__"))
            pending += vars(x).values()


def uses_polynomials(spaces: list[dict[str, object]]) -> bool:
    """Whether code outside numpy.polynomial holds a part of it, or reaches it by its name."""
    for holder, name in places([x for x in spaces if not within(x.get("__name__"), "numpy")]):
        x = restored(read(holder, name))
        home = x.__module__ if issubclass(type(x), type | FunctionType) else module_name(x)
        if within(home, "numpy.polynomial") or (
            type(holder) is FunctionType and _mentions(holder.__code__, "polynomial")
        ):
            return True
    return False


def _mentions(code: CodeType, name: str) -> bool:
    inner = (x for x in code.co_consts if isinstance(x, CodeType))
    return name in code.co_names or any(_mentions(x, name) for x in inner)
