"""Adding the way out to an error that a Dual caused in someone else's code."""

import importlib
import itertools
import os
import re
import traceback
from collections.abc import Callable
from types import FrameType, TracebackType

import numpy as np

from dualad._errors import (
    BUFFER_ADVICE,
    PACKAGE,
    RULE_ADVICE,
    SHUFFLE_ADVICE,
    VALUE_ADVICE,
    DerivativeLostError,
)
from dualad._frames import module_of
from dualad._structs import holds_varying

# Each may add a note to an error, from what the layers above know about where it was raised.
NOTES: list[Callable[[Exception, TracebackType | None], None]] = []

_SHARED = ("dualad", "numpy", "scipy")
_EXPLAINED = "_dualad_explained"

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
    if _EXPLAINED in vars(error):  # each transform of a nest comes here
        shorten(error)
        return error
    said = _said(error)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    better = _with_advice(error, frames)
    _point_to_scipy_wrappers(better, frames)
    for add_note in NOTES:
        add_note(better, error.__traceback__)
    if isinstance(better, DerivativeLostError) or _said(better) != said:
        vars(better)[_EXPLAINED] = True
        _trim(error.__traceback__)
    return better


def shorten(error: Exception) -> None:
    """Take out the frames of ours that an error has passed since it was explained."""
    if _EXPLAINED in vars(error):
        _trim(error.__traceback__)


def _said(error: Exception) -> str:
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def _package(frame: FrameType) -> str:
    return module_of(frame).partition(".")[0]


def _trim(trace: TracebackType | None) -> None:
    """End a traceback at the user's line, and leave our own frames out of it.

    The message says what to write there, and the frames below it would add nothing.
    """
    entries = []
    while trace is not None:
        entries.append(trace)
        trace = trace.tb_next
    kept = entries[:1] + [entry for entry in entries[1:] if _package(entry.tb_frame) != "dualad"]
    while len(kept) > 1 and _package(kept[-1].tb_frame) in _SHARED:
        kept.pop()
    for entry, below in itertools.zip_longest(kept, kept[1:]):
        entry.tb_next = below


def _wrappers_for(frame: FrameType) -> str | None:
    """The module of dualad.scipy that serves for the one of SciPy's in which this frame runs."""
    parts = module_of(frame).partition("._")[0].split(".")
    while not os.path.isdir(os.path.join(PACKAGE, *parts)):
        parts.pop()
    return ".".join(["dualad", *parts]) if len(parts) > 1 else None


def _unserved_distribution(frame: FrameType) -> str | None:
    """If this is a method of a distribution that dualad.scipy.stats lacks, the name of that."""
    owner = frame.f_locals.get("self")
    owner = getattr(owner, "dist", owner)
    name, _, suffix = type(owner).__name__.rpartition("_")
    if suffix not in ("gen", "frozen") or not type(owner).__module__.startswith("scipy.stats."):
        return None
    name = getattr(owner, "name", name)
    return None if name in importlib.import_module("dualad.scipy.stats").__all__ else name


def _point_to_scipy_wrappers(error: Exception, frames: list[FrameType]) -> None:
    """If the user's code handed a Dual to SciPy itself, say so before any other advice."""
    text = str(error)
    entries = [
        (i, called)
        for i, (caller, called) in enumerate(itertools.pairwise(frames))
        if _package(called) == "scipy" and _package(caller) not in ("scipy", "dualad")
    ]
    if "dualad.scipy" in _said(error) or not entries:
        return
    start, entry = entries[-1]
    in_scipy = all(_package(frame) in _SHARED for frame in frames[start + 1 :])
    about_duals = _ABOUT_OBJECTS.search(text) or "not a proper array of floats" in text
    about_duals = about_duals or isinstance(error, DerivativeLostError)
    if not (about_duals or (in_scipy and holds_varying([*entry.f_locals.values()]))):
        return
    if name := _unserved_distribution(entry):
        error.args = (
            f"scipy.stats.{name} is not among the distributions that carry derivatives, which "
            "dualad.scipy.stats.__all__ lists. Write out its formula with NumPy and scipy.special.",
        )
        return
    homes = (_wrappers_for(frame) for frame in frames[start + 1 :] if _package(frame) == "scipy")
    home = next(filter(None, homes), None)
    advice = "SciPy's own code was given a Dual. " + (
        f"The functions in {home}.__all__ carry derivatives, and take the same arguments; one "
        "that is not there may need a dualad.custom_derivative."
        if home
        else "A function that has no version in dualad.scipy needs a dualad.custom_derivative."
    )
    if error.args == (text,):
        error.args = (f"{advice}\n{text}" if about_duals else f"{text}\n{advice}",)
    else:
        error.add_note(advice)


def _builds_a_subclass(error: Exception, frames: list[FrameType]) -> bool:
    if re.search("bytes-like object.*(Dual|Double)|cannot construct an object array", str(error)):
        return any(frame.f_code.co_name == "__new__" for frame in frames)
    kinds = frames[-2].f_locals if len(frames) > 1 and frames[-2].f_code.co_name == "view" else {}
    return any(isinstance(x, type) and issubclass(x, np.ndarray) for x in kinds.values())


def _with_advice(error: Exception, frames: list[FrameType]) -> Exception:
    """Our own error if NumPy wrapped it, and the ways out if it refused an object array."""
    if _builds_a_subclass(error, frames):
        return DerivativeLostError(
            "A subclass of ndarray cannot hold a derivative, because its memory is NumPy's. Do "
            "this step on the array itself, as the package's functions on plain arrays often can, "
            f"or keep the array in an attribute of an ordinary class. {RULE_ADVICE}"
        )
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
    elif text.startswith("you are shuffling a 'DualArray'"):  # NumPy's warning, made an error
        return DerivativeLostError(SHUFFLE_ADVICE)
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
