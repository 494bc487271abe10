"""The public transforms under capture. Their arguments have been checked by a real call before."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualad._jit.capture.array import Captured, NotLowered, copied, lifted
from dualad._jit.capture.calls import Deferred, called, is_captured, lowers
from dualad._jit.capture.recorder import LOWERINGS, recorder
from dualad._jit.derive.jacobians import blocks, sparse_matrix, sparse_trace, traces
from dualad._jit.derive.runs import Run, Stack, finished
from dualad._jit.derive.shortcuts import weigh_small_values
from dualad._jit.functions import ATTACH
from dualad._jit.trees import data_node, taken_apart
from dualad._laplacian.transform import laplacian_of
from dualad._structs import Structure, flatten, stop_gradient
from dualad._taylor.transforms import coefficients_of, derivative_of
from dualad._transforms.directional import directional
from dualad._transforms.evaluation import Tree
from dualad._transforms.jacobians import Derivative, hessian_product, vjp
from dualad._transforms.job import Argnums, places_among
from dualad._transforms.transformed import Transformed

_HIGHEST_ORDER = 6  # each order multiplies the steps by about three
_MANY = 100  # inputs, past which a Laplacian may be quicker from a sparse Hessian

Function = Callable[..., Tree]


def _run(
    f: Function,
    args: Sequence[object],
    places: Sequence[int],
    has_aux: bool = False,
    order: int = 1,
) -> tuple[Run, list[Structure]]:
    flattened = [flatten(args[place]) for place in places]

    def call(inputs: list[Captured]) -> Tree:
        given, leaves, start = list(args), iter(inputs), len(recorder().steps)
        for place, (_, structure) in zip(places, flattened):
            given[place] = structure.build(leaves)
        try:
            output = f(*given)
        except TypeError as error:  # or else the whole transform would become a call of Python
            recorder().refusal = refusal = recorder().refusal or recorder().refuse_for(error)
            raise refusal from None
        weigh_small_values(inputs, start)
        return output

    every = [leaf for leaves, _ in flattened for leaf in leaves]
    return Run(every, call, has_aux, order), [structure for _, structure in flattened]


def _arranged(structures: list[Structure], parts: Sequence[Captured]) -> tuple[Tree, ...]:
    leaves = iter(parts)
    return tuple(structure.tangent(leaves) for structure in structures)


def _stacks(structure: Structure, tangent: Tree, stacked: bool = False) -> list[Stack | None]:
    given = [d if d is None else lifted(d) for d in structure.match(tangent)]
    return [d if d is None or stacked else d[None] for d in given]


@lowers(Transformed)
def _transformed(call: Function, /, *args: object, **kwargs: object) -> Tree:
    if type(call) is functools.partial:
        args, call = (*call.args, *args), call.func
    if type(call) is Derivative:
        return _derivative(call, *args, **kwargs)
    return recorder().dispatch(call, call, args, kwargs)


def _derivative(self: Derivative, /, *args: object, **kwargs: object) -> Tree:
    f = functools.partial(_derivative, self.f) if type(self.f) is Derivative else self.f
    places = places_among(self.argnums, len(args))
    current = recorder()
    current.most_bytes = min(current.most_bytes, self.options.max_memory or math.inf)
    run, structures = _run(functools.partial(f, **kwargs), args, places, self.has_aux)
    result: Tree
    if self.sparse:
        result = sparse_matrix(run)
    else:
        if self.scalar:
            stacks = run.against(run.taped(), [lifted(np.ones(1))], 1)
            rows = [[finished(stack[0], x) for stack, x in zip(stacks, run.inputs)]]
        else:
            rows = blocks(run)
        several = isinstance(self.argnums, tuple | list)
        arranged = [_arranged(structures, row) for row in rows]
        result = run.structure.tangent(row if several else row[0] for row in arranged)
    if not self.with_value:
        return (result, run.aux) if self.has_aux else result
    return ((run.value(), run.aux) if self.has_aux else run.value()), result


@lowers(directional)
def _directional(
    f: Function, primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool, stacked: bool
) -> tuple[Tree, ...]:
    places = [place for place, tangent in enumerate(tangents) if tangent is not None]
    stacks = [
        d if d is None else copied(d)  # the function may write to what it is a view of
        for place in places
        for d in _stacks(flatten(primals[place])[1], tangents[place], stacked)
    ]
    if not (count := max((len(d) for d in stacks if d is not None), default=1)):
        raise NotLowered
    run, _ = _run(f, primals, places, has_aux)
    (found,) = run.along(stacks, count)
    results = [finished(d if stacked else d[0], y) for d, y in zip(found, run.outputs)]
    pair = run.value(), run.structure.tangent(results)
    return (*pair, run.aux) if has_aux else pair


@lowers(vjp)
def _vjp(f: Function, *primals: Tree, has_aux: bool = False, **options: object) -> tuple[Tree, ...]:
    run, structures = _run(f, primals, range(len(primals)), has_aux)
    tape, current = run.taped(lasting=True), recorder()

    def pullback(cotangent: Tree) -> tuple[Tree, ...]:
        if recorder() is not current:
            raise current.refuse("a pullback leaves the function. Call it inside")
        stacks = run.against(tape, _stacks(run.structure, cotangent), 1)
        return _arranged(structures, [finished(g[0], x) for g, x in zip(stacks, run.inputs)])

    return (run.value(), pullback, run.aux) if has_aux else (run.value(), pullback)


def _series(
    f: Function, order: int, x: object, args: Sequence[object], kwargs: dict[str, object]
) -> tuple[Run, list[list[Stack]]]:
    if order > _HIGHEST_ORDER:
        raise recorder().refuse(f"its program would be too large past order {_HIGHEST_ORDER}")
    run, _ = _run(functools.partial(f, **kwargs), (x, *args), [0], order=order)
    return run, run.along([lifted(np.ones(1))], 1)


@lowers(derivative_of)
def _nth(f: Function, order: int, x: object, /, *args: object, **kwargs: object) -> Tree:
    if not order:
        return f(x, *args, **kwargs)
    run, series = _series(f, order, x, args, kwargs)
    return run.structure.tangent(finished(d[0], y) for d, y in zip(series[-1], run.outputs))


@lowers(coefficients_of)
def _taylor(f: Function, order: int, x: object, /, *args: object, **kwargs: object) -> Tree:
    run, series = _series(f, order, x, args, kwargs)
    terms = [[d / math.factorial(k) for d in stacks] for k, stacks in enumerate(series, 1)]
    return run.structure.tangent(
        finished(lifted(np.concatenate([1.0 * y[None], *own])), y)
        for y, *own in zip(run.outputs, *terms)
    )


@lowers(laplacian_of)
def _laplacian(f: Function, argnums: Argnums, /, *args: object, **kwargs: object) -> Tree:
    call, places = functools.partial(f, **kwargs), places_among(argnums, len(args))
    run, _ = _run(call, args, places, order=2)
    (y, *others), size = run.outputs or [lifted(0)], sum(x.size for x in run.inputs)
    if size > _MANY and y.size == 1 and y.dtype.kind == "f" and not others:

        def gradient(*given: object) -> list[Captured]:
            inner, _ = _run(call, given, places)
            return [g[0] for g in inner.against(inner.taped(), [lifted(np.ones((1, *y.shape)))], 1)]

        if (trace := sparse_trace(_run(gradient, args, places)[0])) is not None:
            return run.structure.tangent([finished(trace.reshape(y.shape), y)])
    return run.structure.tangent(traces(run))


@lowers(stop_gradient)
def _stop_gradient(tree: Tree) -> Tree:
    def is_object(x: object) -> bool:
        return type(x) is Deferred or hasattr(type(x), "_map_leaves")

    def stopped(x: Any) -> Tree:
        if is_object(x):
            return called(stop_gradient, (x,), {})
        return copied(lifted(x), ATTACH) if is_captured(x) or x.dtype == object else x.copy("K")

    leaves, build = taken_apart(
        tree, lambda x: type(x) in (Captured, np.ndarray) or is_object(x), data_node
    )
    return build(map(stopped, leaves))


LOWERINGS[hessian_product] = hessian_product
