"""The columns of a Jacobian that one evaluation gives, for a range of the basis seeds."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualad._dual import DualArray, Scalar, plain, varies
from dualad._dual.scalar import scalar
from dualad._errors import DerivativeLostError
from dualad._structs import Structure
from dualad._tangents import Dense, Tag, Tangent, seed, silent, zero
from dualad._tangents.rows import unit_row, zero_row
from dualad._tangents.snapshots import Snapshots
from dualad._transforms.evaluation import Outcome, evaluate, own_copy, seeded


class Columns(NamedTuple):
    structure: Structure
    values: list[Any]
    blocks: list[Any]  # for each output leaf, its shape + (columns,), or a sparse matrix
    aux: Any


@dataclasses.dataclass
class Job:
    """All that a chunk needs, in a form that can be sent to another process."""

    f: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    argnums: tuple[int, ...]
    structures: list[Structure]  # of the differentiated arguments
    inputs: list[Any]  # their leaves
    has_aux: bool
    max_memory: float
    sparse: bool = False
    check: Callable[[Structure, list[Any]], None] | None = None  # sees the output first
    cotangents: list[Any] | None = None  # if given, the rows are summed with these weights
    snapshots: Snapshots = dataclasses.field(default_factory=Snapshots)

    def __post_init__(self) -> None:
        self.size = sum(x.size for x in self.inputs)

    def new_tag(self, start: int, stop: int) -> Tag:
        outer = {tag for x in self.inputs if varies(x) for tag in x._tags()}
        directions = math.prod(tag.count for tag in outer) if outer else 0
        tag = Tag(max(stop - start, 1), self.max_memory, directions)
        tag.snapshots = self.snapshots
        return tag

    def run(self, tag: Tag, start: int, stop: int) -> Columns:
        outcome = evaluate(lambda: self._call(tag, start), tag, self.has_aux)
        if self.check:
            self.check(outcome.structure, outcome.values)
        blocks = silent().run(self._blocks, tag, outcome, stop - start)
        return Columns(outcome.structure, outcome.values, blocks, outcome.aux)

    def _call(self, tag: Tag, start: int) -> Any:
        duals, first = [], -start
        for x in self.inputs:
            if isinstance(x, np.generic | Scalar):
                row = unit_row(tag, first) if 0 <= first < tag.count else zero_row(tag)
                duals.append(scalar(x, tag, row))
            else:
                duals.append(seeded(x, seed(tag, x.shape, first) or zero(tag, x.shape)))
            first += x.size
        args, leaves = list(self.args), iter(duals)
        for place, structure in zip(self.argnums, self.structures):
            args[place] = structure.build(leaves)
        return self.f(*args, **self.kwargs)

    def _blocks(self, tag: Tag, outcome: Outcome, count: int) -> list[Any]:
        tangents = outcome.tangents
        shapes = [np.shape(plain(x)) for x in outcome.values]
        if self.cotangents is not None:
            tangents, shapes = [_pulled(tangents, self.cotangents)], [()]
        if self.sparse:
            return [_sparse(t, math.prod(s), count) for t, s in zip(tangents, shapes)]
        rows = sum(map(math.prod, shapes))
        refuse_if_huge(rows, self.size)
        tag.max_memory = max(tag.max_memory, 8 * rows * tag.count)  # results are exempt
        blocks = [owned(t) if t else np.zeros((*s, tag.count)) for t, s in zip(tangents, shapes)]
        return blocks if count else [block[..., :0] for block in blocks]


def owned(t: Tangent) -> Any:
    """A tangent as an array that nothing else refers to."""
    data = t.dense()
    if isinstance(data, DualArray):
        return data.copy() if varies(data) else data._value.copy()
    return own_copy(data) if isinstance(t, Dense) or not data.flags.writeable else data


def _pulled(tangents: list[Tangent | None], cotangents: list[Any]) -> Tangent | None:
    total = None
    for t, weights in zip(tangents, cotangents):
        if t is not None and weights is not None:
            if not varies(weights) and not plain(weights).all():
                t = t.mask(np.asarray(plain(weights) != 0))
            total = t.scale(weights).sum().real + total
    return total


def _sparse(t: Tangent | None, rows: int, count: int) -> Any:
    from scipy.sparse import csr_array

    if t is None or not rows or not count:
        return csr_array((rows, count))
    matrix = t.basis().sparse()
    if varies(matrix.data):
        raise DerivativeLostError(
            "A SciPy sparse matrix cannot hold the derivatives of an enclosing transform. Use "
            "sparse=True on the outermost transform only, as hessian(f, sparse=True) does."
        )
    return csr_array((plain(matrix.data), matrix.columns, matrix.starts), shape=(rows, count))


def refuse_if_huge(rows: int, columns: int) -> None:
    needed = 8 * rows * columns
    if needed > 2**30 and hasattr(os, "sysconf"):  # without it, NumPy's allocation fails instead
        if needed > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
            raise MemoryError(
                f"A dense result of {rows} by {columns} takes {needed / 2**30:.0f} GiB, more than "
                "this machine has. Pass sparse=True, or use jvp, vjp or hvp for products with it."
            )
