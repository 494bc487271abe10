"""Python's own scalar functions, for Duals: a few builtins, and `math` and `cmath`."""

import cmath
import functools
import importlib
import math
import numbers
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from dualad._adopt.floats import Float, as_float
from dualad._dual import Dual, Scalar, holds_duals, plain, value_of, varies
from dualad._dual.context import capturable, state
from dualad._dual.decisions import decided
from dualad._dual.scalar import Double
from dualad._errors import RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._frames import caller
from dualad._rules.formulas import valued
from dualad._tangents.numeric import Array
from dualad.numpy._proxies import class_proxy
from dualad.numpy._stand_ins import SCALAR_TYPES, stand_in


@capturable
def to_float(*args: Any, **kwargs: Any) -> object:
    if len(args) != 1 or kwargs:
        return float(*args, **kwargs)
    x = args[0]
    if type(x) in (Double, Float):
        return as_float(x)
    if state.active and type(getattr(type(x), "__float__", None)) is FunctionType:
        x = x if isinstance(x, Dual) else x.__float__()  # Python would refuse a Dual from there
    if type(x) is np.ndarray and x.shape == () and holds_duals(x):
        x = x.item()
    value = float(plain(x))
    return as_float(x.item().real.astype(float)) if varies(x) else value


@capturable
def to_complex(*args: Any, **kwargs: Any) -> object:
    if not any(map(varies, (*args, *kwargs.values()))):
        return complex(*args, **kwargs)
    value = complex(*map(plain, args), **{name: plain(x) for name, x in kwargs.items()})
    parts = dict(zip(("real", "imag"), args), **kwargs)
    return valued(np.complex128(value), lambda: parts.get("real", 0) + 1j * parts.get("imag", 0))


def _is_dual(x: object) -> bool:
    """Only under a capture is x itself asked, since it may be a lazy object."""
    return isinstance(x, Dual) if state.capture else issubclass(type(x), Dual)


def _primal(x: Any) -> object:
    if not _is_dual(x):
        return x
    return float(plain(x)) if type(x) is Float else plain(x)


def _type(*args: object, **kwargs: object) -> object:
    if len(args) == 1 and not kwargs:
        kind = type(args[0])
        if kind is type:
            return BUILTINS["type"]
        kind = _primal(args[0]).__class__ if state.capture else type(_primal(args[0]))
        if state.active and kind in SCALAR_TYPES:  # what the name is bound to, so that `is` holds
            return stand_in(kind)
        return BUILTINS[kind.__name__] if state.active and kind in (float, complex) else kind
    if len(args) == 3 and isinstance(args[2], dict):  # `type` would name this module as the home
        args = (*args[:2], {"__module__": caller(2).module, **args[2]})
    return type(*args, **kwargs)


@functools.wraps(isinstance)
def _isinstance(x: Any, classes: Any, /) -> bool:
    if type(x) is Float:  # whose `_value` would pass for one of NumPy's
        return isinstance(_primal(x), classes) or classes is Dual
    return isinstance(x, classes) or (_is_dual(x) and isinstance(_primal(x), classes))


@functools.wraps(hasattr)
def _hasattr(x: object, name: str, /) -> bool:
    if _is_dual(x):
        return hasattr(_primal(x), name) and (hasattr(type(x), name) or hasattr(x, name))
    return hasattr(x, name)


BUILTINS: dict[str, Any] = {
    "float": class_proxy(float, to_float, dtype=np.dtype(float)),
    "complex": class_proxy(complex, to_complex, dtype=np.dtype(complex)),
    "type": class_proxy(type, _type),
    "isinstance": _isinstance,
    "hasattr": _hasattr,
}


def _special(name: str) -> Callable[[Array], Array]:
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(x)


