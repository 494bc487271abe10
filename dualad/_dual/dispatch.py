"""The keywords `out=` and `where=`, which are the same for every call."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import operands
from dualad._dual.registry import RULES, Rule
from dualad._errors import BUFFER_ADVICE, DerivativeLostError
from dualad._tangents.carrier import plain
from dualad._tangents.numeric import Array
from dualad._types import Casting


def deliver(
    result: Array, out: Array | None, casting: Casting = "unsafe", *, broadcast: bool = False
) -> Array:
    """Write a result into the array given as `out=`, and return that array."""
    if out is None:
        return result
    if not isinstance(out, np.ndarray | operands.DualArray):
        raise TypeError(f"out= must be an array, not {type(out).__name__}")
    shape = np.shape(result)
    if out.shape != (np.broadcast_shapes(shape, out.shape) if broadcast else shape):
        raise ValueError(f"out= has shape {out.shape}, but the result has shape {shape}")
    _check_cast(result, out, casting)
    write(out, ..., result)
    return out


def _check_cast(result: Array, out: Array, casting: Casting) -> None:
    dtype = np.result_type(plain(result))
    if dtype != out.dtype and not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(f"Cannot cast the result from {dtype!r} to {out.dtype!r} by {casting!r}")


def write(target: Array, key: Any, new: ArrayLike) -> None:
    """target[key] = new, where the target may be a plain array."""
    new = operands.operand(new)
    if type(target) is not np.ndarray:
        operands.operand(target)  # refuses a masked array, whose mask this write would change
    if isinstance(target, operands.DualArray):
        target[key] = new
    elif not operands.varies(new) or target.dtype.kind in "biu":
        target[key] = operands.value_of(new)
    elif target.dtype == object:
        target[key] = np.asarray(new) if new.ndim else new[()]
    else:
        raise DerivativeLostError(
            f"Writing a Dual into a plain ndarray would drop its derivative. {BUFFER_ADVICE}"
        )


def call_with_keywords(
    rule: Rule, ufunc: np.ufunc, method: str, inputs: tuple[object, ...], kwargs: dict[str, Any]
) -> Array | tuple[Array, ...]:
    outs = kwargs.pop("out", None)
    if method not in ("__call__", "outer"):
        if outs and kwargs.get("dtype") is None and outs[0].dtype.kind in "fc":
            kwargs["dtype"] = np.promote_types(outs[0].dtype, operands.operand(inputs[0]).dtype)
        return deliver(rule(*inputs, **kwargs), outs and outs[0])
    outs = outs or (None,) * ufunc.nout
    where = kwargs.pop("where", True)
    casting = kwargs.get("casting", "same_kind")
    if where is True:
        results = rule(*inputs, **kwargs)
        results = results if ufunc.nout > 1 else (results,)
        outs = [deliver(r, out, casting, broadcast=True) for r, out in zip(results, outs)]
        return tuple(outs) if ufunc.nout > 1 else outs[0]

    # Only the selected entries are computed, so the others can neither warn nor leak.
    arrays = [operands.operand(x) for x in inputs]
    if method == "outer":
        arrays[0] = np.reshape(arrays[0], np.shape(arrays[0]) + (1,) * np.ndim(arrays[1]))
        rule = RULES[ufunc]
    where = np.asarray(operands.value_of(where))
    if where.dtype != bool:
        raise TypeError(f"where= must be boolean, not {where.dtype}")
    shape = np.broadcast_shapes(*(np.shape(x) for x in (*arrays, where, *outs) if x is not None))
    where = np.broadcast_to(where, shape)
    chosen = [
        x if type(x) in (int, float, complex) else np.broadcast_to(x, shape)[where] for x in arrays
    ]
    results = rule(*chosen, **kwargs)
    filled = []
    for result, out in zip(results if ufunc.nout > 1 else (results,), outs):
        target = operands.constant(np.zeros(shape, result.dtype)) if out is None else out
        _check_cast(result, target, casting)
        write(target, where, result)
        filled.append(target[()] if out is None and not shape else target)
    return tuple(filled) if ufunc.nout > 1 else filled[0]
