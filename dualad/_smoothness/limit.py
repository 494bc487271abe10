"""`limit`: a derivative at a point where the steps are not smooth, from the points around it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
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

_FARTHEST = 2.0**-1  # of an input's size; a formula that cancels keeps its digits out there
_NEAR_ENOUGH = 2.0**-9  # before which no descent ends
_NEAREST = 2.0**-44
_CHECKPOINTS = 2.0**-14, 2.0**-20, 2.0**-26
_POINTS = 4, 5, 6  # on each side, that one extrapolation goes through
_SETTLED = 1e-9  # an error at which no nearer points are tried
_ACCEPTED = 1e-5  # an error, or a gap between the sides, beyond which there is no limit
_ROUNDING = 1e3  # an error that has grown by this much again shows that rounding has taken over
_NUDGE = 1e-3  # of a distance: over this little, a smooth derivative is straight
_CLEAR = 1e4  # a change this many times the roughness is not rounding
_NOTHING = 1e-13  # a result this small that does not settle is the rounding error of a zero

Pair = tuple[Array, Array]


def limit(g: Callable[P, Tree], argnums: Argnums = 0) -> Callable[P, Any]:
    """Return a function that finds the derivative `g`, such as `grad(f)`, from nearby points.

    Use it where a smooth function is computed by steps that are not smooth at the point, as a
    `NonsmoothWarning` reports. The new function takes the arguments of `g`, and `argnums` picks
    those that move. It evaluates `g` dozens of times, on both sides of the point along one line,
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

    def __init__(
        self,
        g: Callable[..., Tree],
        argnums: Argnums,
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> None:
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
        a, b = self.at(step), self.at(-step)
        if a is None or b is None or a.shape != b.shape:
            return None
        return (a, b) if np.isfinite(plain(a)).all() and np.isfinite(plain(b)).all() else None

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
    nearest: float


def _limit(g: Callable[..., Tree], argnums: Argnums, /, *args: object, **kwargs: object) -> Tree:
    line = _Line(g, argnums, args, kwargs)
    best = _descent(line, _FARTHEST)
    if best is None and line.failure is not None:
        raise line.failure
    for step in _CHECKPOINTS:
        if best and best.error < _ACCEPTED and (onset := _nearer_feature(line, best, step)):
            best = _descent(line, onset)
    if best is None or not best.error < _ACCEPTED:
        raise ValueError(
            "There is no limit: the derivative is not finite around this point, does not settle as "
            "the point is approached, or differs on its two sides, as at a kink."
        )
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
        pairs = [*pairs[1 - max(_POINTS) :], pair] if pair and fits else []
        found = [
            _Estimate(*_extrapolated(pairs[-n:]), step * 2 ** (n - 1), step)
            for n in _POINTS
            if n <= len(pairs)
        ]
        if found:
            latest = min(found, key=lambda estimate: estimate.error)
            if best is None or latest.error < max(best.error, _SETTLED):
                best = latest
            rounds = best.error < _ACCEPTED and latest.error > _ROUNDING * best.error
            if step <= _NEAR_ENOUGH and (best.error < _SETTLED or rounds):
                break
        step /= 2
    return best


def _nearer_feature(line: _Line, far: _Estimate, checkpoint: float) -> float | None:
    """The distance from which nearer points truly differ, as within the step of tanh(1e4 * x).

    They may also differ inside a guard's shortcut, which gives what the doubted point itself does,
    or through rounding, which makes them rough before it makes them wrong.
    """

    def offset(step: float) -> float:
        pair = line.around(step)
        fits = pair and pair[0].shape == far.value.shape
        return _size((pair[0] + pair[1]) / 2 - far.value) if pair and fits else 0.0

    if checkpoint >= far.nearest:
        return None
    step, before, off = far.nearest, offset(far.nearest), offset(checkpoint)
    tolerance = _ACCEPTED * max(_size(far.value), min(off, before) if before else off)
    if off <= tolerance:
        return None
    roughness = 0.0
    while (step := step / 2) >= checkpoint:
        off, roughness = offset(step), max(roughness, _roughness(line, step))
        if off > max(tolerance, before, _CLEAR * roughness):
            return None if _is_shortcut(line, step / 2, tolerance) else step
        if roughness > max(tolerance, _ACCEPTED * off):
            return None
        before = off
    return None


def _roughness(line: _Line, step: float) -> float:
    """How far three close points are from a line. Evenly spaced ones often round alike."""
    k = np.sqrt(2)
    a, b, c = (line.at(step * (1 + shift * _NUDGE)) for shift in (-1, 0, k))
    if a is None or b is None or c is None or not a.shape == b.shape == c.shape:
        return np.inf
    return _size((c - b) / k - (b - a))


def _is_shortcut(line: _Line, step: float, tolerance: float) -> bool:
    here, pair = line.at(0.0), line.around(step)
    if here is None or not line.doubts[0.0] or not pair or here.shape != pair[0].shape:
        return False
    return _size((pair[0] + pair[1]) / 2 - here) <= tolerance


def _extrapolated(pairs: list[Pair]) -> tuple[Array, float]:
    """The value at distance 0, and its error, from pairs at halving distances.

    The mean of the sides is a series in the square of the distance. Half their difference is one
    in its odd powers, which leaves nothing at 0 unless the sides disagree.
    """
    means, halves = [(a + b) / 2 for a, b in pairs], [(a - b) / 2 for a, b in pairs]
    value, gap = _richardson(means, 2), _richardson(halves, 1)
    change = value - _richardson(means[:-1], 2)  # without the point that has most rounding
    scale = max(_size(value), *map(_size, pairs[-1]))
    if max(map(_size, (*pairs[0], *pairs[-1]))) < _NOTHING and _size(gap) < scale / 2:
        return value, _ACCEPTED / 2 if scale else 0.0
    slack = (np.finfo(value.dtype).eps / np.finfo(float).eps) ** 0.4
    error = max(_size(change), _size(gap)) / (scale or 1) / slack
    if error > _ACCEPTED and _falls_as_a_power(pairs):
        return np.zeros_like(value), _ACCEPTED / 2
    return value, error


def _falls_as_a_power(pairs: list[Pair]) -> bool:
    """As abs(x) does, which has the limit 0 and no series."""
    sizes = np.array([max(map(_size, pair)) for pair in pairs])
    if not sizes.all():
        return False
    ratios = sizes[:-1] / sizes[1:]
    return bool(ratios.min() > 2**0.25 and np.ptp(ratios) < _SETTLED)


def _richardson(values: list[Array], power: int) -> Array:
    """Take out the terms of degree `power`, `power + 2`, and so on."""
    while len(values) > 1:
        factor = 2.0**power
        values = [near + (near - far) / (factor - 1) for far, near in zip(values, values[1:])]
        power += 2
    return values[0]
