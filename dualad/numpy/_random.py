"""Random draws that move with their location and scale.

The value is NumPy's own draw. The derivative is that of `location + scale * z`, where z is what
the same part of the stream gives for the family's standard member.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._dual import as_array, holds_duals, value_of, varies
from dualad._dual.context import activity, state
from dualad._rules.formulas import valued
from dualad._tangents.numeric import Array, Shape
from dualad.numpy._proxies import Function, Proxy, class_proxy

Source = np.random.Generator | np.random.RandomState
Size = int | Shape | None

# Below this gap between eigenvalues, relative to the largest, rounding decides their vectors.
_REPEATED = 1e-8


def _shifted(z: Array, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
    return as_array(loc) + as_array(scale) * z


def _lognormal(z: Array, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Array:
    return np.exp(_shifted(np.log(z), mean, sigma))


def _uniform(z: Array, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Array:
    return _shifted(z, low, as_array(high) - as_array(low))


def _exponential(z: Array, scale: ArrayLike = 1.0, size: Size = None) -> Array:
    return _shifted(z, 0.0, scale)


def _multivariate_normal(
    z: Array, mean: ArrayLike, cov: ArrayLike, *_: object, method: str = "svd", **kwargs: object
) -> Array:
    return as_array(mean) + z @ _factor(as_array(cov).astype(float), method).T


def _factor(cov: Array, method: str) -> Array:
    """The L with L @ L.T == cov that NumPy uses.

    Where eigenvalues repeat, its choice of vectors jumps. Then L is carried along by the Cholesky
    factor, which still gives the draws the right distribution, and is exact when cov is scaled.
    """
    if method == "cholesky":
        return np.linalg.cholesky(cov)
    if varies(cov):
        fixed = value_of(cov)
        values = np.linalg.eigvalsh(fixed)
        least = _REPEATED * values[-1]
        if values[0] > 0 and np.any(np.diff(values) <= least):
            turn = np.linalg.solve(np.linalg.cholesky(fixed), _factor(fixed, method))
            return np.linalg.cholesky(cov) @ turn
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        return vectors * np.sqrt(np.abs(values))
    left, values, right = np.linalg.svd(cov)
    return (right.T if method == "rows" else left) * np.sqrt(values)


_FORMULAS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("normal", "logistic", "gumbel", "laplace"), _shifted),
    "lognormal": _lognormal,
    "uniform": _uniform,
    "exponential": _exponential,
    "multivariate_normal": _multivariate_normal,
}


def _draw(name: str, source: Source, /, *args: object, **kwargs: object) -> object:
    kind = np.random.RandomState if isinstance(source, np.random.RandomState) else _NUMPYS
    method = getattr(kind, name)
    if not holds_duals((*args, *kwargs.values())):
        return method(source, *args, **kwargs)
    with activity(False):
        replay, standard = copy.deepcopy(source), method
        value = method(source, *map(value_of, args), **{k: value_of(x) for k, x in kwargs.items()})
        value = np.asarray(value)[()] if type(value) is float else value
        if name == "multivariate_normal":
            standard = kind.standard_normal
            kwargs |= {} if kind is _NUMPYS else {"method": "rows"}
        z = standard(replay, size=value.shape)
        return valued(value, lambda: _FORMULAS[name](z, *args, **kwargs))


_NUMPYS = np.random.Generator


class Generator(np.random.Generator):
    """NumPy's Generator, whose location-scale families take varying parameters."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bit_generator,)


def _method(name: str) -> Callable[..., object]:
    def method(self: Generator, /, *args: object, **kwargs: object) -> Any:
        return _draw(name, self, *args, **kwargs)

    return functools.wraps(getattr(_NUMPYS, name))(method)


for _name in _FORMULAS:
    setattr(Generator, _name, _method(_name))


class _DefaultRng(Proxy):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        rng = self._original(*args, **kwargs)
        given = any(rng is x for x in (*args, *kwargs.values()))
        if given and (isinstance(rng, Generator) or not state.active):
            return rng
        return Generator(rng.bit_generator)  # the same stream


def _from_global_stream(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    return _draw(method.__name__, method.__self__, *args, **kwargs)


_GLOBAL_DRAWS = {id(getattr(np.random, name)) for name in _FORMULAS}


def random_stand_in(x: object, find: Callable[[Any], object]) -> object:
    """What takes the place of x if it is one of numpy.random's, or else None."""
    if x is _NUMPYS:
        return class_proxy(x, Generator)
    if x is np.random.default_rng:
        return _DefaultRng(x, find)
    return Function(x, find, _from_global_stream) if id(x) in _GLOBAL_DRAWS else None
