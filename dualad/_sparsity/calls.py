"""Calls that look at varying values, and so might go another way at another point.

Every NumPy or SciPy call of the user's comes through here. If its rule has looked at a value, the
discrete results become `Outcome`s, and the others depend on all of their lane.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import operator
import re
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dualad._dual import Dual, as_array, layers_of, operand, plain, varies
from dualad._dual.context import capturable, state
from dualad._dual.decisions import watching
from dualad._dual.operands import layered
from dualad._dual.registry import RULES
from dualad._frames import Caller, callers
from dualad._sparsity.ghosts import ghost, haunted, total, trace
from dualad._sparsity.lanes import Function, Lanes
from dualad._sparsity.outcomes import Outcome, Value, refuse, require_branch
from dualad._structs import find_duals
from dualad._tangents import silent
from dualad._tangents.numeric import is_complex

Keywords = dict[str, Value]

_OF_LAYOUT = np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj
_OF_LAYOUT += np.zeros_like, np.ones_like, np.empty_like  # type: ignore[assignment]
_WRITES = "at", "copyto", "put", "putmask", "place", "put_along_axis", "fill_diagonal"
_RAGGED = re.compile(  # the functions whose results have a shape that depends on values
    r"(flat)?nonzero|(arg)?where|compress|extract|trim_zeros|delete|repeat|(array_)?split"
    r"|unique.*|(union|intersect|set.*)1d"
)


class Inspector(threading.local):
    """`zero` is a scalar 0 that varies."""

    seen: list[Value] | None = None  # within a call, the Duals whose values have been used
    trusts_zeros = True  # whether a zero in a plain array is one at every point
    has_looked = False  # whether any call has used values, on which its dtype may depend
    in_rule = False  # whether a custom rule is being followed
    repairs: int | None = None  # within an inner rule, the values that have been made finite

    def __init__(self, zero: Value) -> None:
        self.zero = zero

    @contextlib.contextmanager
    def within(self, seen: list[Value] | None) -> Iterator[None]:
        """With a list, the calls that follow are parts of one. With None, they are the user's."""
        before = self.seen, state.inspector
        self.seen, state.inspector = seen, self if seen is None else None
        try:
            yield
        finally:
            self.seen, state.inspector = before

    def look(self, x: Dual, branches: bool) -> None:
        if self.seen is not None:
            self.seen.append(layered(plain(x), layers_of(x)))  # as it is now
        elif branches:
            require_branch()
        else:
            self._look_outside_calls()

    def _look_outside_calls(self) -> None:
        own = [*itertools.takewhile(lambda x: x.module.startswith("dualad."), callers())]
        if any(map(Caller.is_in_the_engine, own)):
            return  # it is multiplying out an inner derivative, whose steps have their ghosts
        name = [x.function for x in own if x.module != capturable.__module__][-1]
        if name != "stop_gradient":
            refuse(f"{name} takes decisions from values that vary")
        self.trusts_zeros = False

    def __call__(
        self, function: Function, call: Function, args: Sequence[Value], kwargs: Keywords
    ) -> Value:
        """call(*args, **kwargs), which computes `function`."""
        given = list(_flat([*args, *kwargs.values()]))
        if function is np.where and isinstance(args[0], Dual) and varies(args[0]):
            return np.where(args[0] != 0, *args[1:])
        if function in (np.imag, np.angle) and varies(args[0]) and not is_complex(args[0]):
            with self.within([]):
                result = call(*args, **kwargs)
            return result + self.imaginary_part(args[0])
        if any(type(x) is Outcome for x in given):
            return self._with_outcomes(function, call, args, kwargs, given)
        if not any(map(_is_code, given)):
            return self.opaque(function, call, args, kwargs, [])
        if function in RULES:
            return call(*args, **kwargs)  # the calls inside the callback are looked at one by one
        before, self.trusts_zeros = self.trusts_zeros, False  # a solver calls back with plain data
        try:
            return self.opaque(function, call, args, kwargs, [])
        finally:
            self.trusts_zeros = before

    def imaginary_part(self, x: Value) -> Value:
        """Of a real value, which may be complex at another point, as eigenvalues are."""
        with self.within([]):
            return haunted(plain(x).imag, ghost(x)) if self.has_looked else plain(x).imag

    def opaque(
        self,
        function: Function,
        call: Function,
        args: Sequence[Value],
        kwargs: Keywords,
        seen: list[Value],
    ) -> Value:
        """The call, widened if there is anything in `seen` by its end."""
        name = getattr(function, "__name__", "a function")
        with self.within([]):
            before = trace(args[0], self.zero) if name == "at" and varies(args[0]) else None
        with self.within(seen), watching() as decisions:
            result = call(*args, **kwargs)
        if not seen:
            return result
        self.has_looked = True
        first = result[0] if isinstance(result, tuple) and result else result
        has_vanished = getattr(first, "size", 1) == 0 and all(x.size for x in find_duals(args))
        if _RAGGED.fullmatch(name) or has_vanished or kwargs.get("subset_by_value") is not None:
            refuse(f"the shape of the result of {name} depends on values that vary")
        given = list(_flat([*args, *kwargs.values()]))
        if name == "at":
            self._after_at(before, *args)
            return None
        if result is None or any(result is x and type(x) is np.ndarray for x in given):
            refuse(f"{name} writes in a way that depends on values that vary")
        is_discrete = any(d.function is function and not varies(d.outcome) for d in decisions)

        @functools.cache
        def lanes() -> Lanes:
            others = [*map(_outside_rules, seen), *find_duals(result)]
            return Lanes(function, args, kwargs, [x for x in others if varies(x)], self.zero)

        def widen(x: Value) -> Value:
            if plain(x).dtype.kind not in "fc":
                return Outcome(x, self)
            wide = haunted(x, self.zero if is_discrete else lanes().ghost(x.shape))
            if x.ndim and any(x is y for y in given):  # it is `out`
                x[...] = wide
                return x
            return wide

        with self.within([]):
            return silent().run(_mapped, widen, result, name)

    def _after_at(self, before: Value, target: Value, indices: Value, *values: Value) -> None:
        """Each entry that a ufunc has been applied `at` depends on all that was there or came."""
        with self.within([]):
            sent = trace(target, self.zero) + (0 if before is None else before)
            for x in values:
                np.add.at(sent, indices, trace(as_array(x), self.zero))
            target[...] = silent().run(haunted, target, ghost(sent))

    def _with_outcomes(
        self,
        function: Function,
        call: Function,
        args: Sequence[Value],
        kwargs: Keywords,
        given: list[Value],
    ) -> Value:
        if function in _OF_LAYOUT:
            return call(*_opened(args), **kwargs)
        if function is np.select:
            return _select(*args, **kwargs)
        if function is np.where and len(args) == 3:
            return self._where(*args)
        name, outs = getattr(function, "__name__", "a function"), list(_flat([kwargs.get("out")]))
        duals = [x for x in given if isinstance(x, Dual)]
        has_buffers = all(isinstance(x, Dual) for x in outs)
        if isinstance(function, np.ufunc) and has_buffers and "where" in kwargs:
            mask, _ = kwargs.pop("where"), kwargs.pop("out")
            results = silent().run(function, *args, **kwargs)
            for out, result in zip(outs, results if len(outs) > 1 else [results]):
                out[...] = np.where(mask, result, out)
            return tuple(outs) if len(outs) > 1 else outs[0]
        keys = _flat(args[1:]) if function is operator.getitem else ()
        if _RAGGED.fullmatch(name) or any(type(x) is Outcome and x.dtype == bool for x in keys):
            refuse(f"the shape of the result of {name} depends on a mask or an index that varies")
        if name in _WRITES or np.ndarray in map(type, outs) or any(map(_is_code, given)):
            refuse(f"{name} writes by a mask or an index that varies")
        if duals and isinstance(function, np.ufunc):
            dtype = np.finfo(duals[0].dtype).dtype
            return function(*(_as_number(x, dtype) for x in args), **kwargs)
        options = dict(zip(kwargs, _opened(list(kwargs.values()))))
        return self.opaque(
            function, lambda *_, **__: call(*_opened(args), **options), args, kwargs, [self.zero]
        )

    def _where(self, condition: Value, *choices: Value) -> Value:
        numbers = [operand(x) for x in _opened(choices)]
        with self.within([]):
            result = np.where(_opened(condition), *numbers)
            if result.dtype.kind not in "fc":
                return Outcome(result, self)
            both = [trace(x, self.zero) for x in numbers if varies(x)]
            return haunted(as_array(result), total(both, self.zero))


