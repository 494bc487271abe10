"""One evaluation of the user's function on Duals, from seeds to output tangents."""

from __future__ import annotations

import gc
import itertools
import re
import traceback
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualad._dual import Dual, DualArray, Scalar, holds_duals, join, operand, value_of, varies
from dualad._dual.array import owner
from dualad._dual.context import activity
from dualad._errors import BUFFER_ADVICE, RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._structs import Structure, flatten, map_leaves
from dualad._tangents import Tag, Tangent, silent
from dualad._tangents.rows import from_row
from dualad._tangents.tag import refuse_leftover

# Each may add a note to an error, from what the layers above know about where it was raised.
NOTES: list[Callable[[Exception, Any], None]] = []


class Outcome(NamedTuple):
    structure: Structure
    values: list[Any]  # these may share memory with anything
    tangents: list[Tangent | None]
    aux: Any


def as_input(leaf: Any) -> Any:
    """A leaf as floats: a NumPy scalar, an array or a Dual. Not a copy."""
    leaf = operand(leaf)
    if isinstance(leaf, int | float | complex) and not isinstance(leaf, np.generic):
        return np.complex128(leaf) if isinstance(leaf, complex) else np.float64(leaf)
    if isinstance(leaf, DualArray) and not varies(leaf):
        return leaf._value
    return leaf if leaf.dtype.kind in "fc" else leaf.astype(float)


def own_copy(x: Any) -> Any:
    return x.copy("K") if isinstance(x, np.ndarray | DualArray) else x


def seeded(primal: Any, t: Tangent | None) -> Any:
    return join(own_copy(primal), t)


def peel(x: Any, tag: Tag) -> tuple[Any, Tangent | None]:
    """An output leaf's primal and tangent. Whatever else varies in it must still be running."""
    if isinstance(x, np.ndarray) and x.dtype == object:
        x = operand(x)
    if not isinstance(x, Dual):
        return x, None
    tags = x._tags()
    if not all(other.alive for other in tags):
        refuse_leftover()
    if tags and tags[-1].level > tag.level:
        raise DerivativeLostError(
            "The function returned a Dual of a transform that is running in another thread."
        )
    if not tags or tags[-1] is not tag:
        return x if tags else x._value, None
    if isinstance(x, Scalar):
        return x._value if x._lower is None else x._lower, silent().run(from_row, tag, x._row)
    *lower, t = x._layers()
    return owner(x._value, tuple(lower)) if lower else x._value, t


def evaluate(call: Callable[[], Any], tag: Tag, has_aux: bool) -> Outcome:
    """Run `call`, whose inputs carry `tag`, and end the tag's life."""
    try:
        with activity(True):
            output, aux = call(), None
            if has_aux:
                if not isinstance(output, tuple | list) or len(output) != 2:
                    raise TypeError(
                        "With has_aux=True the function must return a pair (output, aux), "
                        f"not {describe(output)}."
                    )
                output, aux = output
                aux = map_leaves(lambda x: _without(x, tag), aux)
                _refuse_hidden(aux, "aux", tag)
            leaves, structure = flatten(output, "output", output=True)
        pairs = [peel(x, tag) for x in leaves]
        return Outcome(structure, [p[0] for p in pairs], [p[1] for p in pairs], aux)
    except Exception as error:
        better = _explained(error)
        _point_to_scipy_wrappers(better, error)
        for add_note in NOTES:
            add_note(better, error.__traceback__)
        if better is error:
            raise
        raise better.with_traceback(error.__traceback__) from None
    finally:
        tag.close()


def _without(x: Any, tag: Tag) -> Any:
    return own_copy(peel(x, tag)[0]) if holds_duals(x) else x


def stop_gradient(tree: Any) -> Any:
    """The same values as plain NumPy data, with every derivative dropped on purpose.

    >>> import dualad
    >>> float(dualad.grad(lambda x: x * dualad.stop_gradient(x))(3.0))
    3.0
    """
    result = map_leaves(lambda x: own_copy(value_of(x)), tree)
    _refuse_hidden(result, "stop_gradient")
    return result


_OPAQUE = (np.ndarray, np.generic, str, float, int, type, types.ModuleType, types.FunctionType)


def _refuse_hidden(tree: Any, who: str, tag: Tag | None = None) -> None:
    """Look a few references deep into the objects that `map_leaves` cannot rebuild."""
    level, seen = [tree], set()
    for _ in range(6):
        level = [x for x in level if not isinstance(x, _OPAQUE) and id(x) not in seen]
        seen.update(map(id, level))
        if any(varies(x) and (tag is None or tag in x._tags()) for x in level):
            raise TypeError(
                f"{who} cannot reach a Dual inside an object that it does not know how to rebuild. "
                "Use a tuple, list, dict or dataclass, or call stop_gradient on the attribute."
            )
        level = gc.get_referents(*(x for x in level if not isinstance(x, Dual)))


def describe(x: Any) -> str:
    if isinstance(x, np.ndarray | np.generic | Dual):
        return f"an array of shape {x.shape}" if x.ndim else f"a {x.dtype} scalar"
    return "None" if x is None else f"a {type(x).__name__}"


_ABOUT_INDICES = re.compile(
    r"'(Double|RealScalar)' object cannot be interpreted as an integer|not (Double|RealScalar)$"
    r"|^only integers, slices|^arrays used as indices|^slice indices must be integers"
)
_ABOUT_OBJECTS = re.compile(
    r"dtype\('O'\)|[Oo]bject arrays|dtype.{0,2}object|object.{0,2}dtype|numpy\.object_|ObjectDType"
    r"|loop of ufunc does not|not supported for the input types|No loop matching|data type .*object"
    r"|'float' object has no attribute|Error setting single item"
)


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
            "SciPy's own functions cannot carry a derivative. Its solvers and linear algebra have "
            "versions that can in dualad.scipy, under the same names: for example, "
            f"`from dualad.scipy.linalg import solve`.\n{text}",
        )


def _explained(error: Exception) -> Exception:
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
    elif re.search(r"unhashable type: '(Double|RealScalar|ComplexScalar)'", text):
        return DerivativeLostError(
            f"{text}: a Dual cannot be a key, since a cache would then return another call's "
            "derivative. Call the function behind the cache (f.__wrapped__ for functools' caches), "
            f"and compare with == in place of `in {{...}}`. {VALUE_ADVICE}"
        )
    elif "DualArray" in text or "__array__ method not producing" in text:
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
