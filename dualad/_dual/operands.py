"""Taking Duals apart for a rule, and putting its result together."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual.array import DualArray, owner
from dualad._dual.dual import Dual
from dualad._dual.flat import Flat
from dualad._dual.interop.neighbours import unlabelled
from dualad._dual.memory.cell import Layers
from dualad._dual.scalar import ComplexScalar, Double, Scalar, scalar
from dualad._tangents import HAND_MADE, Tag, Tangent, iota, silent
from dualad._tangents.carrier import tags_on
from dualad._tangents.interpreter import Interpreter
from dualad._tangents.lifetime import refuse_leftover
from dualad._tangents.numeric import Array, widened
from dualad._tangents.tag import OVERSEERS, Row

T = TypeVar("T")

_ARRAYS = np.ndarray, DualArray
_READY = {DualArray, Double, float, int, bool, complex, np.float64, type(None)}
_NUMBERS = {float, int, bool, complex, np.float64, np.int64}


def varies(x: object) -> TypeGuard[Dual]:
    return isinstance(x, Dual) and bool(x._tags())


@overload
def value_of(x: Array) -> Array: ...
@overload
def value_of(x: T) -> T: ...
def value_of(x: object) -> object:
    """The plain value of a Dual, or of a list or object array that holds some. Not a copy."""
    if type(x) is Double:
        return x._value
    if isinstance(x, list | tuple | np.ndarray | Flat) and holds_duals(x):
        x = operand(x)
    return x._look() if isinstance(x, Dual) else x


def values_of(x: Any, read: Callable[[Array], Array] = value_of) -> Any:
    """x as a plain call would have it, in the same nest of lists and tuples, ragged or not."""
    if not holds_duals(x):
        return x
    if type(x) in (list, tuple):
        return type(x)(values_of(part, read) for part in x)
    return read(operand(x))


def order_of(*xs: object) -> int:
    """How many times these are being differentiated."""
    return sum(tag.order for tag in {tag for x in xs if isinstance(x, Dual) for tag in x._tags()})


def holds_duals(x: object) -> bool:
    """Whether x is a Dual, or a nest of lists, tuples and object arrays with one in it."""
    if isinstance(x, np.ndarray):
        return x.dtype == object and any(map(holds_duals, x.flat))
    if isinstance(x, list | tuple):
        return not set(map(type, x)) <= _NUMBERS and any(map(holds_duals, x))
    return isinstance(x, Dual | Flat)


def operand(x: Any) -> Array:
    """x as a Dual, a plain ndarray or a number. Python numbers stay, to keep their weak dtype."""
    kind = type(x)
    if kind in _READY or isinstance(x, Dual | np.generic):
        return x
    if kind is np.ndarray:
        return _gather(x.ravel().tolist()).reshape(x.shape) if x.dtype == object else x
    if isinstance(x, list | tuple):
        return _gather(x) if holds_duals(x) else np.asarray(x)
    if kind is Flat:
        return x.copy()
    if x.__class__ is np.ndarray:  # it stands for one, while `jit` captures
        return x
    if isinstance(x, int | float | complex):
        return x  # type: ignore[return-value]
    if isinstance(x, numbers.Real):
        return float(x)  # type: ignore[return-value]
    if hasattr(x, "tocoo"):
        raise TypeError(
            f"A Dual can meet a sparse {kind.__name__} only through an operator, as in A @ x or "
            "x * A. For anything else, use dualad.scipy.sparse or A.toarray()."
        )
    if hasattr(kind, "wraps_duals"):  # a mask that varies, while a pattern is sought
        return x.astype(float)
    if (data := unlabelled(x)) is not x:
        return operand(data)
    if hasattr(x, "__array_ufunc__") and not isinstance(x, np.memmap):
        raise TypeError(
            f"A Dual cannot be combined with a {kind.__name__} here, because the result would not "
            "behave as one. Convert it to a plain ndarray first: np.asarray(a), a.filled(...) "
            "or a.magnitude."
        )
    array = np.asarray(x)
    if array.dtype == object and not array.ndim:
        raise TypeError(f"A Dual cannot be combined with a {kind.__name__}")
    return operand(array)


def as_array(x: object) -> Array:
    """What np.asarray would be if it kept Duals: an array Dual or a plain ndarray."""
    if type(x) is DualArray:
        return x
    x = operand(x)
    if isinstance(x, Dual):
        return x._as_array()
    if isinstance(x, np.ndarray):
        return x
    return x[...] if isinstance(x, np.generic) else np.asarray(x)  # a captured scalar stays one


def _gather(items: Sequence[object]) -> Array:
    if all(type(x) in _NUMBERS or isinstance(x, Scalar | np.generic) for x in items):
        return from_scalars(items)
    if any(x is None for x in items):
        raise TypeError("A Dual cannot share an array with None. Use np.nan for what is missing.")
    return np.stack([operand(x) for x in items])


def from_scalars(items: Sequence[object]) -> Array:
    """A vector from numbers and scalar Duals."""
    value = np.array([x._value if isinstance(x, Scalar) else x for x in items])
    rows: dict[Tag, list[Row]] = {}
    for i, x in enumerate(items):
        while isinstance(x, Scalar):
            column = rows.get(x._tag) or rows.setdefault(x._tag, [x._tag.zero_row] * len(items))
            column[i] = x._row
            x = x._lower
    tags = sorted(rows, key=lambda tag: tag.level)
    layers = tuple(
        [silent().run(tag.from_rows, rows[tag], value.dtype.kind == "c") for tag in tags]
    )
    return owner(value, layers) if layers else value


def split(args: Sequence[object]) -> tuple[Tag | None, list[Array], list[Tangent | None]]:
    """The newest tag among operands, and each one's primal and tangent with respect to it.

    A primal shares the operand's memory. It may be a Dual of an older tag, so rules nest.
    """
    primals: list[Any] = list(args)
    tangents: list[Any] = [None] * len(args)
    tag = None
    for i, x in enumerate(args):
        if type(x) not in _READY:
            x = primals[i] = operand(x)
        if type(x) is DualArray:
            layers = x._layers()
            own = layers[-1].tag if layers else tag
            if len(layers) == 1:  # the usual operand, which is taken apart at once
                tangents[i] = layers[0]
        else:
            own = x._tag if isinstance(x, Scalar) else tag
        if own is not tag and (tag is None or own.level > tag.level):  # type: ignore[union-attr]
            tag = own
    if tag is not None and not tag.alive:
        refuse_leftover()
    for i, t in enumerate(tangents):
        x = primals[i]
        primals[i], tangents[i] = (x._value, t) if t and t.tag is tag else peel(x, tag)
    return tag, primals, tangents


def interpreter_for(newest: Tag, operands: Sequence[object]) -> Interpreter | None:
    """The one that takes over a step. There is none unless `newest.interpreter or OVERSEERS`."""
    if newest.interpreter:
        return newest.interpreter
    tags = [tag for x in operands for tag in tags_on(x) if tag in OVERSEERS]
    return max(tags, key=lambda tag: tag.level).interpreter if tags else None


def peel(x: Any, tag: Tag | None) -> tuple[Array, Any]:
    """The primal and tangent of x, or x and None if `tag` is not its newest."""
    if type(x) is DualArray:
        layers = x._layers()
        if layers and layers[-1].tag is tag:
            return owner(x._value, layers[:-1]) if len(layers) > 1 else x._value, layers[-1]
        return x if layers else x._value, None
    if isinstance(x, Scalar) and x._tag is tag:
        t = x._tag.from_row(x._row, type(x) is ComplexScalar)
        return x._value if x._lower is None else x._lower, t
    return x, None


def join(primal: Array, t: Tangent | None) -> Array:
    """The Dual with this primal, which must be new memory, and a tangent of a newer tag."""
    if t is None:
        return constant(primal)
    if t.shape != primal.shape:
        t = t.broadcast_to(primal.shape)
    if type(primal) is np.ndarray:
        return owner(primal, (t,))
    if type(primal) is DualArray:
        return owner(primal._value, (*primal._layers(), t))
    return scalar(primal, t.tag, t.element(0))


def layered(value: Array, layers: Layers) -> Array:
    """The Dual with a plain value, which must be new memory, and a tangent for each tag."""
    if type(value) is np.ndarray:
        return owner(value, layers)
    for t in layers:
        value = scalar(value, t.tag, t.element(0))
    return value


def constant(value: T) -> T:
    """A new float array as a buffer that can take derivatives; anything else as it is."""
    if type(value) is np.ndarray and value.dtype.kind in "fc":  # type: ignore[attr-defined]
        return owner(value, ())  # type: ignore[arg-type, return-value]
    return value


def own_copy(x: T) -> T:
    """A copy of an array, plain or Dual. Scalars cannot be written to, and need none."""
    return x.copy("K") if isinstance(x, _ARRAYS) else x  # type: ignore[return-value]


def numbered(value: np.ndarray) -> np.ndarray:
    """The flat position of each entry, laid out in memory in the same order. Read only."""
    positions = iota(value.size).reshape(value.shape)
    if value.flags.c_contiguous:
        return positions
    layout = np.empty_like(value, np.intp)
    layout[...] = positions
    return layout


def hand_made(primal: ArrayLike, tangent: ArrayLike) -> Dual:
    if any(map(varies, (operand(primal), operand(tangent)))):
        raise TypeError(
            "Hand-made Duals do not nest. Use dualad.jvp for derivatives of derivatives."
        )
    value, data = np.array(value_of(primal)), np.array(value_of(tangent))
    for name, x in ("primal", value), ("tangent", data):
        if x.dtype.kind not in "iufc":
            raise TypeError(f"The {name} of a Dual must be numeric, not {x.dtype}")
    if data.shape != value.shape:
        raise ValueError(f"The tangent has shape {data.shape}, but the primal has {value.shape}")
    if data.dtype.kind == "c" != value.dtype.kind:
        raise TypeError("A real primal cannot have a complex tangent")
    value = value if value.dtype.kind in "fc" else value.astype(float)
    t = HAND_MADE.given(widened(data)[..., None])
    return join(value if value.ndim or isinstance(primal, np.ndarray) else value[()], t)  # type: ignore[return-value]
