"""One call of a function with a custom rule: what the rule is given, and checking its answer."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dualad._dual import Dual, constant, join, operand, own_copy, plain, split, tags_on, varies
from dualad._errors import DerivativeLostError
from dualad._structs import Structure, find_duals, flatten, map_leaves
from dualad._structs.walk import ATOMS
from dualad._tangents import Tag, Tangent, silent
from dualad._tangents.numeric import Array, Operand
from dualad._transforms.directional import read_tangent
from dualad._transforms.evaluation import Tree, describe

T = TypeVar("T")


class CustomRule(NamedTuple):
    kind: str
    function: Callable[..., object]
    wrt: frozenset[str] | None
    target: str

    def __str__(self) -> str:
        name = getattr(self.function, "__qualname__", repr(self.function))
        return f"The def{self.kind} rule {name} of {self.target}"


def is_float(leaf: Operand) -> bool:
    return np.result_type(plain(leaf)).kind in "fc"


def zeros_for(leaf: Operand) -> Array:
    zeros = np.zeros(np.shape(plain(leaf)), np.result_type(plain(leaf), 1.0))
    return zeros if isinstance(plain(leaf), np.ndarray) else zeros[()]


class Argument:
    """One entry of a rule's `primals`. Its `tangents` has one for each leaf, or None."""

    def __init__(self, name: str, value: Tree, tag: Tag) -> None:
        self.name, self.value = name, value
        self.varies = any(tag in tags_on(x) for x in find_duals(value))
        self.structure: Structure | None = None
        self.leaves: list[Array] = []
        self.tangents: list[Tangent | None] = []
        is_numeric = isinstance(value, np.ndarray | Dual) and value.dtype.kind != "V"
        self.is_bare = type(value) in ATOMS or is_numeric

    def take_apart(self, tag: Tag) -> None:
        try:
            leaves, structure = flatten(self.value, self.name, check=self.varies)
        except (TypeError, ValueError):
            if self.varies:
                raise
            return  # any object may be a constant argument
        for leaf in map(operand, leaves):
            if tag in tags_on(leaf):
                _, (leaf,), (t,) = split([leaf])
            else:
                leaf, t = leaf if varies(leaf) else plain(leaf), None
            self.leaves.append(leaf)
            self.tangents.append(t)
        if any(map(is_float, self.leaves)) or self.varies or hasattr(self.value, "TangentVector"):
            self.structure = structure
        if self.varies and not structure.is_leaf:
            if any(tag in tags_on(x) for x in find_duals(self.primal())):
                flatten(self.value, self.name, output=True)  # raises, naming the field

    def primal(self) -> Any:
        """A fresh copy, which the rule may write to."""
        if self.varies and self.structure:
            return self.structure.build(map(own_copy, self.leaves))
        if not self.leaves:
            return self.value
        return map_leaves(lambda x: own_copy(x if varies(x) else plain(x)), self.value)


