"""The few kinds of rule. Broadcasting, dtypes, tags, `out=` and storage are handled here, once.

    elementwise     slopes only
    moves_data      nothing at all: the function is run on an array of positions
    primitive       the value, and its tangent as a formula (multilinear for products)
    composed        written with other NumPy functions (each_of for a family of them)
    delegates       nothing at all: NumPy's own code is written with other NumPy functions
    no_derivative   the result does not vary
    refused         a reason

Rules call plain NumPy on primals, which may be Duals of an older tag; that is how they nest. So a
rule never converts a primal (np.asarray, float) and takes decisions from `value_of(primal)`.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import (
    Dual,
    DualArray,
    Scalar,
    as_array,
    constant,
    join,
    layers_of,
    operand,
    plain,
    split,
    tags_on,
)
from dualad._dual.array import view_of
from dualad._dual.context import capturable, state
from dualad._dual.decisions import show_watchers
from dualad._dual.dispatch import deliver
from dualad._dual.elementwise import Elementwise, Slope
from dualad._dual.operands import interpreter_for, layered, numbered, values_of
from dualad._dual.registry import REFUSED, RULES, SLOPES, Rule
from dualad._tangents import HAND_MADE, Tag, Tangent, silent
from dualad._tangents.interpreter import Offer, Role
from dualad._tangents.numeric import Array
from dualad._tangents.tag import OVERSEERS

_ARRAYS, _SEQUENCES = {np.ndarray, DualArray}, (tuple, list)
_CONVERTERS = {"asarray": as_array, "asanyarray": as_array}
_NUMPY = types.SimpleNamespace(**vars(np) | _CONVERTERS)

Decorator = Callable[[Rule], Rule]
# What a primitive returns: its value, and the function that gives the tangent of that value.
Linearized = tuple[
    Array | Sequence[Array], Callable[..., Tangent | Sequence[Tangent | None] | None]
]


def elementwise(
    function: Callable[..., object],
    *slopes: Slope,
    over: Callable[..., Array] | None = None,
    linear: Sequence[set[int]] = (),
    flat: bool = False,
) -> Rule:
    """d out = (sum of slope_i * d arg_i) / over, each a function of `(*args, out)`.

    In place of a function, a slope may be a number, None for zero, or a string that says why
    there is none. A function returns a number, an array, or a tuple of them that are applied in
    turn; a boolean array selects, dropping even an infinite tangent. If the output is real, the
    real part is taken. `linear` lists the sets of arguments in which the function is linear.
    `flat` says that at zero its tangent may be zero although it varies, as that of x**2 is.

    A function that NumPy does not dispatch works on Duals through the rule that is returned.
    """
    rule = Elementwise(function, slopes, over, linear, flat).call
    RULES[function], SLOPES[function] = rule, (slopes, over)
    return rule


def with_slopes(*slopes: Slope) -> Callable[[Rule], Rule]:
    """Make a function of plain arrays work on Duals.

    Differentiating an accurate formula step by step need not give an accurate one. A slope that is
    written this way states its own derivative, and its body may branch and write in place.
    """

    def define(function: Rule) -> Rule:
        rule = elementwise(function, *slopes)

        @functools.wraps(function)
        def call(*args: Array) -> Array:
            for x in args:
                if isinstance(x, Dual):
                    return rule(*args)
            return function(*args)

        return call

    return define


def composed(*functions: object) -> Decorator:
    """Register a function with NumPy's signature that computes the result from other functions.

    If it has an `out` parameter, it always sees None there, and the result is written for it.
    """

    def register(rule: Rule) -> Rule:
        wrapped = _with_out(rule)
        RULES.update(dict.fromkeys(functions, wrapped))
        return wrapped

    return register


def each_of(*functions: object) -> Decorator:
    """As `composed`, for a rule that gets the function which was called as its first argument."""

    def register(rule: Rule) -> Rule:
        for function in functions:
            composed(function)(types.MethodType(rule, function))
        return rule

    return register


def delegates(*functions: Rule) -> None:
    """NumPy's own code serves, since it only converts, indexes and calls what has a rule."""
    RULES.update({function: code_of(function) for function in functions})


