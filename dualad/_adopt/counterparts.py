"""What serves for a SciPy function: its wrapper in dualad.scipy, or its twin in NumPy."""

import functools
import importlib
import inspect
from typing import Any

import numpy as np

from dualad._dual import holds_duals, operand, value_of
from dualad._dual.context import activity

_WRAPPED = ("linalg", "special", "integrate", "optimize", "interpolate", "sparse.linalg")
PATHS = (*_WRAPPED, "fft")

_TRANSFORMS = [f"{i}{r}fft{n}" for i in ("", "i") for r in ("", "r") for n in ("", "2", "n")]
_TWINS: dict[tuple[str, str], Any] = {
    **{("fft", name): getattr(np.fft, name) for name in (*_TRANSFORMS, "hfft", "ihfft")},
    **{("linalg", name): getattr(np.linalg, name) for name in ("inv", "det", "norm", "svd")},
    ("linalg", "svdvals"): np.linalg.svdvals,
    ("linalg", "eigvalsh"): np.linalg.eigvalsh,
    ("linalg", "pinv"): functools.partial(np.linalg.pinv, rtol=None),
}
# Options that mean the same in both, and options that cannot change the result.
_SHARED = {"n", "s", "axis", "axes", "norm", "ord", "keepdims", "full_matrices", "compute_uv"}
_IDLE = {"overwrite_a", "overwrite_x", "check_finite", "workers"}


def counterpart(path: str, function: Any) -> Any:
    name = function.__name__
    if path in _WRAPPED:
        with activity(False):
            ours = importlib.import_module(f"dualad.scipy.{path}")
        if name in ours.__all__:
            return getattr(ours, name)
    twin = _TWINS.get((path, name))
    return twin and functools.partial(_by_numpy, function, twin)


def _by_numpy(function: Any, twin: Any, /, *args: Any, **kwargs: Any) -> Any:
    if holds_duals((*args, *kwargs.values())):
        (_, x), *given = inspect.signature(function).bind(*args, **kwargs).arguments.items()
        options = {name: value for name, value in given if name not in _IDLE}
        if options.keys() <= _SHARED:
            with activity(False):  # SciPy's own errors come first
                function(np.array(value_of(x)), **dict(given))
            for name in "s", "axes":  # NumPy takes no bare integer for these
                if isinstance(options.get(name), int | np.integer):
                    options[name] = [options[name]]
            return twin(operand(x), **options)
    return function(*args, **kwargs)
