"""From a function on jets to slopes that work on Duals, and from those to a ufunc's rule."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualad._dual import holds_duals, plain, value_of
from dualad._dual.elementwise import Elementwise, Slope
from dualad._dual.registry import RULES
from dualad._errors import RULE_ADVICE, DerivativeLostError
from dualad._rules.kinds import primitive
from dualad._rules.special.define import by_tangents, in_double, no_slope, ufuncs, wide
from dualad._rules.special.jets import Jet, monomial
from dualad._tangents import Tangent, silent
from dualad._tangents.numeric import Array, Operand

Kernel = Callable[..., Jet]
Partial = tuple[int, ...]  # the arguments to differentiate in, in order and with repeats
Gradient = Callable[..., Sequence[Array]]  # (places, *args, out) -> the slope in each place

MOST_ORDERS = 4  # the quadrature rules and the seams between methods are chosen for this many
BLOCK = 16000  # entries at a time, so that the terms of a series stay in the processor's cache
JOINT = "it is found with the other parameters."  # in place of a slope, for `jointly`


def partials(kernel: Kernel, wanted: Sequence[Partial], *args: Operand) -> Sequence[Array]:
    """These partial derivatives of the kernel, at arguments that may be Duals."""
    if not holds_duals(args):
        return silent().run(_evaluated, kernel, wanted, [wide(x) for x in args])
    return _on_duals(len(args))(*args, kernel, wanted)


@functools.cache
def _on_duals(count: int) -> Callable[..., Sequence[Array]]:
    @primitive(inputs=count, role="entrywise")
    def call(*given: Any) -> tuple[Sequence[Array], Callable[..., list[Tangent]]]:
        *args, kernel, wanted = given
        values = partials(kernel, wanted, *args)

        def tangents(*moves: Tangent | None) -> list[Tangent]:
            moved = {i: t.broadcast_to(values[0].shape) for i, t in enumerate(moves) if t}
            rows = [{tuple(sorted((*p, i))): t for i, t in moved.items()} for p in wanted]
            higher = sorted(set().union(*rows))
            slopes = dict(zip(higher, partials(kernel, higher, *args)))
            return [_total([t * slopes[p] for p, t in row.items()]) for row in rows]

        return values, tangents

    return call


def _total(parts: list[Tangent]) -> Tangent:
    return sum(parts[1:], parts[0])


def _evaluated(kernel: Kernel, wanted: Sequence[Partial], args: list[Array]) -> tuple[Array, ...]:
    degree, varying = max(map(len, wanted)), set().union(*wanted)
    if degree > MOST_ORDERS:
        raise DerivativeLostError(
            f"The {kernel.__name__.strip('_').replace('_', ' ')} of scipy.special has derivatives "
            f"in its parameters up to order {MOST_ORDERS}, but not order {degree}. {RULE_ADVICE}"
        )
    shape = np.broadcast_shapes(*(x.shape for x in args))
    args = [x.astype(complex if x.dtype.kind == "c" else float, copy=False) for x in args]
    columns = [x.flat[0] if x.size == 1 else np.broadcast_to(x, shape).ravel() for x in args]
    size = math.prod(shape)
    blocks: list[list[Array]] = [[] if size else [np.zeros(0)] for _ in wanted]
    for start in range(0, size, BLOCK):
        terms = [{0: x[start : start + BLOCK] if x.ndim else x} for x in columns]
        for i in varying:
            terms[i][monomial([i])] = np.float64(1)
        result = kernel(*(Jet(t, degree) for t in terms)).terms
        for p, found in zip(wanted, blocks):
            repeats = math.prod(math.factorial(p.count(i)) for i in set(p))
            found.append(np.full(min(BLOCK, size - start), result.get(monomial(p), 0.0) * repeats))
    return tuple(np.concatenate(found).reshape(shape)[()] for found in blocks)


def smooth(kernel: Kernel) -> Callable[..., Array]:
    """The kernel's value, as a function of arrays or Duals."""
    return lambda *args: partials(kernel, [()], *args)[0]


def gradient_of(kernel: Kernel) -> Gradient:
    """The slopes of a ufunc that differs from the kernel by a constant."""
    return lambda places, *args: partials(kernel, [(i,) for i in places], *args[:-1])


def completed(joint: Gradient, *slopes: Slope) -> Gradient:
    """The gradient that has these slopes, and takes those that are JOINT from `joint`."""

    def gradient(places: Sequence[int], *args: Array) -> list[Array]:
        together = [i for i in places if slopes[i] is JOINT]
        found = dict(zip(together, joint(together, *args))) if together else {}
        return [found[i] if i in found else slopes[i](*args) for i in places]  # type: ignore[operator, misc]

    return gradient


def jointly(names: str, joint: Gradient, *slopes: Slope) -> None:
    """As `rule`, where the slopes that are JOINT come from one pass of `joint`."""
    for ufunc in ufuncs(names):
        RULES[ufunc] = joint_rule(ufunc, completed(joint, *slopes), *slopes)


def joint_rule(ufunc: np.ufunc, gradient: Gradient, *slopes: Slope) -> Callable[..., Array]:
    """The rule that takes the slopes one by one, or the gradient if a JOINT argument is a Dual."""

    def tangent(args: list[Array], outs: list[Array], *moves: Tangent | None) -> Tangent:
        (out,), moved = outs, {i: t for i, t in enumerate(moves) if t}
        for i in moved:
            if isinstance(reason := slopes[i], str) and reason is not JOINT:
                raise no_slope(ufunc, i, reason)
        found = gradient(list(moved), *args, out)
        if (undefined := np.isnan(value_of(out))).any():
            found = [slope * np.where(undefined, np.nan, 1)[()] for slope in found]
        shape = np.shape(plain(out))
        return _total([t.broadcast_to(shape) * slope for t, slope in zip(moved.values(), found)])

    together = by_tangents(ufunc, tangent)
    apart = Elementwise(ufunc, [*map(in_double, slopes)], None, ()).call

    def call(*args: Array, **options: object) -> Array:
        needed = holds_duals([x for x, slope in zip(args, slopes) if slope is JOINT])
        return (together if needed else apart)(*args, **options)

    return call