def code_of(function: Rule) -> Rule:
    """A copy of NumPy's function in which `asarray` keeps a Dual. Its helpers are not copied."""
    code = inspect.unwrap(function)
    names = code.__globals__ | _CONVERTERS | {"np": _NUMPY, "NX": _NUMPY}
    copy = types.FunctionType(code.__code__, names, None, code.__defaults__)
    copy.__kwdefaults__ = code.__kwdefaults__
    return copy


def _with_out(rule: Rule) -> Rule:
    parameters = inspect.signature(rule).parameters
    if "out" not in parameters:
        return rule
    by_keyword = parameters["out"].kind is inspect.Parameter.KEYWORD_ONLY
    place = 1 << 30 if by_keyword else list(parameters).index("out")

    @functools.wraps(rule)
    def call(*args: Any, **kwargs: Any) -> object:
        if len(args) > place:
            out, args = args[place], (*args[:place], None, *args[place + 1 :])
        else:
            out = kwargs.pop("out", None)
        result = rule(*args, **kwargs)
        return result if out is None else deliver(result, out)

    return call


def primitive(
    *functions: object, inputs: int = 1, linear: bool | set[int] = False, role: Role | None = None
) -> Decorator:
    """Register `rule(*primals, **options) -> (value, tangent_of)`.

    The first `inputs` parameters may vary. `tangent_of` takes a tangent or None for each, at least
    one of them a tangent, and runs with warnings off. It returns a tangent or None, or a sequence
    of them if the value is a tuple. The value must be new memory. `linear` says that the function
    is linear in those inputs together, or names the ones in which it is. A `role` lets `sparsity`
    find a narrower pattern, or find it sooner.

    The decorated function works on Duals and plain arrays alike, so one with no `functions` to
    register can serve as a building block, and can call itself for its value under nesting.
    """

    def register(rule: Rule) -> Rule:
        names = list(inspect.signature(rule).parameters)[:inputs]
        vars(rule)["role"] = role
        allowed = linear if isinstance(linear, set) else set(range(inputs * linear))

        @functools.wraps(rule)
        def call(*args: object, **kwargs: object) -> object:
            if len(args) < inputs:
                args = (*args, *(kwargs.pop(name) for name in names[len(args) :] if name in kwargs))
            if state.capture:
                return state.capture.dispatch(call, call, args, kwargs, opened)
            tag, primals, tangents = split(args[:inputs])
            if tag is not None and (OVERSEERS or tag.interpreter):
                operands, rest = [*map(operand, args[:inputs])], args[inputs:]
                if interpreter := interpreter_for(tag, operands):
                    return interpreter.take_over(step_of(operands, rest, kwargs))
            return as_written(tag, primals, tangents, args, kwargs)

        def opened(*args: object, **kwargs: object) -> object:
            given, rest = args[:inputs], args[inputs:]
            return state.capture.linearized(lambda *xs: rule(*xs, *rest, **kwargs), given, allowed)

        def step_of(
            operands: list[Array], rest: tuple[object, ...], kwargs: dict[str, object]
        ) -> Offer:
            tag, primals, tangents = split(operands)
            return Offer(
                "primitive",
                rule,
                operands,
                (rest, kwargs),
                all(i in allowed for i, t in enumerate(tangents) if t is not None),
                lambda *others: call(*others, *rest, **kwargs),
                lambda: as_written(tag, primals, tangents, (*operands, *rest), kwargs),
            )

        def as_written(
            tag: Tag | None,
            primals: list[Array],
            tangents: list[Tangent | None],
            args: Sequence[object],
            kwargs: dict[str, object],
        ) -> object:
            value, tangent_of = rule(*primals, *args[inputs:], **kwargs)
            if tag is None and not any(isinstance(x, Dual) for x in args[:inputs]):
                return value
            return silent().run(lambda: _joined(value, tag and tangent_of(*tangents)))

        return composed(*functions)(call)

    return register


