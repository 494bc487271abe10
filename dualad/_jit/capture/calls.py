"""Calls that have no native form. The program makes them from Python, with plain arrays."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from dualad._dual import Dual, DualArray, plain
from dualad._dual.observers import OBSERVERS
from dualad._dual.registry import RULES, SLOPES
from dualad._jit.capture.array import (
    LOWERINGS,
    Captured,
    Lowering,
    NotLowered,
    as_kind,
    copied,
    empty,
    joined,
    lifted,
)
from dualad._jit.capture.opening import levels_in, opened
from dualad._jit.capture.recorder import STRICT_MODES, recorder, recording
from dualad._jit.capture.ties import STRICT, note_discrete, note_handed_over, require_finite
from dualad._jit.functions import ADD, SCAN
from dualad._jit.program import Call, Callee, NotHere, Op, Step, dense_strides
from dualad._jit.reference import OtherPath
from dualad._jit.trees import Builder, Maker, Node, data_node, is_numeric, taken_apart
from dualad._tangents.numeric import Array

Path = tuple[tuple[int, int], ...]  # at each level of a tree: a place, and how many there are

_NUMBERS = float, int, bool, complex
_DISCRETE = (), None  # the slopes of a function that has no derivative
_TIDYING = "sum_duplicates", "sort_indices", "eliminate_zeros"  # a sparse matrix keeps its value
_COPIED = 4096  # entries up to which a constant is writable, as some compiled code demands


def is_captured(x: object) -> bool:
    return type(x) is Captured


def as_it_is_now(x: object) -> Builder | None:
    """A plain array is copied, since the function may write to it afterwards."""
    if type(x) is not np.ndarray:
        return None
    kept = recorder().kept(x)
    return lambda given: kept.copy("K") if kept.size <= _COPIED else kept


def _is_withheld(x: object) -> bool:
    """By a solver, from its result under a derivative. It raises if it is used."""
    return type(x).__name__ == "Withheld"


def _part_of(tree: object, path: Path) -> object:
    for place, count in path:
        if _is_withheld(tree):
            break
        node = data_node(tree)
        if node is None or len(node.parts) != count:
            raise OtherPath
        tree = node.parts[place]
    return tree


@dataclasses.dataclass(eq=False)
class _Callee:
    run: Lowering
    build: Builder  # of the arguments and the keywords
    kinds: list[tuple[type, bool]]  # of the leaves of those, and whether each is complex
    outputs: list[tuple[Path, str]]  # each a real leaf of the result, or a part of a complex one
    forms: list[tuple[Path, object]]  # of all its leaves, since Python may have read just a length
    is_derived: bool  # so that it is left out if nothing reads its result

    def result(self, leaves: Iterator[object]) -> object:
        args, kwargs = self.build(leaves)
        return self.run(*args, **kwargs)

    def __call__(self, wanted: Sequence[int], *arrays: Array) -> list[Array]:
        given = iter(arrays)
        result = self.result(
            as_kind(joined(next(given), next(given)) if is_complex else next(given), kind)
            for kind, is_complex in self.kinds
        )
        for path, form in self.forms:
            if not _is_withheld(part := _part_of(result, path)) and _form(part) != form:
                raise OtherPath
        return [_real(_part_of(result, self.outputs[i][0]), self.outputs[i][1]) for i in wanted]


def _form(x: Any) -> object:
    """What a capture takes for granted about a leaf of a result."""
    if is_numeric(x) or isinstance(x, Dual) or type(x) in _NUMBERS:
        array = x if type(x) is np.ndarray else np.asarray(plain(x))
        return array.shape, array.dtype.kind if array.dtype.kind in "fc" else array.dtype.str
    if hasattr(type(x), "tocoo"):
        return x.shape
    return x.str if isinstance(x, np.dtype) else x is None


def _real(x: Any, part: str) -> Array:
    if type(x) is DualArray and not x._tags():
        x = x._value
    return getattr(x, part) if part else x


def _tried(run: Lowering, arguments: tuple[Sequence[object], dict[str, object]]) -> object:
    arrays = taken_apart(
        arguments, lambda x: type(x) is np.ndarray and x.flags.writeable, data_node
    )[0]
    before, name = [x.tobytes() for x in arrays], getattr(run, "__name__", "a function")
    try:
        with recording(None), np.errstate(all="ignore"):
            result = run(*arguments[0], **arguments[1])
    except Exception as error:
        reason = f"{name} cannot be called from a program: {error}"
        raise recorder().refuse(reason, NotHere) from None
    is_numpys = (getattr(run, "__module__", None) or "").startswith("numpy")
    has_out = is_numpys and any(result is x for x in arrays[1:])  # which may have held it already
    if has_out or before != [x.tobytes() for x in arrays]:
        raise recorder().refuse(f"{name} writes to an argument. Use the array that it returns")
    return result


def called(run: Lowering, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    """Record `run(*args, **kwargs)` as one step. The arrays may be anywhere, in closures too."""
    current = recorder()
    leaves, build = taken_apart((tuple(args), kwargs), is_captured, other=as_it_is_now)
    if not leaves:
        return on_constants(run, args, kwargs)
    if current.conditions is not None:
        raise current.refuse("a formula cannot be traced")
    kinds = [(x.kind, x.imaginary is not None) for x in leaves]
    callee = _Callee(run, build, kinds, [], [], current.is_deriving)
    given = [copy.copy(x.now()) for x in leaves]
    with recording(None):  # which may make objects again
        arguments = build(iter(given))
    result = _tried(run, arguments)
    outs: list[Captured] = []
    values: list[object] = []
    varies = any(x.levels for x in leaves)

    def captured(x: object, path: Path) -> object:
        x = x._value if type(x) is DualArray else x
        x = np.asarray(x)[()] if varies and type(x) in (float, complex) else x  # as a Dual is
        is_number = is_numeric(x) or type(x) in _NUMBERS
        if not is_number and (node := data_node(x)):
            count = len(node.parts)
            return node.make([captured(p, (*path, (i, count))) for i, p in enumerate(node.parts)])
        callee.forms.append((path, _form(x)))
        if is_number:
            value = np.asarray(x)
            steps = dense_strides(value.shape[::-1])[::-1] if value.flags.fnc else None
            made = empty(value.shape, value.dtype, steps).standing_for(type(x))
            outs.extend(made.parts())
            for part in ("real", "imag") if made.imaginary else ("",):
                callee.outputs.append((path, part))
                values.append(_real(value, part))
            for leaf, array in zip(leaves, given):
                if np.may_share_memory(value, array):
                    stand_for_view(made, leaf)
            return made
        if x is None or isinstance(x, np.dtype):
            return x
        return Deferred(
            lambda xs: _part_of(callee.result(iter(xs)), path), [*map(copied, leaves)], x
        )

    tree = captured(result, ())
    views = [part.as_view() for x in leaves for part in x.parts()]
    current.call(Call(_as_strict_as_now(callee), views, [x.as_view() for x in outs]), values)
    note_handed_over(leaves)
    is_observed = isinstance(run, Hashable) and run in OBSERVERS
    if varies and is_observed and not any(y.levels for y in outs):
        note_discrete(leaves[0], outs)
    return tree


def stand_for_view(made: Captured, source: Captured) -> None:
    """Note a copy where NumPy has a view. It serves as long as neither is written to."""
    recorder().unwritable |= {part.buffer for x in (made, source) for part in x.parts()}


def _as_strict_as_now(callee: _Callee) -> Callee:
    settings = np.geterr()
    if STRICT_MODES.isdisjoint(settings.values()):
        return callee
    return np.errstate(**settings)(callee.__call__)


def on_constants(run: Lowering, args: Sequence[object], kwargs: dict[str, object]) -> object:
    """A call that no captured array reaches. A buffer of `dualad.numpy` becomes one."""
    with recording(None, active=True):
        result = run(*args, **kwargs)
    return copied(lifted(result._value)) if type(result) is DualArray else result


def _deferred(operation: Lowering, reflected: bool = False) -> Lowering:
    def method(*args: object, **kwargs: object) -> object:
        return called(operation, args[::-1] if reflected else args, kwargs)

    return method


def _method_of(x: object, name: str, /, *args: object, **kwargs: object) -> object:
    return getattr(x, name)(*args, **kwargs)


def _after(x: object, name: str) -> object:
    _method_of(x, name)
    return x


class Deferred:
    """An object that a call gives, such as a spline or a sparse matrix.

    The program keeps no objects. Each use of this one is a call that makes it again.
    """

    __slots__ = ("_make", "_leaves", "_now")
    __array_priority__ = 20_000
    __array_ufunc__ = None

    def __init__(self, make: Maker, leaves: list[Captured], now: object):
        for name, x in zip(self.__slots__, (make, leaves, now)):
            object.__setattr__(self, name, x)

    def as_node(self) -> Node:
        recorder().remakes += 1
        return Node(self._leaves, self._make, self._make)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._now)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self._now, name)
        if name in ("shape", "ndim", "dtype", "format") and hasattr(self._now, "tocoo"):
            return found
        if inspect.ismethod(found):
            return functools.partial(self._call, name)
        if is_captured(part := called(getattr, (self, name), {})):
            stand_for_view(part, part)
        return part

    def _call(self, name: str, /, *args: object, **kwargs: object) -> object:
        """A method that gives nothing has changed the object, though only a copy of it."""
        if name in _TIDYING:
            tidy = called(_after, (self, name), {})
            Deferred.__init__(self, tidy._make, tidy._leaves, tidy._now)
            return None
        result = called(_method_of, (self, name, *args), kwargs)
        return self._refuse() if result is None else result

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise recorder().refuse(
            f"it changes or converts a {type(self._now).__name__} that depends on its arguments. "
            "Build a new one in one call, or apply jit to the code before and after"
        )

    def __copy__(self, memo: object = None) -> Deferred:
        return self  # which nothing can change

    __deepcopy__ = __copy__

    def __len__(self) -> int:
        return int(called(len, (self,), {}))

    def __bool__(self) -> bool:
        return bool(called(bool, (self,), {}))

    __setattr__ = __setitem__ = __array__ = __iter__ = __str__ = __format__ = _refuse
    __call__, __getitem__ = _deferred(operator.call), _deferred(operator.getitem)
    __eq__, __ne__, __pow__ = map(_deferred, (operator.eq, operator.ne, operator.pow))
    __add__, __radd__ = _deferred(operator.add), _deferred(operator.add, True)
    __sub__, __rsub__ = _deferred(operator.sub), _deferred(operator.sub, True)
    __mul__, __rmul__ = _deferred(operator.mul), _deferred(operator.mul, True)
    __matmul__, __rmatmul__ = _deferred(operator.matmul), _deferred(operator.matmul, True)
    __truediv__, __neg__ = _deferred(operator.truediv), _deferred(operator.neg)


def _is_sum(step: Step) -> bool:
    return isinstance(step, Op) and (step.fold is ADD or step.fn is SCAN)


def dispatch(
    function: object,
    run: Lowering,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    rule: Lowering | None = None,
) -> Any:
    """Record a call of `function`: by its lowering, or else by its `rule`, or else as `run`."""
    if type(out := kwargs.get("out")) is Captured or type(out) is np.ndarray:
        rest = {name: x for name, x in kwargs.items() if name != "out"}
        where = rest.pop("where", True) if function is np.clip else True
        result = dispatch(function, run, args, rest, rule)
        out[...] = result if where is True else np.where(where, result, out)
        return out
    current = recorder()
    start = len(current.steps)
    try:
        result = LOWERINGS.get(function, _not_lowered)(*args, **kwargs)
    except (NotLowered, TypeError):  # a lowering has only the parameters that it honours
        try:
            result = opened(function, rule or _formula_for(function, args, kwargs), args, kwargs)
        except NotLowered:
            return called(run, args, kwargs)
    if current.is_strict():  # each ufunc has seen to itself
        require_finite([*filter(_is_sum, current.steps[start:])], STRICT)
    return result


def _not_lowered(*args: object, **kwargs: object) -> NoReturn:
    raise NotLowered


def _formula_for(function: object, *arguments: object) -> Lowering:
    """The rule of a NumPy function in which something varies."""
    if function in RULES and SLOPES.get(function) != _DISCRETE and levels_in(*arguments):
        return RULES[function]
    raise NotLowered


LOWERINGS[None] = dispatch


def lowers(*functions: object) -> Callable[[Lowering], Lowering]:
    """Register how these functions are written in native steps."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register