def _select(condlist: Value, choicelist: Value, default: Value = 0) -> Value:
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = np.where(condition, choice, default)
    return default


def _outside_rules(x: Value) -> Value:
    """x without the tags that only a rule had: those that have ended, and the twins of others."""
    return layered(plain(x), tuple(t for t in layers_of(x) if t.tag.alive and not t.tag.original))


def _is_code(x: object) -> bool:
    return callable(x) and not isinstance(x, type)


def _flat(items: Sequence[Value]) -> Iterator[Value]:
    for x in items:
        yield from _flat(x) if type(x) in (list, tuple) else (x,)


def _opened(x: Value) -> Value:
    if type(x) in (list, tuple):
        return type(x)(map(_opened, x))
    return x.value if type(x) is Outcome else x


def _as_number(x: Value, dtype: np.dtype) -> Value:
    return x.astype(dtype) if type(x) is Outcome else x


def _mapped(change: Callable[[Value], Value], x: Value, name: str) -> Value:
    """A result with each of its numbers and arrays changed."""
    if isinstance(x, Dual | np.ndarray | np.generic):
        return change(x)
    if isinstance(x, int | float | complex):
        return change(np.asarray(x)[()])
    if isinstance(x, list | tuple):
        return getattr(x, "_make", type(x))([_mapped(change, y, name) for y in x])
    if isinstance(x, dict):
        x = copy.copy(x)
        x.update({key: _mapped(change, y, name) for key, y in x.items()})
        return x
    if not isinstance(x, str | np.dtype | None) and not hasattr(type(x), "_refuse"):  # or withheld
        refuse(f"{name} takes decisions from values that vary, and returns a {type(x).__name__}")
    return x
