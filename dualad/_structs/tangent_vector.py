"""The generated tangent types, and their arithmetic."""

import copy
import inspect
import numbers
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self, SupportsFloat

import attrs
import numpy as np

from dualad._dual import Dual, plain
from dualad._structs.storage import dict_maker, make_dict, make_sequence

_SELF = "self_field_"  # attrs cannot write an `__init__` that has a parameter named `self`


class TangentVector:
    """The tangent of a struct, which has a field for each of the struct's fields that can vary.

    `differentiable` generates one such attrs class for each struct, as `Cls.TangentVector`. It has
    `+`, `-` and `==`, and `*` and `/` by a scalar. A field that is `None` counts as zero.

    >>> import dualad
    >>> @dualad.differentiable
    ... class Point:
    ...     x: float
    ...     y: float
    >>> 2 * Point.TangentVector(x=1.0, y=2.0) + Point.TangentVector(x=0.5, y=None)
    Point.TangentVector(x=2.5, y=4.0)
    """

    __slots__ = ()
    __array_ufunc__ = None  # So that `np.float64(2) * tangent` reaches `__rmul__`.
    __match_args__: ClassVar[tuple[str, ...]]
    __dualad_owner__: ClassVar[type]

    def __add__(self, other: Any) -> Self:
        return _combine(operator.add, self, other) if same_space(self, other) else NotImplemented

    def __radd__(self, other: Any) -> Self:
        """`sum(tangents)` starts from the integer 0."""
        return _apply(copy.copy, self) if type(other) is int and other == 0 else NotImplemented

    def __sub__(self, other: Any) -> Self:
        return _combine(operator.sub, self, other) if same_space(self, other) else NotImplemented

    def __neg__(self) -> Self:
        return _apply(operator.neg, self)

    def __mul__(self, factor: SupportsFloat | complex) -> Self:
        return _apply(lambda x: x * factor, self) if _is_scalar(factor) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, divisor: SupportsFloat | complex) -> Self:
        return _apply(lambda x: x / divisor, self) if _is_scalar(divisor) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return _equal(self, other) if same_space(self, other) else NotImplemented

    def __repr__(self) -> str:
        shown = _apply(lambda x: float(x) if type(x) is np.float64 else x, self)
        fields = ", ".join(f"{name}={value!r}" for name, value in _fields(shown).items())
        return f"{type_name(type(self))}({fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Stored as the call `Owner.TangentVector(**fields)`, so no private name is pickled."""
        return operator.methodcaller("TangentVector", **_fields(self)), (self.__dualad_owner__,)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return type(self)(**copy.deepcopy(_fields(self), memo))


def make_tangent_type(owner: type, names: tuple[str, ...]) -> type:
    """The attrs class that holds the tangents of these fields of `owner`."""
    fields = {name: attrs.field(alias=_SELF if name == "self" else name) for name in names}
    options: dict[str, Any] = {"eq": False, "repr": False, "getstate_setstate": False}
    cls: Any = attrs.make_class("TangentVector", fields, (TangentVector,), slots=True, **options)
    if "self" in names:
        cls.__init__ = _taking_self(cls.__init__, names)
    cls.__module__ = owner.__module__
    cls.__qualname__ = f"{owner.__qualname__}.TangentVector"
    cls.__init__.__qualname__ = f"{cls.__qualname__}.__init__"
    cls.__doc__ = f"A direction in which a {owner.__name__} can move."
    cls.__dualad_owner__ = owner
    cls.TangentVector = cls  # it is its own tangent type
    return cls


def _taking_self(generated: Callable[..., None], names: tuple[str, ...]) -> Callable[..., None]:
    def __init__(tangent: TangentVector, /, *args: object, **kwargs: object) -> None:
        generated(tangent, *args, **{_SELF if k == "self" else k: x for k, x in kwargs.items()})

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in (_SELF, *names)]
    __init__.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return __init__


def type_name(cls: type) -> str:
    """The name of a type in a message."""
    if issubclass(cls, TangentVector):
        return f"{cls.__dualad_owner__.__name__}.TangentVector"
    return cls.__name__


