"""`custom_derivative`: registering a user's rules, and choosing among them at each call."""

from __future__ import annotations

import contextvars
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from dualad._custom.call import Call, CustomRule
from dualad._custom.jvp_rules import apply_jvp
from dualad._custom.vjp_rules import apply_vjp
from dualad._dual import Dual, holds_duals, operand, plain, tags_on
from dualad._dual.context import state
from dualad._dual.operands import interpreter_for, order_of
from dualad._rules.formulas import valued
from dualad._structs import copy_fields, find_duals, map_leaves, stop_gradient, zero_tangent
from dualad._structs.storage import make, read, write
from dualad._tangents import Tag
from dualad._tangents.interpreter import Offer
from dualad._tangents.lifetime import refuse_leftover
from dualad._tangents.numeric import Array, Operand
from dualad._tangents.tag import OVERSEERS
from dualad._transforms.evaluation import Tree

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

# The only kind to use where a function has both. The checker sets it, to test each of them.
PREFERRED = contextvars.ContextVar("preferred", default="")
_RULE_OF: contextvars.ContextVar[object] = contextvars.ContextVar("rule_of", default=None)


class CustomFunction(Protocol[P, R]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]: ...
    def defjvp(
        self, rule: Callable[..., object] | None = None, *, wrt: str | Sequence[str] | None = None
    ) -> Any: ...
    def defvjp(
        self, rule: Callable[..., object] | None = None, *, wrt: str | Sequence[str] | None = None
    ) -> Any: ...


def custom_derivative(f: Callable[P, R]) -> CustomFunction[P, R]:
    """Mark a function, method or `__init__`, so that you can supply its derivative as a *rule*.

    Either kind of rule serves every transform:

    - `@f.defjvp` registers `rule(primals, tangents)`, which gets two tuples with an entry for each
      parameter, and returns `(value, tangent)`.
    - `@f.defvjp` registers `rule(*args)`, which returns `(value, pullback)` as `vjp` does.

    With `@f.defjvp(wrt="x")` or `@f.defvjp(wrt=("x", "y"))`, a rule serves only when no other
    parameter varies. Where no rule fits, the body of the function is differentiated.

    >>> import dualad, math
    >>> @dualad.custom_derivative
    ... def erf(x):
    ...     return math.erf(x)
    >>> @erf.defjvp
    ... def _(primals, tangents):
    ...     (x,), (dx,) = primals, tangents
    ...     return erf(x), 2 / math.sqrt(math.pi) * math.exp(-x * x) * dx
    >>> round(float(dualad.grad(erf)(0.0)), 4)
    1.1284
    """
    if not callable(f):
        raise TypeError(f"custom_derivative takes a function, not a {type(f).__name__}.")
    rules: dict[tuple[str, frozenset[str] | None], CustomRule] = {}
    signature = _signature(f)
    every = signature.parameters
    initializes = getattr(f, "__name__", "") == "__init__"

    # A plain function, so that it binds, pickles and is inspected as `f` would be.
    @functools.wraps(f)
    def custom(*args: Any, **kwargs: Any) -> Any:
        if state.capture and rules and initializes:  # a program has the fields, and no object
            given = custom, type(args[0]), read(args[0]), *args[1:]
            return write(args[0], state.capture.dispatch(custom_derivative, _fields, given, kwargs))
        if state.capture and rules:
            return state.capture.dispatch(
                custom_derivative, operator.call, (custom, *args), kwargs, as_formula
            )
        tag = _newest_tag((args[initializes:], kwargs)) if rules else None
        if tag is None:
            if _RULE_OF.get() is custom:
                return _without_writes(f, args, kwargs, initializes)
            return f(*args, **kwargs)
        given = args
        if initializes:
            mro = type(args[0]).__mro__
            owner = next((c for c in mro if vars(c).get("__init__") is custom), mro[0])
            given = owner, *args[1:]
        call = Call(signature.bind(*given, **kwargs), tag)
        if not fitting_rules(call):
            return f(*args, **kwargs)
        result = offered(call, given, kwargs)
        if initializes:
            return copy_fields(result, args[0])
        return result

    def as_formula(_: object, *args: Any, **kwargs: Any) -> Tree:
        """For a capture. The rule is linear, so it may take the arguments for their tangents."""
        is_bare = not kwargs and all(
            isinstance(x, Dual | np.ndarray | np.number | float | int) for x in args
        )
        if is_bare and not holds_duals(args):
            return f(*args, **kwargs)
        is_usual = is_bare and len(args) == len(every) and not any(wrt for _, wrt in rules)
        if not is_usual or order_of(*args) > 1:
            raise NotImplementedError
        tangents = (x * 1 if holds_duals(x) else zero_tangent(x) for x in args)
        pair: Any = rules["jvp", None].function(stop_gradient(args), tuple(tangents))
        return valued(pair[0], lambda: pair[1])

    def fitting_rules(call: Call) -> list[CustomRule]:
        return [r for r in rules.values() if r.wrt is None or call.varying <= r.wrt]

    def offered(call: Call, given: tuple[object, ...], kwargs: dict[str, Tree]) -> Tree:
        if not call.tag.alive:
            refuse_leftover()
        if OVERSEERS or call.tag.interpreter:
            operands, others = _taken_out((given, kwargs))
            if interpreter := interpreter_for(call.tag, operands):
                again = functools.partial(on_operands, given, kwargs)
                as_written = functools.partial(by_rule, call, given)
                step = Offer("custom", custom, operands, others, False, again, as_written)
                return interpreter.take_over(step)
        return by_rule(call, given)

    def on_operands(given: tuple[object, ...], kwargs: dict[str, Tree], *operands: Operand) -> Tree:
        given, kwargs = _put_back((given, kwargs), operands)
        if not initializes:
            return custom(*given, **kwargs)
        custom(instance := object.__new__(given[0]), *given[1:], **kwargs)
        return instance

    def by_rule(call: Call, given: tuple[Any, ...]) -> Tree:
        fitting = fitting_rules(call)
        narrowest = min(len(r.wrt or every) for r in fitting)
        kinds = {r.kind: r for r in reversed(fitting) if len(r.wrt or every) == narrowest}
        rule = kinds.get(PREFERRED.get()) or kinds.get("jvp") or kinds["vjp"]
        token = _RULE_OF.set(custom)
        try:
            if rule.kind == "jvp":
                result = apply_jvp(rule, call, None if PREFERRED.get() else kinds.get("vjp"))
            else:
                result = apply_vjp(rule, call)
        finally:
            _RULE_OF.reset(token)
        if initializes and not isinstance(result, owner := given[0]):
            raise TypeError(f"{rule} must give a {owner.__name__}, not a {type(result).__name__}.")
        return result

    def register(
        kind: str,
        rule: Callable[..., object] | None = None,
        *,
        wrt: str | Sequence[str] | None = None,
    ) -> Callable[..., object]:
        names = None if wrt is None else frozenset([wrt] if isinstance(wrt, str) else wrt)
        if names is not None and not (names and names <= signature.parameters.keys()):
            raise ValueError(f"wrt={wrt!r} must name parameters among {[*signature.parameters]}.")
        if rule is None:
            return functools.partial(register, kind, wrt=wrt)
        if not callable(rule):
            raise TypeError(f"def{kind} takes a function; name parameters as wrt={rule!r}.")
        rules[kind, names] = CustomRule(kind, rule, names, getattr(f, "__qualname__", repr(f)))
        return rule

    vars(custom).update(
        defjvp=functools.partial(register, "jvp"), defvjp=functools.partial(register, "vjp")
    )
    return cast(CustomFunction[P, R], custom)


