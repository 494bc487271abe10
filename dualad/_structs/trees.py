"""Taking a tree apart into the leaves that can vary and a `Structure` that holds the rest."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from dualad._dual import Dual, plain, varies
from dualad._dual.interop.neighbours import package_of
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._structs.derived import (
    TreeError,
    check_derived,
    check_integers,
    read_described,
    refuse_bound,
)
from dualad._structs.fields import is_struct, record_of
from dualad._structs.storage import BOOKKEEPING, read
from dualad._structs.structure import (
    DictNode,
    Leaf,
    SequenceNode,
    Static,
    StructNode,
    Structure,
    is_static_leaf,
)
from dualad._structs.walk import ATOMS, find_duals, has_fields, map_leaves

_LEAF = Leaf()
_NUMBERS = frozenset({float, int, complex, np.float64, np.float32})
_SHORT_TUPLES = [SequenceNode(tuple, [_LEAF] * n) for n in range(9)]
# For each package, how to get the numbers of its array x, and how to put others, v, in their place.
_RECIPES = {
    "pint": ("x.magnitude", "v * x.units"),
    "xarray": ("x.values", "x.copy(data=v)"),
    "pandas": ("x.to_numpy()", "dict(zip(x.keys(), v.T))"),  # pandas cannot hold a varying array
}
_DATASET_RECIPE = "{name: x[name].values for name in x}", "x.copy(data=v)"


def flatten(
    tree: object, name: str = "argument", *, output: bool = False, check: bool = True
) -> tuple[list[Any], Structure]:
    """The leaves of `tree` that can vary, unconverted and in `ravel` order, and its structure.

    Errors give a path that starts from `name`. In an `output`, a field that is left out of the
    tangent must not vary. With `check=False` no hook runs, and the structure cannot `build`.
    """
    if _is_common_leaf(tree):
        return [tree], _LEAF
    if type(tree) is tuple and len(tree) < len(_SHORT_TUPLES):
        for item in tree:
            if not _is_common_leaf(item):
                break
        else:
            return list(tree), _SHORT_TUPLES[len(tree)]
    walk = _Walk(output, check)
    try:
        return walk.leaves, walk.visit(tree)
    except TreeError as error:
        raise error.public(name) from None


def _is_common_leaf(x: Any) -> bool:
    if type(x) in _NUMBERS or isinstance(x, Dual):
        return True
    return x.__class__ is np.ndarray and x.dtype.kind in "fiucO"  # a captured array passes for one


class _Walk:
    def __init__(self, output: bool, check: bool) -> None:
        self.output, self.check = output, check
        self.leaves: list[Any] = []
        self.active: set[int] = set()

    def visit(self, x: object) -> Structure:
        if _is_common_leaf(x):
            self.leaves.append(x)
            return _LEAF
        if type(x) is np.memmap:
            return self.visit(np.asarray(x))
        if is_struct(type(x)):
            return self.struct(x)
        if isinstance(x, dict):
            keys = _sorted_keys(x)
            return self.descend(x, DictNode(x, keys), [x[key] for key in keys])
        if isinstance(x, list | tuple) and not getattr(x, "__dict__", None):
            return self.descend(x, SequenceNode(type(x), []), x)
        if is_static_leaf(x):
            return Static(x)
        if isinstance(x, int | float | complex | np.number) and type(x) is not np.timedelta64:
            self.leaves.append(x)
            return _LEAF
        raise TreeError(TypeError, _refusal(x, self.output))

    def descend(self, parent: object, node: Any, items: Iterable[object]) -> Structure:
        if id(parent) in self.active:
            raise TreeError(
                ValueError,
                f"leads back to a {type(parent).__name__} that contains it, and a cycle has no "
                "tangent. Replace that reference with an index or a key.",
            )
        self.active.add(id(parent))
        children = node.children
        try:
            for item in items:
                children.append(self.visit(item))
        except TreeError as error:
            error.path = node._step(len(children)) + error.path
            raise
        self.active.remove(id(parent))
        return node

    def struct(self, obj: object) -> Structure:
        cls = type(obj)
        record = record_of(cls)
        stored = read(obj)
        described, homes = read_described(obj, stored) if record.descriptors else ({}, {})
        rest = {name: stored.pop(name) for name in homes if name in stored}  # a setter's own form
        state = record.class_values | stored | described
        fields = {name: state.pop(name) for name in record.varying if name in state}
        node = StructNode(cls, [name for name in record.varying if name not in fields], homes)
        self.descend(obj, node, map(fields.get, record.varying))
        for name, value in state.items():
            if self.output and name in record.static and type(value) not in ATOMS:
                value = _constant(value, name)
            if (name in record.static and name not in record.derived) or name in BOOKKEEPING:
                node.fixed[name] = value
                if self.check and callable(value):
                    refuse_bound(obj, name, value)
            else:
                rest[name] = value
        if self.check and (rest or record.derived):
            node.derives, node.carried = check_derived(obj, fields | node.fixed, homes, rest)
            if not self.output:
                check_integers(cls, fields, state, node.carried)
        return node


def _constant(value: object, name: str) -> object:
    """The value of an output's static field as plain data."""
    duals = find_duals(value)
    if any(map(varies, duals)):
        raise TreeError(
            DerivativeLostError,
            "varies, but its annotation leaves it out of the TangentVector, so its derivative "
            f"would be lost. Annotate it as float or np.ndarray. {VALUE_ADVICE}",
            f".{name}",
        )
    return map_leaves(lambda x: plain(x).copy(), value) if duals else value


def _sorted_keys(keys: Any) -> list[object]:
    """Sorted if they can be; otherwise by the name of their type, then by value or `repr`."""
    try:
        return sorted(keys)
    except TypeError:
        groups = itertools.groupby(sorted(keys, key=_type_name), _type_name)
        runs = [list(run) for _, run in groups]
        if len(runs) == 1:
            return sorted(keys, key=repr)
        return [key for run in runs for key in _sorted_keys(run)]


def _type_name(x: object) -> str:
    return type(x).__qualname__


def _refusal(x: object, output: bool) -> str:
    kind = type(x).__name__
    if package := package_of(type(x)):  # type: ignore[arg-type]
        numbers, rebuilt = _DATASET_RECIPE if kind == "Dataset" else _RECIPES[package]
        if output:
            return f"is a {kind}. Return its numbers: {numbers}."
        return (
            f"is a {kind}, which cannot be differentiated as it is. Differentiate its numbers, and "
            f"rebuild it inside the function: grad(lambda v: f({rebuilt}))({numbers})."
        )
    if has_fields(x):
        return (
            f"is a {kind}, which is not a struct. Decorate its class with @dualad.differentiable."
        )
    if type(x) is np.ndarray:
        return f"is an array of dtype {x.dtype}, which cannot be differentiated."
    if isinstance(x, np.ndarray):
        return (
            f"is a {kind}, and a subclass of ndarray cannot be differentiated. "
            "Pass a plain array (np.asarray), and a mask, if any, separately."
        )
    return (
        f"is a {kind}, which is not a number, an array, a struct (@dualad.differentiable), or a "
        "tuple, list or dict of those. To hold it constant, pass it as another argument or "
        "mark its field Annotated[T, dualad.NoDerivative]."
    )