def same_space(a: Any, b: Any) -> bool:
    """Whether `b` is a TangentVector like `a`, which may be a class or an instance.

    Owners are compared, because cloudpickle can bring a second copy of the generated class.
    """
    return isinstance(b, TangentVector) and a.__dualad_owner__ is b.__dualad_owner__


def as_numeric(x: object) -> Any:
    """Nested lists or an object array as one array or Dual; anything else as it is."""
    if isinstance(x, np.ndarray) and x.dtype == object:
        return as_numeric(x.tolist()) if x.size else np.zeros(x.shape)
    if not isinstance(x, list | tuple):
        return x
    items = [as_numeric(item) for item in x]
    return np.stack(items) if any(isinstance(item, Dual) for item in items) else np.array(items)


def _fields(tangent: TangentVector) -> dict[str, Any]:
    return {name: getattr(tangent, name) for name in tangent.__match_args__}


def _is_scalar(x: object) -> bool:
    return isinstance(x, numbers.Number) or (isinstance(x, np.ndarray | Dual) and x.shape == ())


def _apply(fn: Callable[[Any], Any], x: Any) -> Any:
    if x is None:
        return None
    if isinstance(x, TangentVector):
        return type(x)(*[_apply(fn, getattr(x, name)) for name in x.__match_args__])
    if isinstance(x, list | tuple):
        return make_sequence(type(x), [_apply(fn, item) for item in x])
    if isinstance(x, dict):
        return make_dict(dict_maker(x), [(key, _apply(fn, item)) for key, item in x.items()])
    result = fn(x)
    # Without this, a float64 step size would turn a float32 tangent into float64.
    if getattr(x, "dtype", None) in (np.float32, np.float16) and result.dtype == np.float64:
        return result.astype(x.dtype)
    return result


def _aligned(a: Any, b: Any) -> tuple[object, object]:
    """A list that meets an array stands for an array."""
    if isinstance(a, np.ndarray | Dual) or isinstance(b, np.ndarray | Dual):
        return tuple(as_numeric(x) if isinstance(x, list | tuple) else x for x in (a, b))
    return a, b


def _form(x: object) -> object:
    """Equal for two values that can be added, looking one level down."""
    if isinstance(x, TangentVector):
        return x.__dualad_owner__
    if isinstance(x, dict):
        return x.keys()
    return len(x) if isinstance(x, list | tuple) else getattr(x, "shape", ())


def _describe(x: object) -> str:
    if isinstance(x, dict):
        return f"a dict with keys {list(x)}"
    if isinstance(x, list | tuple):
        return f"a {type(x).__name__} of length {len(x)}"
    return f"a {type_name(type(x))}" if isinstance(x, TangentVector) else f"shape {_form(x)}"


def _combine(op: Callable[[Any, Any], Any], a: Any, b: Any, field: str = "") -> Any:
    if b is None:
        return _apply(copy.copy, a)
    if a is None:
        return _apply(copy.copy if op is operator.add else operator.neg, b)
    a, b = _aligned(a, b)
    if _form(a) != _form(b):
        raise ValueError(
            f"These tangents differ in form: field {field!r} has {_describe(a)} in one "
            f"and {_describe(b)} in the other."
        )
    if isinstance(a, TangentVector):
        return type(a)(*[_combine(op, getattr(a, n), getattr(b, n), n) for n in a.__match_args__])
    if isinstance(a, list | tuple):
        return make_sequence(type(a), [_combine(op, x, y, field) for x, y in zip(a, b)])
    if isinstance(a, dict):
        return make_dict(dict_maker(a), [(k, _combine(op, a[k], b[k], field)) for k in a])
    return op(a, b)


def _equal(a: Any, b: Any) -> bool:
    if a is None or b is None:
        return a is b
    a, b = _aligned(a, b)
    if _form(a) != _form(b):
        return False
    if isinstance(a, TangentVector):
        return all(_equal(getattr(a, name), getattr(b, name)) for name in a.__match_args__)
    if isinstance(a, list | tuple):
        return all(map(_equal, a, b))
    if isinstance(a, dict):
        return all(_equal(a[key], b[key]) for key in a)
    return bool(np.all(plain(a) == plain(b)))
