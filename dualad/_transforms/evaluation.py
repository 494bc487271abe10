"""One evaluation of the user's function on Duals, from seeds to output tangents."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualad._dual import (
    Dual,
    DualArray,
    holds_duals,
    join,
    operand,
    own_copy,
    peel,
    plain,
    tags_on,
    varies,
)
from dualad._dual.context import activity, state
from dualad._dual.scalar import Double, peel_row
from dualad._errors import DerivativeLostError
from dualad._structs import Structure, flatten, map_leaves
from dualad._structs.walk import refuse_hidden
from dualad._tangents import Tag, Tangent, silent
from dualad._tangents.lifetime import refuse_leftover
from dualad._tangents.numeric import Array
from dualad._transforms.advice import explained

Tree = object  # a number, an array, a struct, or a tuple, list or dict of trees


class Outcome(NamedTuple):
    structure: Structure
    values: list[Array]  # these may share memory with anything
    tangents: list[Tangent | None]
    aux: Tree
    rows: int = 0  # of the Jacobian
    is_scalar: bool = False  # whether the output is one real number

    def copied(self) -> Outcome:
        return self._replace(values=list(map(own_copy, self.values)))

    def value(self) -> Tree:
        """The output, for the caller to own."""
        return self.structure.build(map(own_copy, self.values))


def as_input(leaf: object) -> Array:
    """A leaf as floats: a NumPy scalar, an array or a Dual. Not a copy."""
    if type(leaf) is np.ndarray and leaf.dtype.kind == "f":
        return leaf
    leaf = operand(leaf)
    if isinstance(leaf, int | float | complex) and not isinstance(leaf, np.generic):
        return np.complex128(leaf) if isinstance(leaf, complex) else np.float64(leaf)
    return unwrapped(leaf) if leaf.dtype.kind in "fc" else leaf.astype(float)


def unwrapped(x: Array) -> Array:
    """The plain array behind a Dual that does not vary, and anything else as it is."""
    return plain(x) if type(x) is DualArray and not varies(x) else x


def rows_of(value: Array) -> int:
    """The rows of a Jacobian that an output leaf has: one for each real number in it."""
    value = np.asarray(plain(value))
    return 2 * value.size if value.dtype.kind == "c" else value.size


def seeded(primal: Array, t: Tangent | None) -> Array:
    return join(own_copy(primal), t)


def _output(x: Array, tag: Tag) -> tuple[Array, Tangent | None]:
    """An output leaf's primal and tangent. Whatever else varies in it must still be running."""
    if type(x) is Double and (parts := peel_row(x, tag))[1] is not None:
        return parts[0], tag.from_row(parts[1], False)
    if isinstance(x, np.ndarray) and x.dtype == object:
        x = operand(x)
    for other in tags_on(x):
        if not other.alive:
            refuse_leftover()
        if other.level > tag.level:
            raise DerivativeLostError(
                "The function returned a Dual of a transform that is running in another thread."
            )
    return silent().run(peel, x, tag)


def evaluate(call: Callable[[], Tree], tag: Tag, has_aux: bool) -> Outcome:
    """Run `call`, whose inputs carry `tag`, and end the tag's life."""
    tag.observer = state.notes and state.notes.observer(tag)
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
                refuse_hidden(aux, "aux", tag)
            leaves, structure = flatten(output, "output", output=True)
        values, tangents, rows = [], [], 0
        for x in leaves:
            value, t = _output(x, tag)
            values.append(value)
            tangents.append(t)
            rows += 1 if type(value) is np.float64 else rows_of(value)
        is_scalar = rows == 1 and structure.is_leaf and not getattr(value, "ndim", 0)
        return Outcome(structure, values, tangents, aux, rows, is_scalar)
    except Exception as error:
        better = explained(error)
        if better is error:
            raise
        raise better.with_traceback(error.__traceback__) from None
    finally:
        tag.close()


def _without(x: Any, tag: Tag) -> Tree:
    return own_copy(_output(x, tag)[0]) if holds_duals(x) else x


def describe(x: object) -> str:
    if isinstance(x, np.ndarray | np.generic | Dual):
        return f"an array of shape {x.shape}" if x.ndim else f"a {x.dtype} scalar"
    return "None" if x is None else f"a {type(x).__name__}"
