"""Other people's arrays. They are known by the package of their class, so none is imported."""

import functools
from typing import Any

import numpy as np

# The types of Python, NumPy and dualad that have been met, so that the usual call costs a look-up.
ORDINARY: set[type] = set()


@functools.lru_cache(256)
def package_of(kind: type) -> str | None:
    packages = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    return next((name for name in packages if name in ("xarray", "pint", "pandas")), None)


def wraps_duals(kind: type) -> bool:
    """Whether such an object holds a Dual as its data, and so has the first say (NEP 13)."""
    return package_of(kind) in ("xarray", "pint") or hasattr(kind, "wraps_duals")


def is_table(x: object) -> bool:
    kind: type = type(x)
    return package_of(kind) == "pandas"


def unlabelled(x: Any) -> Any:
    """The data of a pandas or xarray object, which is all that NumPy's functions read of it."""
    kind: type = type(x)
    package = package_of(kind)
    if not package and str(kind.__module__).partition(".")[0] in ("builtins", "numpy", "dualad"):
        ORDINARY.add(kind)
    if not hasattr(kind, "__array__"):
        return x
    if package == "xarray" and hasattr(kind, "data"):
        return x.data
    if package != "pandas":
        return x
    array = np.array(x)  # a copy, since pandas may later write behind a view that is read-only
    if array.dtype.kind not in "biufcO" or (array.dtype == object and _holds_text(array)):
        raise TypeError(
            f"A Dual cannot be combined with a {type(x).__name__} that holds more than numbers. "
            "Select the numeric columns first."
        )
    return array


def _holds_text(array: np.ndarray) -> bool:
    return not all(hasattr(type(item), "__float__") for item in array.flat)
