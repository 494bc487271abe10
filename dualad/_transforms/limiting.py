"""`limit`: a derivative at a point where the steps are not smooth, from the points around it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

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
_RUNGS = 36  # distances, each half the one before, down to where only rounding is left
_POINTS = 6  # on each side, that one extrapolation goes through
_SETTLED = 1e-9  # an error at which no nearer points are tried
_ACCEPTED = 1e-5  # an error, or a gap between the sides, beyond which there is no limit


def limit(g: Callable[P, Tree], argnums: Argnums = 0) -> Callable[P, Tree]:
    """The limit of a derivative `g`, such as `grad(f)`, as its argument approaches the given point.

    This is the way out where a smooth function is computed by steps that are not smooth at the
    point. `g` is evaluated on both sides along one generic direction, a few dozen times, and the
    results are extrapolated, to about seven digits. Where the sides disagree it raises a
    `ValueError`. `argnums` picks the arguments that move.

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
        self.rebuild: Callable[[Array], Tree]

    def at(self, step: float) -> Array | None:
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

        self.rebuild = rebuild
        return np.concatenate([np.zeros(0, np.float32), *map(np.ravel, leaves)])

    def _entries(self, matrix: Any) -> Array:
        """At points with no pattern to them, a sparse result has the same entries."""
        at = matrix.row, matrix.col
        self.rebuild = lambda data: sparse_module(data).csr_array((data, at), shape=matrix.shape)
        return matrix.data


def _limit(g: Callable[..., Tree], argnums: Argnums, /, *args: Any, **kwargs: Any) -> Tree:
    line = _Line(g, argnums, args, kwargs)
    steps = _FARTHEST / 2.0 ** np.arange(_RUNGS)
    pairs: list[tuple[Array, Array]] = []
    best, best_error, best_steps, peak = None, np.inf, steps[:0], 0.0
    for rung, step in enumerate(steps):
        pair = line.at(step), line.at(-step)
        if any(x is None or not np.isfinite(plain(x)).all() for x in pair):
            pairs = []
            continue
        if pair[0].shape != pair[1].shape or (pairs and pairs[0][0].shape != pair[0].shape):  # type: ignore[union-attr]
            pairs = []
            continue
        pairs = [*pairs[1 - _POINTS :], pair]
        if len(pairs) < _POINTS:
            continue
        peak = peak or max(abs(plain(x)).max(initial=1e-300) for x in pairs[0])
        value, error = _extrapolated(pairs, peak)
        if error < best_error:
            best, best_error, best_steps = value, error, steps[rung + 1 - _POINTS : rung + 1]
        slack = np.finfo(pair[0].dtype).eps / np.finfo(float).eps  # type: ignore[union-attr]
        if best_error < _SETTLED * slack**0.5 or (
            best_error < _ACCEPTED and error > 1e3 * best_error
        ):
            break
    if best is None and line.failure is not None:
        raise line.failure
    if best is None or not best_error < _ACCEPTED * slack**0.3:
        raise ValueError(
            "There is no limit: the derivative is not finite around this point, does not settle as "
            "the point is approached, or differs on its two sides, as at a kink."
        )
    with reporting() as doubts:  # what is doubtful at the farthest point too is not the point's
        doubts.extend(line.doubts[best_steps[0]])
    return line.rebuild(best)


def _extrapolated(pairs: list[tuple[Array, Array]], peak: float) -> tuple[Array, float]:
    """The value at distance 0, and its relative error, from pairs at halving distances.

    The mean of the sides is a series in the square of the distance. Half their difference is one
    in its odd powers, which leaves nothing at 0 unless the sides disagree.
    """
    means, halves = [(a + b) / 2 for a, b in pairs], [(a - b) / 2 for a, b in pairs]
    value, change = _richardson(means, 2)
    gap, _ = _richardson(halves, 1)
    scale = max(abs(plain(value)).max(initial=0), 1e-2 * peak)
    return value, max(abs(plain(x)).max(initial=0) for x in (change, gap)) / scale


def _richardson(values: list[Array], power: int) -> tuple[Array, Array]:
    """Take out the terms of degree `power`, `power + 2`, and so on; and how much the last did."""
    before = values[-1]
    while len(values) > 1:
        before, factor = values[-1], 2.0**power
        values = [near + (near - far) / (factor - 1) for far, near in zip(values, values[1:])]
        power += 2
    return values[0], values[0] - before
