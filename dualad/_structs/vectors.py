"""The public functions on whole trees: their zero, their constant, a step, and one flat vector."""

import copy
import functools
import itertools
import math
from typing import Any, TypeVar

import numpy as np

from dualad._dual import Dual, own_copy, plain, value_of
from dualad._dual.context import capturable, state
from dualad._structs.structure import Structure
from dualad._structs.tangent_vector import as_numeric, type_name
from dualad._structs.trees import flatten
from dualad._structs.walk import map_leaves, refuse_hidden
from dualad._tangents.numeric import Array

T = TypeVar("T")
_FLOAT64 = np.dtype(np.float64)
_Spec = tuple[tuple[int, ...] | None, np.dtype]  # A leaf's shape, None for a scalar, and dtype.


def zero_tangent(tree: object) -> Any:
    """Return the tangent of `tree` that is zero everywhere, as plain NumPy data.

    A leaf that cannot vary, such as a string, has the tangent `None`.

    >>> import numpy as np, dualad
    >>> dualad.zero_tangent({"weights": np.ones(2), "name": "first"})
    {'weights': array([0., 0.]), 'name': None}
    """
    leaves, structure = flatten(tree, "tree", check=False)
    specs = map(_spec, _numeric_leaves(leaves, structure))
    return structure.tangent([t.type(0) if s is None else np.zeros(s, t) for s, t in specs])


@capturable
def stop_gradient(tree: object) -> Any:
    """Return the same values as plain NumPy data, with every derivative dropped on purpose.

    Use it for a value that is meant as a constant, or that is only logged or plotted.

    >>> import dualad
    >>> float(dualad.grad(lambda x: x * dualad.stop_gradient(x))(3.0))
    3.0
    """
    result = map_leaves(lambda x: own_copy(value_of(x)), tree)
    refuse_hidden(result, "stop_gradient")
    return result


def move(tree: T, by: object) -> T:
    """Return a new tree, which is `tree` plus the tangent `by`.

    Where `by` is `None`, nothing moves. Float leaves keep their dtype, and what a struct derives
    from its fields is computed again.

    >>> import dualad
    >>> @dualad.differentiable
    ... class Point:
    ...     x: float
    ...     y: float
    >>> dualad.move(Point(1.0, 2.0), by=Point.TangentVector(x=0.5, y=None))
    Point(x=1.5, y=2.0)
    """
    leaves, structure = flatten(tree, "tree")
    moved = []
    steps = structure.match(by, "by")
    for i, (leaf, step) in enumerate(zip(_numeric_leaves(leaves, structure), steps)):
        if step is None:
            moved.append(copy.copy(leaves[i]))
            continue
        shape, dtype = _spec(leaf)
        step = as_numeric(step)
        if _kind(step) not in ("iufc" if dtype.kind == "c" else "iuf"):
            expected = "a number or an array" if _kind(step) != "c" else "real, as its leaf is"
            found = getattr(step, "dtype", type_name(type(step)))
            raise TypeError(f"{structure.paths('by')[i]} must be {expected}, not {found}.")
        if getattr(step, "shape", ()) != (shape or ()):
            raise ValueError(
                f"{structure.paths('by')[i]} must have shape {shape or ()}, "
                f"not {getattr(step, 'shape', ())}."
            )
        moved.append(_add(leaf, step, shape, dtype))
    return structure.build(moved)


def _add(leaf: Any, step: Any, shape: tuple[int, ...] | None, dtype: np.dtype) -> object:
    builtin = not isinstance(leaf, np.ndarray | np.generic | Dual)
    total = _cast((leaf * dtype.type(1) if builtin else _cast(leaf, dtype)) + step, dtype)
    if isinstance(total, Dual):
        return total
    if builtin:
        return total.item()
    return np.asarray(total) if shape == () else total


def ravel(tree: Any) -> tuple[Any, Any]:
    """Return `(flat, unravel)`: the leaves that can vary as one vector, and the way back.

    Use it for code that wants a vector, such as SciPy's optimizers. Fields come in order, and dict
    keys sorted. Both directions work on Duals and on tangents. Given a vector with the dtype of
    `flat`, the function `unravel` restores each leaf's own float dtype.

    >>> import numpy as np, dualad
    >>> flat, unravel = dualad.ravel({"w": np.array([1.0, 2.0]), "b": 3.0})
    >>> flat
    array([3., 1., 2.])
    >>> unravel(10 * flat)
    {'w': array([10., 20.]), 'b': np.float64(30.0)}
    """
    leaves, structure = flatten(tree, "tree")
    leaves = _numeric_leaves(leaves, structure)
    specs = [_spec(leaf) for leaf in leaves]
    dtype = np.result_type(*{dtype for _, dtype in specs}) if specs else _FLOAT64
    pieces = []
    for scalars, run in itertools.groupby(zip(leaves, specs), lambda pair: pair[1][0] is None):
        items = [leaf for leaf, _ in run]
        if not scalars:
            pieces += [_cast(item.reshape(-1), dtype) for item in items]
        elif state.capture or any(isinstance(item, Dual) for item in items):
            pieces.append(_cast(np.stack(items), dtype))
        else:
            pieces.append(np.array(items, dtype))
    flat = np.concatenate(pieces) if pieces else np.zeros(0)
    return flat, functools.partial(_unravel, structure, specs, flat.shape, dtype)


def _unravel(
    structure: Structure, specs: list[_Spec], size: tuple[int], dtype: np.dtype, flat: object
) -> Any:
    flat = as_numeric(flat)
    if _kind(flat) not in "iufc":
        found = getattr(flat, "dtype", type(flat).__name__)
        raise TypeError(f"unravel takes a vector of numbers, not {found}.")
    if getattr(flat, "shape", ()) != size:
        found = getattr(flat, "shape", ())
        raise ValueError(f"unravel takes a vector of length {size[0]}, not one of shape {found}.")
    restore = flat.dtype == dtype
    flat = _cast(flat, _spec(flat)[1])
    leaves, start = [], 0
    for shape, own in specs:
        if shape is None:
            leaf, start = flat[start], start + 1
        else:
            stop = start + math.prod(shape)
            leaf, start = flat[start:stop].reshape(shape).copy(), stop
        if restore and own != dtype:
            leaf = (leaf if own.kind == "c" else leaf.real).astype(own)
        leaves.append(leaf)
    return structure.build(leaves)


def _numeric_leaves(leaves: list[object], structure: Structure) -> list[Any]:
    """The leaves, with each object array turned into an array or a Dual."""
    leaves = list(leaves)
    for i, leaf in enumerate(leaves):
        if type(leaf) is np.ndarray and leaf.dtype == object:
            leaves[i] = as_numeric(leaf)
            if _kind(leaves[i]) not in "iufc":
                path = structure.paths("tree")[i]
                raise TypeError(f"{path} is an object array that holds more than numbers.")
    return leaves


def _kind(x: object) -> str:
    """NumPy's letter for the kind of data in `x`."""
    if isinstance(x, np.ndarray | np.generic | Dual):
        return x.dtype.kind
    return "f" if isinstance(x, int | float) else "c" if isinstance(x, complex) else "O"


def _spec(leaf: object) -> _Spec:
    value = plain(leaf)
    if isinstance(value, np.ndarray | np.generic):
        dtype = value.dtype if value.dtype.kind in "fc" else _FLOAT64
        return value.shape if isinstance(value, np.ndarray) else None, dtype
    return None, np.dtype(complex) if isinstance(value, complex) else _FLOAT64


def _cast(x: Array, dtype: np.dtype) -> Array:
    return x if x.dtype == dtype else x.astype(dtype)
