"""Products of arrays. Each is linear in every factor, so d(a b) = da b + a db."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import as_array
from dualad._rules.kinds import code_of, composed, delegates, each_of, multilinear
from dualad._tangents import Tangent, contract
from dualad._tangents.numeric import Array, is_complex
from dualad._tangents.tangent import Linear


def _summed_over(
    function: Callable[..., Array],
    a: ArrayLike,
    b: ArrayLike,
    left: Iterable[int],
    right: Iterable[int],
) -> Array:
    """function(a, b), which sums over axes `left` of a and `right` of b and keeps the rest."""

    def partial(i: int, factors: list[Any]) -> Tangent:
        a, b = factors
        own, other = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
        for p, q in zip(left, right) if a.ndim and b.ndim else ():
            other[q] = own[p]
        out = [x for x in own if x not in other] + [x for x in other if x not in own]
        return contract(b, other, a, own, out) if i else contract(a, own, b, other, out)

    return multilinear(function, (a, b), partial)


@composed(np.dot)
def _dot(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    a, b = as_array(a), as_array(b)
    if 0 < a.ndim <= 2 and 0 < b.ndim <= 2:
        return multilinear(np.dot, (a, b), lambda i, f: f[0] @ f[1], commutes=True)
    return _summed_over(np.dot, a, b, [-1], [-2 if b.ndim > 1 else -1])


@composed(np.inner)
def _inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    return _summed_over(np.inner, a, b, [-1], [-1])


@composed(np.tensordot)
def _tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    left, right = map(np.ravel, axes) if np.iterable(axes) else (range(-axes, 0), range(axes))
    return _summed_over(lambda x, y: np.tensordot(x, y, axes), a, b, left, right)


@composed(np.vdot)
def _vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    a, b = as_array(a).ravel(), as_array(b).ravel()
    return multilinear(np.vdot, (a, b), lambda i, f: f[0].conj() @ f[1])


@composed(np.outer)
def _outer(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    return as_array(a).ravel()[:, None] * as_array(b).ravel()


@composed(np.kron)
def _kron(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = as_array(a), as_array(b)
    ndim = max(a.ndim, b.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([length for n in left for length in (n, 1)])
    b = b.reshape([length for n in right for length in (1, n)])
    return (a * b).reshape([m * n for m, n in zip(left, right)]) if ndim else a * b


@composed(np.trace)
def _trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


def _moved(x: Linear, source: int, destination: int) -> Linear:
    """np.moveaxis for a tangent too."""
    if source == destination:
        return x
    order = np.moveaxis(np.empty(range(x.ndim)), source, destination).shape
    return x.transpose(order)


# Of the two factors and the result.
_CORE_AXES: dict[object, str] = {np.vecdot: "j,j,", np.matvec: "ij,j,i", np.vecmat: "j,jk,k"}


@each_of(*_CORE_AXES)
def _generalized_ufunc(
    function: Callable[..., Array], x1: ArrayLike, x2: ArrayLike, /, **options: Any
) -> Array:
    """A product over the core axes, with the first factor conjugated if it is a vector."""
    left, right, core = _CORE_AXES[function].split(",")

    def partial(i: int, factors: list[Any]) -> Tangent:
        a, b = factors
        a = a.conj() if len(left) == 1 and (i == 0 or is_complex(a)) else a
        kept = [1] if options.get("keepdims") else []
        terms: list[Any] = [list(left), list(right), [*core, *kept]]
        places: list[Any] = [range(-len(term), 0) for term in terms]
        if "axis" in options:
            places = [[options["axis"]] * len(term) for term in terms]
        for n, axes in enumerate(options.get("axes") or ()):
            places[n] = np.ravel(axes).tolist()
        loops = [a.ndim - len(left), b.ndim - len(right)]
        own, other, out = map(_placed, [*loops, max(loops)], terms, places)
        return contract(b, other, a, own, out) if i else contract(a, own, b, other, out)

    return multilinear(lambda a, b: function(a, b, **options), (x1, x2), partial)


def _placed(loops: int, core: list[int], places: Iterable[int]) -> list[int]:
    """Labels for the axes of an operand: `core` at `places`, and numbers for those that loop."""
    labels = list(range(-loops, 0))
    for place, label in sorted(zip([p % (loops + len(core)) for p in places], core)):
        labels.insert(place, label)
    return labels


_NEXT, _PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])


@composed(np.cross)
def _cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis

    def partial(i: int, factors: list[Any]) -> Tangent:
        a, b = _moved(factors[0], axisa, -1), _moved(factors[1], axisb, -1)
        if a.shape[-1] == b.shape[-1] == 2:
            return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
        ahead = _components(a, _NEXT) * _components(b, _PREVIOUS)
        return _moved(ahead - _components(a, _PREVIOUS) * _components(b, _NEXT), -1, axisc)

    return multilinear(lambda x, y: np.cross(x, y, axisa, axisb, axisc), (a, b), partial)


def _components(x: Linear, which: np.ndarray) -> Linear:
    """A vector in the plane has a third component of zero."""
    return x[..., which] if x.shape[-1] == 3 else x[..., which % 2] * (which < 2).astype(float)


delegates(np.linalg.matrix_power)
_multi_dot = code_of(np.linalg.multi_dot)  # which would leave two arguments unconverted
composed(np.linalg.multi_dot)(lambda arrays, *, out=None: _multi_dot([*map(as_array, arrays)]))


# The Array API's names for the same things.
delegates(np.linalg.matmul, np.linalg.vecdot, np.linalg.tensordot)
delegates(np.linalg.trace, np.linalg.diagonal, np.linalg.outer, np.linalg.cross)
composed(np.linalg.matrix_transpose)(lambda x, /: as_array(x).mT)
