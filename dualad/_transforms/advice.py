"""Adding the way out to an error that a Dual caused in someone else's code."""

import itertools
import re
import traceback
from collections.abc import Callable
from typing import Any

from dualad._errors import BUFFER_ADVICE, RULE_ADVICE, VALUE_ADVICE, DerivativeLostError

# Each may add a note to an error, from what the layers above know about where it was raised.
NOTES: list[Callable[[Exception, Any], None]] = []

_ABOUT_INDICES = re.compile(
    r"'(Double|Float|RealScalar)' object cannot be interpreted as an integer"
    r"|not (Double|Float|RealScalar)$"
    r"|^only integers, slices|^arrays used as indices|^slice indices must be integers"
)
_ABOUT_OBJECTS = re.compile(
    r"dtype\('O'\)|[Oo]bject arrays|dtype.{0,2}object|object.{0,2}dtype|numpy\.object_|ObjectDType"
    r"|loop of ufunc does not|not supported for the input types|No loop matching|data type .*object"
    r"|'float' object has no attribute|Error setting single item"
)


def explained(error: Exception) -> Exception:
    """The error to raise in place of this one, which may be the same with more to say."""
    better = _with_advice(error)
    _point_to_scipy_wrappers(better, error)
    for add_note in NOTES:
        add_note(better, error.__traceback__)
    return better


def _point_to_scipy_wrappers(better: Exception, error: Exception) -> None:
    """If the user's code handed a Dual to SciPy itself, say so before any other advice."""
    text = str(better)
    about_duals = _ABOUT_OBJECTS.search(text) or "not a proper array of floats" in text
    if "dualad.scipy" in text or not (about_duals or isinstance(better, DerivativeLostError)):
        return
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames]
    pairs = itertools.pairwise(packages)
    if any(called == "scipy" and caller not in ("scipy", "dualad") for caller, called in pairs):
        better.args = (
            "SciPy's compiled code cannot carry a derivative. Its common solvers and linear "
            "algebra have versions that can, as in `from dualad.scipy.linalg import solve`; a "
            f"function that has none there needs a dualad.custom_derivative.\n{text}",
        )


def _with_advice(error: Exception) -> Exception:
    """Our own error if NumPy wrapped it, and the ways out if it refused an object array."""
    if isinstance(error, DerivativeLostError):
        return error
    cause, text = error.__cause__ or error.__context__, str(error)
    if isinstance(cause, DerivativeLostError):
        if isinstance(error, SystemError) or text.startswith("setting an array element"):
            return DerivativeLostError(*cause.args)
        advice = str(cause)
    elif _ABOUT_OBJECTS.search(text):
        advice = (
            "np.array and np.asarray turn Duals into an object array, which much of NumPy and "
            f"SciPy refuses. {BUFFER_ADVICE}"
        )
        if isinstance(error, TypeError) or text.startswith("Error setting"):
            return DerivativeLostError(f"{text}\n{advice}")
    elif re.search(r"unhashable type: '(Double|Float|RealScalar|ComplexScalar)'", text):
        return DerivativeLostError(
            f"{text}: a Dual cannot be a key, since a cache would then return another call's "
            "derivative. Call the function behind the cache (f.__wrapped__ for functools' caches), "
            f"and compare with == in place of `in {{...}}`. {VALUE_ADVICE}"
        )
    elif re.search("DualArray|__array__ method not producing|incompatible function arg", text):
        advice = (
            "This code insists on a real ndarray. Give it np.asarray(a), with NumPy's own asarray, "
            f"if a is constant. {VALUE_ADVICE} {RULE_ADVICE}"
        )
    elif _ABOUT_INDICES.search(text):
        advice = (
            "Integers in a differentiated argument are taken as floats. Pass indices and counts "
            "in another argument or in an `int` field of a struct, or write int(x)."
        )
    elif "read-only" in text and isinstance(error, ValueError):
        advice = f"If this array is np.asarray of a Dual, it is a snapshot. {BUFFER_ADVICE}"
    else:
        return error
    if error.args == (text,) and advice not in text:
        error.args = (f"{text}\n{advice}",)
    elif advice not in text:
        error.add_note(advice)
    return error