def _log(x: Array, base: Array | None = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _hypot(*xs: Array) -> Array:
    return functools.reduce(np.hypot, xs) if len(xs) > 1 else abs(xs[0])


def _exactly(function: Any, formula: Callable[..., Array]) -> Callable[..., Array]:
    """For a function that rounds once where its formula would round often."""
    return lambda *xs: valued(np.float64(function(*map(_values, xs))), lambda: formula(*xs))


def _remainder(x: Array, y: Array) -> Array:
    a, b = value_of(x), value_of(y)
    return x - np.rint((a - math.remainder(a, b)) / b) * y


def _frexp(x: Array) -> tuple[Array, int]:
    exponent = math.frexp(value_of(x))[1]
    return np.ldexp(x, -exponent), exponent


_SHARED = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp sqrt log10"
_REAL = "atan2 cbrt copysign degrees radians exp2 expm1 fabs fmod log1p log2 pow nextafter modf"
FORMULAS: dict[str, dict[str, Any]] = {
    "math": {
        **{name: getattr(np, name) for name in f"{_SHARED} {_REAL} fmax fmin ldexp".split()},
        **{name: _special(name) for name in ("erf", "erfc", "gamma")},
        "lgamma": _special("gammaln"),
        "log": _log,
        "hypot": _hypot,
        "frexp": _frexp,
        "dist": lambda p, q: _hypot(*(a - b for a, b in zip(p, q))),
        "fsum": _exactly(math.fsum, sum),
        "remainder": _exactly(math.remainder, _remainder),
        "fma": _exactly(getattr(math, "fma", None), lambda x, y, z: x * y + z),
    },
    "cmath": {
        **{name: getattr(np, name) for name in _SHARED.split()},
        "log": _log,
        "phase": np.angle,
        "polar": lambda z: (abs(z), np.angle(z)),
        "rect": lambda r, phi: r * np.exp(1j * phi),
    },
}
_NO_DERIVATIVE = {"isclose", "isfinite", "isinf", "isnan", "isnormal", "issubnormal", "signbit"}
_NO_DERIVATIVE |= {"ceil", "floor", "trunc", "ulp"}
_GENERIC = {"prod", "sumprod"}  # they compute with their arguments' own operators


def _values(x: object, read: Callable[[object], object] = plain) -> object:
    if type(x) is np.ndarray and x.dtype == object and not x.ndim:
        x = x.item()
    return [read(item) for item in x] if type(x) is list else read(x)


def _report_decision(
    name: str, args: tuple[Any, ...], options: dict[str, float], outcome: object
) -> None:
    """A shortcut or a jump in these functions is noticed as it is in NumPy's."""
    if not all(isinstance(x, Scalar | numbers.Number) for x in args):
        return
    if name == "isclose" and len(args) == 2:
        largest = max(abs(value_of(x)) for x in args)
        limit = max(options.get("rel_tol", 1e-9) * largest, options.get("abs_tol", 0.0))
        with np.errstate(invalid="ignore"):
            decided(np.less_equal, (abs(args[0] - args[1]), limit), outcome)
    elif name in ("ceil", "floor", "trunc"):
        decided(getattr(np, name), args, outcome)


@capturable
def call_math(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The function itself sees the values first, so that its errors are raised as ever."""
    name = function.__name__
    if name in ("fsum", "dist"):
        args = tuple(map(list, args))
    if name in _GENERIC or not any(map(holds_duals, (*args, *kwargs.values()))):
        return function(*args, **kwargs)
    read = value_of if name in _NO_DERIVATIVE else plain
    options = {key: read(x) for key, x in kwargs.items()}
    value = function(*[_values(x, read) for x in args], **options)
    if name in _NO_DERIVATIVE:
        _report_decision(name, args, options, value)
        return value
    formula = FORMULAS[function.__module__].get(name)
    if formula is None or kwargs:
        raise DerivativeLostError(
            f"{function.__module__}.{name} would drop a derivative. {VALUE_ADVICE} {RULE_ADVICE}"
        )
    if function is math.ldexp:
        return as_float(formula(to_float(args[0]), args[1]))
    convert = (
        to_complex if function.__module__ == "cmath" and function is not cmath.rect else to_float
    )
    given = [list(map(convert, x)) if type(x) is list else convert(x) for x in args]
    return as_float(formula(*given))