class Call:
    def __init__(self, bound: inspect.BoundArguments, tag: Tag) -> None:
        bound.apply_defaults()
        self.tag, self._whole = tag, True
        self.arguments: list[Argument] = []
        self.kinds: list[inspect._ParameterKind] = []
        for name, value in bound.arguments.items():
            kind = bound.signature.parameters[name].kind
            for item in value if kind is inspect.Parameter.VAR_POSITIONAL else [value]:
                self.arguments.append(Argument(name, item, tag))
                self.kinds.append(kind)
        self.varying = {a.name for a in self.arguments if a.varies}

    def take_apart(self) -> list[tuple[Array, Tangent]]:
        """Each leaf that varies, with its tangent."""
        for a in self.arguments if self._whole else ():
            a.take_apart(self.tag)
        self._whole = False
        return [(x, t) for a in self.arguments for x, t in zip(a.leaves, a.tangents) if t]

    def freeze(self) -> None:
        """Take copies, so that the rule can be run after the caller has written to it."""
        for a in self.arguments:
            if not self.tag.records or not a.leaves:
                continue
            if a.varies:
                a.leaves = [own_copy(x) for x in a.leaves]
            else:
                a.value = map_leaves(self.tag.kept, a.value)

    def objects(self) -> list[Any]:
        """The arguments that a rule gets as they are, and not as copies of arrays."""
        return [a.structure if a.varies else a.value for a in self.arguments if not a.is_bare]

    def replace_objects(self, objects: list[Any]) -> None:
        for a, new in zip([a for a in self.arguments if not a.is_bare], objects):
            a.structure, a.value = (new, a.value) if a.varies else (a.structure, new)

    def is_nested(self) -> bool:
        return any(varies(x) for a in self.arguments for x in a.leaves)

    def run_jvp(
        self, rule: CustomRule, moving: Iterable[Array], buffers: bool = False
    ) -> tuple[Tree, Tree]:
        """Call a `defjvp` rule with a tangent for each leaf that varies, and zeros for the rest."""
        moving = iter(moving)
        zero = (lambda x: constant(zeros_for(x))) if buffers else zeros_for
        tangents: list[Tree] = []
        for a in self.arguments:
            if a.structure is None or (rule.wrt is not None and a.name not in rule.wrt):
                tangents.append(None)
            else:
                leaves = [next(moving) if t else zero(x) for x, t in zip(a.leaves, a.tangents)]
                tangents.append(a.structure.tangent(leaves))
        primals = tuple(a.primal() for a in self.arguments)
        return _pair(rule, rule.function(primals, tuple(tangents)), "(value, tangent)")

    def run_vjp(self, rule: CustomRule) -> tuple[Tree, Callable[[Tree], Tree]]:
        args, kwargs = [], {}
        for a, kind in zip(self.arguments, self.kinds):
            if kind is inspect.Parameter.KEYWORD_ONLY:
                kwargs[a.name] = a.primal()
            elif kind is inspect.Parameter.VAR_KEYWORD:
                kwargs.update(a.primal())
            else:
                args.append(a.primal())
        value, pullback = _pair(rule, rule.function(*args, **kwargs), "(value, pullback)")
        if not callable(pullback):
            raise TypeError(
                f"{rule} must return a function as its pullback, not {describe(pullback)}."
            )
        return value, pullback

    def read_value(self, rule: CustomRule, value: Tree) -> tuple[list[Array], Structure]:
        self._refuse_closure(rule, value)
        leaves, structure = _blaming(rule, flatten, value, "value")
        return [
            own_copy(x if varies(x := operand(leaf)) else plain(x)) for leaf in leaves
        ], structure

    def read_tangent(
        self, rule: CustomRule, structure: Structure, leaves: list[Array], tangent: Tree, name: str
    ) -> list[Array | None]:
        self._refuse_closure(rule, tangent)
        return _blaming(rule, read_tangent, structure, leaves, tangent, name)

    def read_pulled(self, rule: CustomRule, pulled: Tree) -> list[Array | None]:
        """From a pullback's result, what it gives for each leaf that varies."""
        names = [a.name for a in self.arguments]
        if not isinstance(pulled, tuple | list) or len(pulled) != len(names):
            raise TypeError(
                f"{rule} must have a pullback that returns a tuple with an entry for each of "
                f"{names}, not {describe(pulled)}."
            )
        found = []
        for a, entry in zip(self.arguments, pulled):
            if a.varies and a.structure:
                if entry is None:
                    raise DerivativeLostError(
                        f"{rule} returns None for {a.name}, which varies. Return its derivative "
                        "(zeros if it has none), or name the parameters that it covers with wrt=."
                    )
                parts = self.read_tangent(rule, a.structure, a.leaves, entry, f"d({a.name})")
                found += [part for part, t in zip(parts, a.tangents) if t]
        return found

    def _refuse_closure(self, rule: CustomRule, result: Tree) -> None:
        for x in find_duals(result):
            if any(t.level >= self.tag.level and not t.hides_values for t in tags_on(x)):
                raise closure_error(rule)


def closure_error(rule: CustomRule) -> DerivativeLostError:
    return DerivativeLostError(
        f"{rule} reaches a varying value through a closure, a global or an attribute, and so "
        "cannot account for its derivative. Pass that value as an argument."
    )


def result(structure: Structure, values: list[Array], tangents: list[Tangent | None]) -> Tree:
    joined = [
        silent().run(join, np.asarray(x)[()] if type(x) in (float, complex) else x, t)
        if is_float(x)
        else x
        for x, t in zip(values, tangents)
    ]
    return structure.build(joined)


def _pair(rule: CustomRule, returned: object, form: str) -> tuple[Tree, Tree]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError(f"{rule} must return {form}, not {describe(returned)}.")
    return returned[0], returned[1]


def _blaming(rule: CustomRule, read: Callable[..., T], *args: object) -> T:
    try:
        return read(*args)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{rule} returned the wrong form: {error}") from None