def _taken_out(tree: Tree) -> tuple[list[Array], Tree]:
    """The Duals among the arguments, and the arguments with zeros in their places."""
    found: list[Array] = []

    def take(x: Tree) -> Tree:
        if not holds_duals(x):
            return x
        found.append(x := operand(x))
        return np.zeros_like(plain(x))

    return found, map_leaves(take, tree)


def _put_back(tree: Tree, operands: Sequence[Operand]) -> Any:
    remaining = iter(operands)
    return map_leaves(lambda x: next(remaining) if holds_duals(x) else x, tree)


def _without_writes(
    f: Callable[..., Tree], args: Sequence[Any], kwargs: dict[str, Any], skip: int
) -> Tree:
    """Call the body for its rule. It has copies, so a write that its caller expects is lost."""
    arrays = [
        plain(x) for x in (*args[skip:], *kwargs.values()) if isinstance(plain(x), np.ndarray)
    ]
    before = [x.tobytes() for x in arrays]
    result = f(*args, **kwargs)
    if before != [x.tobytes() for x in arrays]:
        raise ValueError(
            f"{getattr(f, '__qualname__', f)} writes to an argument, but its custom rule works on "
            "copies, so the caller would not see that. Return what it computes, or copy the "
            "argument before writing to it."
        )
    return result


def _fields(
    init: Callable[..., None],
    cls: type,
    before: dict[str, object],
    /,
    *args: object,
    **kwargs: object,
) -> dict[str, object]:
    init(made := make(cls, before), *args, **kwargs)
    return read(made)


def _signature(f: Callable[..., object]) -> inspect.Signature:
    try:
        signature = inspect.signature(f)
    except ValueError:  # compiled functions may have none
        signature = None
    if signature is None or hasattr(f, "nin"):  # a ufunc's rule is for its inputs alone
        return inspect.signature(lambda *args: None)
    return signature


def _newest_tag(tree: Tree) -> Tag | None:
    tags = [tag for x in find_duals(tree) for tag in tags_on(x)]
    return max(tags, key=lambda tag: tag.level, default=None)
