"""The comparison with finite differences behind `dualad.testing.check_derivatives`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from dualad._custom.call import is_float
from dualad._custom.decorator import PREFERRED
from dualad._dual import own_copy
from dualad._structs import flatten
from dualad._tangents.numeric import Array, Real
from dualad._transforms.directional import jvp, pushforward
from dualad._transforms.evaluation import Tree
from dualad._transforms.jacobians import vjp

Function = Callable[..., Array]  # from arrays to one vector
Errors = Collection[float]  # relative ones, which the solvers in a function report as it runs
_STEPS = 10.0 ** -np.arange(2.5, 9)


def check(f: Callable[..., Tree], args: Sequence[Tree], order: int, errors: Errors) -> None:
    trees, names, inputs = {}, [], []
    for place, arg in enumerate(args):
        try:
            leaves, structure = flatten(arg)
        except TypeError:
            if isinstance(arg, list | tuple | dict | np.ndarray) or hasattr(arg, "TangentVector"):
                raise
            continue  # a function, say
        trees[place] = leaves, structure
        for leaf, path in zip(leaves, structure.paths(f"argument {place}")):
            if is_float(leaf):
                names.append(path)
                wide = np.array(leaf, np.result_type(leaf, np.float64))
                inputs.append(wide if isinstance(leaf, np.ndarray) else wide[()])
    if not inputs:
        raise ValueError("There is nothing to check: no argument holds a float (write 2.0 for 2).")

    def vector(*xs: Array) -> Array:
        given, moving = list(args), iter(xs)
        for place, (leaves, structure) in trees.items():
            given[place] = structure.build(
                own_copy(next(moving) if is_float(x) else x) for x in leaves
            )
        outputs = flatten(f(*given), "output")[0]
        return np.concatenate([np.zeros(0, np.float32), *map(np.ravel, outputs)])

    random = np.random.default_rng(0)
    for n in range(1, order + 1):
        for i, name in enumerate(names):
            where = name + (f", in derivative {n}" if n > 1 else "")
            _check_input(_only(vector, inputs, i), inputs[i], where, random, errors)
        directions = tuple(_direction(x, random) for x in inputs)
        if len(inputs) > 1:  # a rule for all the parameters may differ from those for each
            where = "all arguments together" + (f", in derivative {n}" if n > 1 else "")
            _check_input(_along(vector, inputs, directions), np.float64(0), where, random, errors)  # type: ignore[arg-type]
        vector = functools.partial(_slope, vector, directions)


def _only(f: Function, xs: list[Array], i: int) -> Function:
    return lambda x: f(*xs[:i], x, *xs[i + 1 :])


def _along(f: Function, xs: list[Array], directions: Sequence[Array]) -> Function:
    return lambda s: f(*(x + s * v for x, v in zip(xs, directions)))


def _slope(f: Function, directions: Sequence[Array], *xs: Array) -> Array:
    return jvp(f, xs, directions)[1]


def _direction(x: Array, random: np.random.Generator) -> Array:
    """Random, and on the scale of each entry."""
    size = np.nan_to_num(np.abs(x), posinf=0)
    scale = np.maximum(size, 1e-3 * size.max(initial=0)) if size.any() else 1.0
    v = scale * random.uniform(0.5, 1, x.shape) * random.choice([-1, 1], x.shape)
    return v * np.exp(2j * np.pi * random.random(x.shape)) if np.iscomplexobj(x) else v


def _check_input(
    f: Function, x: Array, where: str, random: np.random.Generator, errors: Errors
) -> None:
    def compare(
        what: str, got: ArrayLike, source: str, expected: ArrayLike, tolerance: Real
    ) -> None:
        got, expected = np.atleast_1d(got, expected)
        if got.shape != expected.shape:
            raise AssertionError(f"{what} has {got.size} entries for {where}, not {expected.size}.")
        with np.errstate(all="ignore"):
            good = (abs(got - expected) <= tolerance) | (got == expected)
        for i in np.flatnonzero(~good & ~(np.isnan(got) & np.isnan(expected))):
            raise AssertionError(
                f"{what} is wrong for {where}: in entry {i} of the result it gives "
                f"{got[i]:.10g}, but {source} {expected[i]:.10g}."
            )

    value = f(x)
    accuracy = max([float(np.finfo(value.dtype).eps), *errors])
    rounding = accuracy**0.5
    u, v = _direction(x, random), _direction(x, random)
    (du, u_error), (dv, v_error) = (_difference(f, x, d, value, accuracy) for d in (u, v))
    differences = "finite differences give"
    for kind in "jvp", "vjp":  # where there are custom rules of both kinds, test each
        PREFERRED.set(kind)
        got, tangent = jvp(f, (x,), (u,))
        scale = np.abs(value[np.isfinite(value)]).max(initial=0)
        compare(
            "The value", got, "the plain call gives", value, rounding * (abs(value) + 1e-4 * scale)
        )
        compare("jvp", tangent, differences, du, u_error)
        stacked = pushforward(f, (x,), (np.stack([u, v]),))[1]
        compare("pushforward", stacked[0], differences, du, u_error)
        compare("pushforward", stacked[1], differences, dv, v_error)
        mixed = jvp(f, (x,), (3 * v - 40 * u,))[1]
        error = 3 * v_error + 40 * u_error
        compare("jvp", mixed, "linearity requires", 3 * stacked[1] - 40 * stacked[0], error)
        weights = np.where(np.isfinite(du), _direction(np.ones_like(value), random), 0)
        (pulled,) = vjp(f, x)[1](weights)
        expected = np.vdot(weights, np.nan_to_num(du)).real
        error = abs(weights) @ np.nan_to_num(u_error)
        compare("vjp", np.vdot(pulled, u).real, differences, expected, error)


def _difference(
    f: Function, x: Array, v: Array, value: np.ndarray, accuracy: float
) -> tuple[np.ndarray, np.ndarray]:
    """The slope along v by fourth-order differences, and how far the truth may be from it.

    Each entry takes the step at which it agrees best with the next smaller one.
    """
    slopes = np.full((len(_STEPS), value.size), np.nan, np.result_type(value, float))
    with np.errstate(all="ignore"):
        for slope, h in zip(slopes, _STEPS):
            try:
                a, b, c, d = (f(x + n * h * v) for n in (-2, -1, 1, 2))
            except (ValueError, ArithmeticError):  # the step left the function's domain
                continue
            slope[:] = (8 * (c - b) - (d - a)) / (12 * h)
        # Over the shortest step, what a parabola misses is rounding, and shows what has cancelled.
        offsets = 4 * np.sin(np.arange(12.0) ** 2)
        near = np.nan_to_num(
            [f(x + n * _STEPS[-1] * v) - value for n in offsets], posinf=0, neginf=0
        )
        powers = np.vander(offsets, 3)
        jitter = abs(near - powers @ (np.linalg.pinv(powers) @ near)).max(axis=0)
        finite = np.abs(np.nan_to_num(value, posinf=0, neginf=0))
        noise = accuracy * (finite + 1e-3 * finite.max(initial=0)) + jitter
        errors = abs(np.diff(slopes, axis=0)) + noise / _STEPS[:-1, None]
        # A long step may agree with the next by jumping over all that matters; the short ones tell.
        far = abs(slopes[:-1, None] - slopes[None, :-1]) > 1e3 * (errors[:, None] + errors[None])
        sure = errors < 1e-3 * abs(slopes[:-1])
        errors[np.triu((far & sure[None]).transpose(2, 0, 1)).any(axis=2).T] = np.inf
        best = (
            np.nan_to_num(errors, nan=np.inf, posinf=np.inf).argmin(axis=0),
            np.arange(value.size),
        )
        slope = slopes[best]
        floor = 1e-10 * np.abs(np.nan_to_num(slope, posinf=0, neginf=0)).max(initial=0)
        floor = np.where(slope == 0, max(floor, 1e-14), floor)
        return slope, 10 * errors[best] + 1e-6 * abs(slope) + floor
