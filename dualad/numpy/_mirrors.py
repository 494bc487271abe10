"""The modules of `dualad.numpy`. Each takes a name from NumPy's when it is first asked for."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from dualad._dual.context import state
from dualad._frames import is_importing
from dualad.numpy._stand_ins import ARRAY_TYPES, SCALAR_TYPES, stand_in

_WRAPPED = ("linalg", "fft", "random", "lib", "lib.scimath", "lib.stride_tricks")
# As attributes these are NumPy's own modules. They have mirrors so that they can be imported.
_UNCHANGED = (
    *("char", "ctypeslib", "dtypes", "exceptions", "ma", "polynomial", "rec", "strings"),
    *("testing", "typing", "lib.array_utils", "lib.format", "lib.introspect", "lib.mixins"),
    *("lib.npyio", "lib.recfunctions", "polynomial.chebyshev", "polynomial.hermite"),
    *("polynomial.hermite_e", "polynomial.laguerre", "polynomial.legendre"),
    *("polynomial.polynomial", "polynomial.polyutils"),
)
_TYPES = {*ARRAY_TYPES, *SCALAR_TYPES}
_DUNDERS = {"__all__", "__version__", "__array_api_version__", "__array_namespace_info__"}


class _Importable(ModuleType):
    """cloudpickle knows a module only by its exact type."""

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.__name__,)


def install(root: str) -> None:
    for path in *_WRAPPED, *_UNCHANGED:
        module = sys.modules[f"{root}.{path}"] = ModuleType(f"{root}.{path}")
        module.__spec__ = ModuleSpec(module.__name__, None)
        _mirror(module, f"numpy.{path}")
    sys.modules[f"{root}.emath"] = sys.modules[f"{root}.lib.scimath"]
    _mirror(sys.modules[root], "numpy")
    types = {n: _type(x) for n, x in vars(np).items() if type(x) is type and x in _TYPES}
    sys.modules[root].__class__ = type("module", (_Importable,), types)


def _mirror(module: ModuleType, source: str) -> None:
    def __getattr__(name: str) -> Any:
        if name.startswith("_") and name not in _DUNDERS:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        if name == "special" and source == "numpy":  # where SCIPY_ARRAY_API=1 has SciPy look
            return importlib.import_module("dualad.scipy.special")
        value = getattr(importlib.import_module(source), name)
        if not isinstance(value, ModuleType):
            value = stand_in(value)
        elif value.__name__.removeprefix("numpy.") in _WRAPPED:
            value = sys.modules[f"dualad.{value.__name__}"]
        setattr(module, name, value)
        return value

    vars(module).update(
        __getattr__=__getattr__, __dir__=lambda: dir(importlib.import_module(source))
    )


def _type(original: type) -> property:
    """NumPy's own class outside a transform, so that `type(a) is np.ndarray` holds there.

    A name bound by `from dualad.numpy import ...` must serve inside one too.
    """
    replacement = stand_in(original)

    def get(module: ModuleType) -> Any:
        return replacement if state.active or is_importing() else original

    return property(get)
