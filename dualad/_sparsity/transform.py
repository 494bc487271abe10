"""The pattern of a Jacobian that holds at every point."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from dualad._dual import plain, value_of
from dualad._dual.observers import Notes
from dualad._dual.registry import sparse_module
from dualad._sparsity.tag import PatternTag
from dualad._transforms.drivers import assembly, forward
from dualad._transforms.evaluation import Tree
from dualad._transforms.job import Argnums, new_job, places_among, read_argnums
from dualad._transforms.transformed import Transformed

P = ParamSpec("P")


def sparsity(f: Callable[P, Tree], argnums: Argnums = 0) -> Callable[P, Any]:
    """The entries of the Jacobian that can be non-zero, as a boolean `csr_array` in `ravel` order.

    The pattern holds at every point at which `f` takes the same Python branches, with the other
    arguments as they are. `sparsity(grad(f))` is that of the Hessian. SciPy's solvers take the
    result as `jac_sparsity=`.

    `np.where`, `np.maximum` and the like count both of their branches. A mask or an index that
    varies cannot be a subscript, and raises an error that says what to write.

    >>> import dualad, numpy as np
    >>> dualad.sparsity(lambda x: np.maximum(x[1:] * x[:-1], 1))(np.zeros(3)).toarray()
    array([[ True,  True, False],
           [False,  True,  True]])
    """
    read_argnums(argnums)
    transformed = Transformed(f, functools.partial(_pattern, f, argnums))
    transformed.__name__ = transformed.__name__.replace("derivative", "sparsity", 1)
    return transformed


def _pattern(f: Callable[..., Tree], argnums: Argnums, /, *args: Tree, **kwargs: Tree) -> Tree:
    job = new_job(f, args, kwargs, places_among(argnums, len(args)), False, real_inputs=True)
    job.inputs, job.sparse = list(map(value_of, job.inputs)), True
    tag = PatternTag(job.size + 1)
    tag.oversee()
    # Nothing is settled: the pattern covers both sides of a kink.
    with Notes(), tag.inspector.within(None):
        found = assembly.from_columns(job, forward.columns(job, tag, 0, tag.count))
    rows = sum(math.prod(np.shape(plain(x))) for x in found.outcome.values)
    if not rows:
        return sparse_module().csr_array((0, job.size), dtype=bool)
    return sparse_module().csr_array(found.blocks[:, : job.size] != 0)