def _joined(value: Any, t: Any) -> Any:
    if not isinstance(value, _SEQUENCES):
        return join(value, t.real if t and value.dtype.kind != "c" else t)
    return like(value, [_joined(v, x) for v, x in zip(value, t or [None] * len(value))])


def like(sequence: Any, items: Sequence[object]) -> Any:
    """The items in a tuple or list of the same class."""
    return type(sequence)(*items) if hasattr(sequence, "_fields") else type(sequence)(items)


def multilinear(
    function: Callable[..., Array],
    args: Sequence[ArrayLike],
    partial: Callable[[int, list[Any]], Tangent],
    offer: bool = True,
    *,
    commutes: bool = False,
) -> Array:
    """function(*args), for a function that is linear in each argument alone.

    `partial(i, factors)` computes it with a tangent as the i-th factor and primals as the others.
    If it `commutes` for two vectors, a vector times itself has its two equal terms computed once.
    """
    if state.capture:
        return state.capture.dispatch(multilinear, multilinear, (function, args, partial), {})
    tag, primals, tangents = split(args)
    if tag is not None and (OVERSEERS or tag.interpreter) and offer:
        if interpreter := interpreter_for(tag, args := [*map(operand, args)]):
            return interpreter.take_over(_product_step(function, args, partial, tangents))
    value = function(*primals)
    if tag is not None and tag.observer and None not in tangents:
        tag.observer.note_flat(primals[0], tangents[0])
    for p in primals if type(value) is not np.float64 and plain(value).base is not None else ():
        if np.may_share_memory(plain(value), plain(p)):
            value = value.copy()
    if commutes and args[0] is args[1] and (t := tangents[0]) and len(t.shape) == 1:
        return silent().run(lambda: _joined(value, partial(0, [t, primals[1]]).scale(2.0)))
    return silent().run(_product_rule, value, primals, tangents, partial)


def _product_step(
    function: Callable[..., Array],
    args: Sequence[Array],
    partial: Callable[[int, list[Any]], Tangent],
    tangents: list[Tangent | None],
) -> Offer:
    return Offer(
        "product",
        function,
        args,
        None,
        len(tangents) - tangents.count(None) == 1,
        lambda *others: multilinear(function, others, partial),
        lambda: multilinear(function, args, partial, False),
        partial,
    )


def _product_rule(
    value: Array,
    primals: list[Array],
    tangents: list[Tangent | None],
    partial: Callable[[int, list[Any]], Tangent],
) -> Array:
    arrays, total = primals, None
    if not _ARRAYS.issuperset(map(type, primals)):
        arrays = list(map(as_array, primals))
    for i, t in enumerate(tangents):
        if t is not None:
            factors = arrays.copy()
            factors[i] = t  # type: ignore[call-overload]
            t = partial(i, factors)
            total = t if total is None else total + t
    return _joined(value, total)


def no_derivative(*functions: Callable[..., Any]) -> None:
    """The result is computed from the values alone: it is discrete, or constant piece by piece."""
    for function in functions:
        RULES[function], SLOPES[function] = functools.partial(on_values, function), ((), None)


def on_values(function: Callable[..., Array], /, *args: Any, **kwargs: Any) -> Array:
    """The rule that `no_derivative` registers."""
    if state.inspector:
        return state.inspector(function, functools.partial(on_values, function), args, kwargs)
    out = kwargs.pop("out", None) if isinstance(kwargs.get("out"), Dual) else None
    result = function(*map(values_of, args), **{key: values_of(x) for key, x in kwargs.items()})
    show_watchers(function, args, result)
    if type(result) is np.ndarray and result.dtype.kind in "fc":
        for x in args:
            if isinstance(x, DualArray) and result is plain(x):  # it was a positional `out`
                x[...] = result.copy()
                return x
    given = (*args, *kwargs.values()) if isinstance(result, np.inexact) else ()
    if any(isinstance(x, Scalar) and tags_on(x) == [HAND_MADE] for x in given):  # type: ignore[var-annotated]
        return join(result, HAND_MADE.zero(()))  # so that it still has .primal and .tangent
    return deliver(constant(result), out)


