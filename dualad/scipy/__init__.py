"""SciPy's functions with derivatives, under SciPy's own module paths and signatures.

With plain arguments, each function gives SciPy's result. Solvers are differentiated at their
solution, not through their iterations. The `__all__` of each module lists the names that carry
derivatives, each with an example in its docstring. Any other name is SciPy's own.

>>> import dualad, dualad.scipy
>>> def width(a):
...     return dualad.scipy.stats.norm(scale=a).ppf(0.975)
>>> print(f"{dualad.grad(width)(4.0):.2f}")
1.96
"""

import importlib
from typing import Any

__all__ = [
    "fft",
    "integrate",
    "interpolate",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "sparse",
    "spatial",
    "special",
    "stats",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    if name.startswith("_") and name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("scipy"), name)
