"""`limit`: a derivative at a point where the steps are not smooth, from the points around it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from dualad._dual import plain
from dualad._dual.doubts import Doubt, gathering, reporting
from dualad._structs import flatten
from dualad._tangents.direction import generic_direction
from dualad._tangents.numeric import Array
from dualad._transforms.evaluation import Tree, as_input
from dualad._transforms.job import Argnums, places_among, read_argnums
from dualad._transforms.matrices import sparse_module
from dualad._transforms.transformed import Transformed

P = ParamSpec("P")

_FARTHEST = 2.0**-4  # of an input's size
_NEAREST = 2.0**-44
_CHECKPOINTS = 2.0**-14, 2.0**-20, 2.0**-26
_POINTS = 6  # on each side, that one extrapolation goes through
_SETTLED = 1e-9  # an error at which no nearer points are tried
_ACCEPTED = 1e-5  # an error, or a gap between the sides, beyond which there is no limit
_ROUNDING = 1e3  # an error that has grown by this much again shows that rounding has taken over
_NOTHING = 1e-13  # a result this small that does not settle is the rounding error of a zero

Pair = tuple[Array, Array]


def limit(g: Callable[P, Tree], argnums: Argnums = 0) -> Callable[P, Any]:
    """Return a function that finds the derivative `g`, such as `grad(f)`, from nearby points.

    Use it where a smooth function is computed by steps that are not smooth at the point, as a
    `NonsmoothWarning` reports. The new function takes the arguments of `g`, and `argnums` picks
    those that move. It evaluates `g` a few dozen times, on both sides of the point along one line,
    and extrapolates to the point, to about seven digits. Where the two sides disagree, as for `abs`
    at 0, it raises a `ValueError`.

    >>> import dualad, numpy as np
    >>> def f(x):
    ...     return 1.0 if x == 0 else np.expm1(x) / x
    >>> print(f"{dualad.limit(dualad.grad(f))(0.0):.6f}")
    0.500000
    """
    read_argnums(argnums)
    return Transformed(g, functools.partial(_limit, g, argnums))


class _Line:
    """`g` along a line through the point, with each result as one vector."""

    def __init__(self, g: Callable[..., Tree], argnums: Argnums, args: Any, kwargs: Any) -> None:
        self._g, self._args, self._kwargs = g, args, kwargs
        self._places = places_among(argnums, len(args))
        leaves, self._form = flatten([args[i] for i in self._places], "argument")
        self._point = [as_input(x) for x in leaves]
        self._direction = generic_direction(self._point)
        self.doubts: dict[float, list[Doubt]] = {}
        self.failure: Exception | None = None
        self.builders: dict[int, Callable[[Array], Tree]] = {}  # of a result, by its length
        self._keys = np.zeros(0, np.intp)

    def around(self, step: float) -> Pair | None:
        a, b = self._at(step), self._at(-step)
        if a is None or b is None or a.shape != b.shape:
            return None
        return (a, b) if np.isfinite(plain(a)).all() and np.isfinite(plain(b)).all() else None

    def _at(self, step: float) -> Array | None:
        """None if `g` fails there, as it may outside its domain."""
        args, moves = list(self._args), zip(self._point, self._direction)
        moved = self._form.build(x + (step * v).astype(x.dtype)[()] for x, v in moves)
        for place, x in zip(self._places, moved):
            args[place] = x
        try:
            with gathering() as doubts, np.errstate(all="ignore"):
                result = self._g(*args, **self._kwargs)
        except (ArithmeticError, ValueError) as error:
            self.failure = error
            return None
        self.doubts[step] = list(doubts.certain.values())
        return self._as_vector(result)

    def _as_vector(self, result: Tree) -> Array:
        if hasattr(result, "tocoo"):
            return self._entries(result.tocoo())
        leaves, form = flatten(result, "result")
        leaves = [as_input(x) for x in leaves]
        ends = np.cumsum([0, *(x.size for x in leaves)])

        def rebuild(vector: Array) -> Tree:
            parts = [vector[a:b].reshape(x.shape) for x, a, b in zip(leaves, ends, ends[1:])]
            parts = [p if x.dtype.kind == "c" else p.real for p, x in zip(parts, leaves)]
            return form.build(p.astype(x.dtype)[()] for p, x in zip(parts, leaves))

        self.builders[int(ends[-1])] = rebuild
        return np.concatenate([np.zeros(0, np.float32), *map(np.ravel, leaves)])

    def _entries(self, matrix: Any) -> Array:
        """The entries that any point has had so far, since one may cancel to zero by chance."""
        keys = np.ravel_multi_index((matrix.row, matrix.col), matrix.shape)
        self._keys = np.union1d(self._keys, keys)
        at = np.unravel_index(self._keys, matrix.shape)
        self.builders[len(self._keys)] = lambda data: sparse_module(data).csr_array(
            (data, at), shape=matrix.shape
        )
        vector = np.zeros_like(matrix.data, shape=len(self._keys))
        vector[np.searchsorted(self._keys, keys)] = matrix.data
        return vector


class _Estimate(NamedTuple):
    value: Array
    error: float  # relative, and in units of what the precision allows
    farthest: float  # of the distances that it comes from


def _limit(g: Callable[..., Tree], argnums: Argnums, /, *args: object, **kwargs: object) -> Tree:
    line = _Line(g, argnums, args, kwargs)
    best = _descent(line, _FARTHEST)
    if best is None and line.failure is not None:
        raise line.failure
    if best is None or not best.error < _ACCEPTED:
        raise ValueError(
            "There is no limit: the derivative is not finite around this point, does not settle as "
            "the point is approached, or differs on its two sides, as at a kink."
        )
    for step in _CHECKPOINTS:
        if step < best.farthest / 2**_POINTS and _contradicts(line, step, best.value):
            nearer = _descent(line, step)
            best = nearer if nearer and nearer.error < _ACCEPTED else best
    with reporting() as doubts:  # what is doubtful at the farthest point too is not the point's
        doubts.extend(line.doubts[best.farthest])
    return line.builders[best.value.size](best.value)


def _size(x: Array) -> float:
    return float(abs(plain(x)).max(initial=0))


def _descent(line: _Line, step: float) -> _Estimate | None:
    """Halve the distance until the extrapolation has settled, or rounding takes over."""
    pairs: list[Pair] = []
    best = None
    while step > _NEAREST:
        pair = line.around(step)
        fits = pair and (not pairs or pair[0].shape == pairs[0][0].shape)
        pairs = [*pairs[1 - _POINTS :], pair] if pair and fits else []
        if len(pairs) == _POINTS:
            value, error = _extrapolated(pairs)
            if best is None or error < best.error:
                best = _Estimate(value, error, step * 2 ** (_POINTS - 1))
            if best.error < _SETTLED or (best.error < _ACCEPTED and error > _ROUNDING * best.error):
                break
        step /= 2
    return best


def _contradicts(line: _Line, step: float, value: Array) -> bool:
    """Whether much nearer points agree on something else, as within the step of tanh(1e4 * x).

    Rounding errors do not agree, and a guard's shortcut gives itself away by its doubts.
    """
    pairs = line.around(step), line.around(step / 2)
    if not pairs[0] or not pairs[1] or line.doubts[step]:
        return False
    if not pairs[0][0].shape == pairs[1][0].shape == value.shape:
        return False
    far, near = ((a + b) / 2 for a, b in (pairs[0], pairs[1]))
    off = _size(near - value)
    return off > _ACCEPTED * _size(value) and _size(near - far) < off / 2


def _extrapolated(pairs: list[Pair]) -> tuple[Array, float]:
    """The value at distance 0, and its error, from pairs at halving distances.

    The mean of the sides is a series in the square of the distance. Half their difference is one
    in its odd powers, which leaves nothing at 0 unless the sides disagree.
    """
    means, halves = [(a + b) / 2 for a, b in pairs], [(a - b) / 2 for a, b in pairs]
    value, change = _richardson(means, 2)
    gap, _ = _richardson(halves, 1)
    scale = max(_size(value), *map(_size, pairs[-1]))
    if max(map(_size, (*pairs[0], *pairs[-1]))) < _NOTHING and _size(gap) < scale / 2:
        return value, _ACCEPTED / 2 if scale else 0.0
    slack = (np.finfo(value.dtype).eps / np.finfo(float).eps) ** 0.4
    return value, max(_size(change), _size(gap)) / (scale or 1) / slack


def _richardson(values: list[Array], power: int) -> tuple[Array, Array]:
    """Take out the terms of degree `power`, `power + 2`, and so on; and how much the last did."""
    before = values[-1]
    while len(values) > 1:
        before, factor = values[-1], 2.0**power
        values = [near + (near - far) / (factor - 1) for far, near in zip(values, values[1:])]
        power += 2
    return values[0], values[0] - before