def refused(reason: str, *functions: object) -> None:
    """The call raises with this reason, which should give the way out, if an argument varies."""
    REFUSED.update(dict.fromkeys(functions, reason))


def moves_data(*functions: Callable[..., Any]) -> None:
    """Each output entry is an entry of the first argument, or zero. No other argument may vary."""
    for function in functions:
        RULES[function] = _data_movement(function)


def _data_movement(function: Callable[..., Array]) -> Rule:
    first = next(iter(inspect.signature(function).parameters))

    @functools.wraps(function)
    def rule(*args: Any, **kwargs: Any) -> Any:
        x, args = (args[0], args[1:]) if args else (kwargs.pop(first), ())
        args, kwargs = values_of(args), {key: values_of(v) for key, v in kwargs.items()}
        return rearrange(lambda a: function(a, *args, **kwargs), x)

    return _with_out(rule)


@capturable
def rearrange(move: Callable[..., Any], *operands: ArrayLike) -> Any:
    """move(*arrays), where each output entry is an entry of one of the arrays, or zero.

    `move` is called on plain values, and again on integers, so it must not look at what it moves.
    It may return a list or tuple of arrays. Where it returns a view, so does this.
    """
    arrays = [x if type(x) in (int, float, complex) else as_array(x) for x in operands]
    result = move(*map(plain, arrays))
    duals = [x for x in arrays if isinstance(x, DualArray)]
    if not duals:
        return result
    several = isinstance(result, _SEQUENCES)
    positions = None
    finished: list[Array] = []
    for n, value in enumerate(result if several else [result]):
        viewed = [x for x in duals if value is plain(x) or np.may_share_memory(value, plain(x))]
        if viewed:
            finished.append(viewed[0] if value is plain(viewed[0]) else view_of(viewed[0], value))
            continue
        if positions is None:
            positions = move(*_numbered(arrays))  # type: ignore[arg-type]
        at = np.asarray(positions[n] if several else positions, np.intp)
        finished.append(layered(value, silent().run(_picked, duals, at)))
    return like(result, finished) if several else finished[0]


def _numbered(arrays: list[Array]) -> list[np.ndarray]:
    """The entries of the Duals counted through from 1, and 0 for those of a constant."""
    numbers, start = [], 1
    for x in arrays:
        if isinstance(x, DualArray):
            numbers.append(np.asarray(numbered(plain(x)) + start))
            start += x.size
        else:
            numbers.append(np.zeros_like(x, np.intp))
    return numbers


def _picked(duals: list[DualArray], at: np.ndarray) -> tuple[Tangent, ...]:
    layers = []
    total = sum(x.size for x in duals)
    for tag, tangents in by_tag(duals):
        flat = [(x.size, t and t.reshape((x.size,))) for x, t in zip(duals, tangents)]
        t = tangents[0] if len(duals) == 1 else tag.concatenate((total,), flat, 0)
        if t is None or not total:
            layers.append(tag.zero(at.shape))
        else:
            t = t.take(np.asarray(np.maximum(at - 1, 0)))
            layers.append(t if at.all() else t.mask(np.asarray(at > 0)))
    return tuple(layers)


def by_tag(arrays: Sequence[Array]) -> list[tuple[Tag, list[Tangent | None]]]:
    """For each tag among these arrays, oldest first, each one's tangent. For moving data only."""
    found: dict[Tag, list[Tangent | None]] = {}
    for i, x in enumerate(arrays):
        for t in layers_of(x):
            (found.get(t.tag) or found.setdefault(t.tag, [None] * len(arrays)))[i] = t
    return sorted(found.items(), key=lambda item: item[0].level)
