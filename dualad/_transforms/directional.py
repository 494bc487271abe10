"""Derivatives along directions that the caller gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualad._dual import operand, own_copy, plain
from dualad._dual.context import capturable
from dualad._structs import Structure, flatten
from dualad._tangents import ForwardTag, silent
from dualad._tangents.direction import typical_sizes
from dualad._tangents.numeric import Array, Operand, generic, widened
from dualad._transforms.drivers.forward import stacks
from dualad._transforms.evaluation import Tree, as_input, describe, seeded
from dualad._transforms.job import Derivatives, Job, observed
from dualad._transforms.sharing import find_sharing


def jvp(
    f: Callable[..., Tree], primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False
) -> tuple[Any, ...]:
    """Evaluate `f(*primals)`, and return the value and its derivative along `tangents`.

    `primals` and `tangents` are tuples with an entry for each argument. A tangent of `None` holds
    its argument constant and leaves it untouched. With `has_aux`, `aux` comes third.

    >>> import dualad, numpy as np
    >>> dualad.jvp(np.square, (np.array([1.0, 3.0]),), (np.array([1.0, 0.5]),))
    (array([1., 9.]), array([2., 3.]))
    """
    return directional(f, primals, tangents, has_aux, stacked=False)


def pushforward(
    f: Callable[..., Tree], primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False
) -> tuple[Any, ...]:
    """Do what `jvp` does for many directions, in one run of `f`.

    Every leaf of the tangents, given or returned, has an extra leading axis for the directions.

    >>> import dualad, numpy as np
    >>> dualad.pushforward(np.square, (3.0,), (np.array([1.0, 2.0]),))[1]
    array([ 6., 12.])
    """
    return directional(f, primals, tangents, has_aux, stacked=True)


@capturable
def directional(
    f: Callable[..., Tree],
    primals: Sequence[Tree],
    tangents: Sequence[Tree],
    has_aux: bool,
    stacked: bool,
) -> tuple[Any, ...]:
    for name, x in ("primals", primals), ("tangents", tangents):
        if not isinstance(x, tuple | list):
            raise TypeError(
                f"{name} must be a tuple with an entry for each argument, such as (x,), "
                f"not {describe(x)}."
            )
    if len(primals) != len(tangents):
        raise ValueError(f"There are {len(primals)} primals but {len(tangents)} tangents.")
    count = None if stacked else 1
    places, structures, originals, inputs, directions = [], [], [], [], []
    for place, (primal, tangent) in enumerate(zip(primals, tangents)):
        if tangent is not None:
            leaves, structure = flatten(primal, f"primals[{place}]")
            originals += leaves
            leaves = [as_input(x) for x in leaves]
            given = read_tangent(structure, leaves, tangent, f"tangents[{place}]", stacked)
            places.append(place)
            structures.append(structure)
            inputs += leaves
            directions += given
            for d in given if stacked else ():
                if d is not None and len(d) != (count := len(d) if count is None else count):
                    raise ValueError(f"The tangents disagree on the directions: {count}, {len(d)}.")
    if count is None:
        raise ValueError("pushforward needs at least one tangent that is not None.")
    constants = tuple(x if t is None else None for x, t in zip(primals, tangents))
    sharing = find_sharing(originals, [x for x in constants if x is not None])

    def run(job: Job) -> Derivatives:
        tag = ForwardTag(count)
        tag.find_mixture = functools.partial(_mixture, job.inputs, directions, count)

        def lift(x: Array, d: Array | None) -> Array:
            if d is None:
                return seeded(x, None)
            data = d.transpose((*range(1, d.ndim), 0)) if stacked else d[..., None]
            return seeded(x, tag.given(own_copy(widened(data))))

        outcome = job.run(tag, map(lift, job.inputs, directions))
        return Derivatives(outcome, [[data] for data in stacks(outcome, count)])

    job = Job(f, constants, {}, tuple(places), structures, inputs, has_aux, sharing, count)
    job.tangents = directions
    (structure, values, _, aux, *_), blocks = observed(job, run)
    results = []
    for value, (data,) in zip(values, blocks):
        data = data.transpose((-1, *range(data.ndim - 1))) if stacked else data[..., 0]
        results.append(finished(data, value))
    pair = structure.build(map(own_copy, values)), structure.tangent(results)
    return (*pair, aux) if has_aux else pair


def _mixture(inputs: list[Array], directions: list[Array | None], count: int) -> np.ndarray:
    """Weights for the caller's directions, so that no input moves by more than its own size."""
    reach = np.zeros(count)
    for x, d in zip(inputs, directions):
        if d is None:
            continue
        relative = abs(plain(d)) / typical_sizes(x)
        reach = np.fmax(reach, relative.reshape((count, x.size)).max(1, initial=0))
    return generic((count,)) / np.where((reach > 0) & (reach < np.inf), reach, 1)


def read_tangent(
    structure: Structure, leaves: list[Array], tangent: Tree, name: str, stacked: bool = False
) -> list[Array | None]:
    """What a user's tangent holds for each leaf, as floats of the right shape, or None."""
    found = structure.match(tangent, name)
    for i, (x, d) in enumerate(zip(leaves, found)):
        if d is None:
            continue
        shape = np.shape(plain(x))
        if isinstance(d, dict | str) or hasattr(d, "__attrs_attrs__"):
            problem = f"must be a number or an array, not {describe(d)}"
            raise TypeError(f"{structure.paths(name)[i]} {problem}.")
        d = found[i] = as_input(operand(d))
        if d.shape[stacked:] != shape or d.ndim < stacked:
            wanted = f"{shape} after a leading axis of directions" if stacked else f"{shape}"
            raise ValueError(f"{structure.paths(name)[i]} has shape {d.shape}, but needs {wanted}.")
        if d.dtype.kind == "c" and not np.iscomplexobj(plain(x)):
            raise TypeError(f"{structure.paths(name)[i]} is complex, but its primal is real.")
    return found


def finished(data: Array, like: Operand) -> Array:
    """A derivative for the caller: in the floats of `like`, and a scalar if it has no axis."""
    dtype = getattr(like, "dtype", None) or np.result_type(like, 1.0)
    if data.dtype != dtype and dtype.kind in "fc":
        if data.dtype.kind == "c" and plain(data).imag.any():  # a shortcut gave a real value
            dtype = np.result_type(dtype, 1j)
        data = silent().run(data.astype, dtype)
    return data if data.ndim else data[()]
