"""`x[key] = new` for an array Dual. The value is written last, so a refusal changes nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualad._dual import operands
from dualad._dual.array import DualArray
from dualad._dual.dual import Dual
from dualad._dual.memory.cell import Layers
from dualad._dual.memory.layout import mirrored
from dualad._dual.memory.overlap import write_overlapping
from dualad._dual.scalar import Scalar
from dualad._errors import SHUFFLE_ADVICE, DerivativeLostError
from dualad._frames import is_storing
from dualad._tangents import silent
from dualad._tangents.tag import OVERSEERS

_BASIC = {int, slice, type(...)}


def assign(x: DualArray, key: Any, new: Any) -> None:
    if OVERSEERS and hasattr(key, "assign_to"):  # a mask that varies, while a pattern is sought
        return key.assign_to(x, new)
    cell, memory = x._cell, x._value
    new = operands.operand(new)
    if type(new) is DualArray and type(key) is int and new._cell is cell and new.ndim:
        _refuse_shuffle(memory[key], new._value)
    tags, value = (new._tags(), new._value) if isinstance(new, Dual) else ([], new)
    cell.admit(tags)
    if not tags and cell.layers == ():
        memory[key] = value
        return
    single = not tags or (isinstance(new, Scalar) and new.dtype.kind in ("f", memory.dtype.kind))
    single = single and not x._part
    if single and type(key) is int and x._route is None and memory.ndim == 1:
        memory[key] = value
        cell.write_element(key if key >= 0 else key + len(memory), new)
        return
    at = x._positions()[key]
    if single and type(at) is not np.ndarray:
        memory[key] = value
        cell.write_element(int(at), new)
        return
    if tags and not isinstance(new, Scalar) and new._cell is cell:
        if _is_same_view(memory[key], value):
            memory[key] = value
            return
        if _may_read_what_it_wrote(memory, key, value):
            if write_overlapping(lambda a, b: a.__setitem__(key, b), x, [new]):
                return
    layers = new._layers() if tags else ()  # before the write, which `new` may overlap
    memory[key] = value
    if at.size:
        at = np.asarray(at)
        if tags and value.size > 1 and (landed := _landed(memory, key, value)) is not None:
            layers = tuple([t.take(landed) for t in layers])
        fits = not tags or (value.shape == at.shape and value.dtype is memory.dtype)
        cell.write(at, layers if fits and not x._part else silent().run(_fitted, x, at, layers))


def _refuse_shuffle(target: np.ndarray, row: np.ndarray) -> None:
    """Refuse NumPy's shuffle, whose `x[i], x[j] = x[j], x[i]` loses row i of a Dual.

    The second of these writes changes nothing, and it comes from compiled code.
    """
    if not is_storing(3) and not _is_same_view(target, row) and target.tobytes() == row.tobytes():
        raise DerivativeLostError(SHUFFLE_ADVICE)


def _is_same_view(a: object, b: np.ndarray) -> bool:
    return type(a) is np.ndarray and a.__array_interface__ == b.__array_interface__


def _may_read_what_it_wrote(memory: np.ndarray, key: Any, value: np.ndarray) -> bool:
    """Whether NumPy ignores an overlap, as it does for a mask or for unequal strides."""
    indices = _indices(key)
    if indices:
        return len(indices) == 1 and indices[0].dtype == bool and indices[0].shape == memory.shape
    target = memory[key]
    return (
        target.ndim == 1
        and target.strides != value.strides[-1:]
        and np.shares_memory(target, value)
    )


def _indices(key: object) -> list[np.ndarray]:
    parts = key if type(key) is tuple else (key,)
    return [np.asarray(p) for p in parts if isinstance(p, np.ndarray | list | tuple | range)]


def _landed(memory: np.ndarray, key: Any, value: np.ndarray) -> np.ndarray | None:
    """Which entry of `value` ended up in each place, where that depends on NumPy's order of work.

    It does with repeated indices that are not in C order. The write is then done again on position
    numbers with the same layout.
    """
    if _BASIC.issuperset(map(type, key if type(key) is tuple else (key,))):
        return None
    indices = _indices(key)
    if all(a.dtype == bool for a in indices) or all(
        a.flags.c_contiguous for a in (value, *indices)
    ):
        return None
    replay = np.empty(memory.shape, np.intp)
    replay[key] = mirrored(value)
    return replay[key]


def _fitted(x: DualArray, at: np.ndarray, layers: Layers) -> Layers:
    """What is written, as the buffer will hold it: broadcast, cast, and with its other part."""
    fitted = {}
    for t in layers:
        if t.shape != at.shape:
            t = t.reshape(t.shape[max(t.ndim - at.ndim, 0) :]).broadcast_to(at.shape)
        t = t if x.dtype.kind == "c" else t.real
        fitted[t.tag] = t.scale(1j) if x._part == "imag" else t
    for t in x._cell.read(at) if x._part else ():
        other = t.real if x._part == "imag" else t.imag.scale(1j)
        fitted[t.tag] = other + fitted.get(t.tag)
    return tuple(sorted(fitted.values(), key=lambda t: t.tag.level))
