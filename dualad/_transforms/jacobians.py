"""Derivatives along every basis direction: gradients, Jacobians, Hessians and pullbacks."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, ParamSpec

import numpy as np

from dualad._dual import plain, varies
from dualad._dual.context import capturable
from dualad._dual.observers import new_notes
from dualad._dual.registry import sparse_module
from dualad._transforms.directional import finished, jvp
from dualad._transforms.drivers import modes
from dualad._transforms.evaluation import Outcome, Tree, describe
from dualad._transforms.job import Argnums, Derivatives, Job, new_job, places_among, read_argnums
from dualad._transforms.options import Mode, Options, refuse_if_huge
from dualad._transforms.pullbacks import Pullback
from dualad._transforms.transformed import Transformed

_SEQUENCES = tuple, list

P = ParamSpec("P")


def grad(
    f: Callable[P, Tree],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    mode: Mode = None,
    chunk_size: int | None = None,
    max_memory: float | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Callable[P, Any]:
    """Return a function that gives the gradient of `f`, whose output must be a real scalar.

    The new function takes the arguments of `f`, and the gradient has the form of the argument that
    is differentiated. For a complex input `z = x + iy` it is `df/dx + i df/dy`, so that a step
    against it descends.

    These options mean the same in every transform that has them:

    - `argnums` is the position of the argument to differentiate. A tuple of positions gives a tuple
      of derivatives. Other arguments and all keywords reach `f` untouched.
    - `has_aux=True` says that `f` returns `(output, aux)`, where `aux` is not differentiated. The
      result is then `(derivative, aux)`, with `aux` as plain data.
    - `mode="forward"` computes derivatives as `f` runs, and keeps no record of its steps.
      `mode="reverse"` keeps a record, and goes through it backwards afterwards. By default dualad
      picks the one that it expects to be cheaper.
    - `chunk_size` is the most inputs that one run of `f` handles in forward mode. Without a `mode`,
      it selects forward mode.
    - `max_memory` is the number of bytes that any one array of tangents may take (by default
      `2**28`), and that the record may take (by default a quarter of the memory that the process
      may use). Past that, `f` runs several times and does a part of the work in each.
    - `executor` is a `concurrent.futures.Executor` that runs the chunks of forward mode. Without a
      `mode`, it selects forward mode.
    - `progress=True` shows a progress bar.

    >>> import dualad, numpy as np
    >>> dualad.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    return Transformed(f, Derivative(f, argnums, has_aux, options, scalar=True))


def value_and_grad(
    f: Callable[P, Tree],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    mode: Mode = None,
    chunk_size: int | None = None,
    max_memory: float | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Callable[P, Any]:
    """Return a function that gives `(value, gradient)`, at the cost of the gradient alone.

    With `has_aux` the result is `((value, aux), gradient)`. The options are those of `grad`.

    >>> import dualad, numpy as np
    >>> dualad.value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    (np.float64(5.0), array([2., 4.]))
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    return Transformed(f, Derivative(f, argnums, has_aux, options, scalar=True, with_value=True))


def jacobian(
    f: Callable[P, Tree],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: bool = False,
    mode: Mode = None,
    chunk_size: int | None = None,
    max_memory: float | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Callable[P, Any]:
    """Return a function that gives the derivative of every output of `f` in every input.

    The Jacobian has the shape `out.shape + in.shape`. For trees, the output's form is outside and
    the input's is inside. The input must be real, so pass a complex one as its two parts.

    With `sparse=True` the result is one 2-D `scipy.sparse.csr_array`, whose rows and columns are in
    the order of `ravel`. The other options are those of `grad`.

    >>> import dualad, numpy as np
    >>> dualad.jacobian(lambda x: x[1:] * x[0])(np.array([2.0, 3.0, 4.0]))
    array([[3., 2., 0.],
           [4., 0., 2.]])
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    return Transformed(f, Derivative(f, argnums, has_aux, options, sparse=sparse))


def value_and_jacobian(
    f: Callable[P, Tree],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: bool = False,
    mode: Mode = None,
    chunk_size: int | None = None,
    max_memory: float | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Callable[P, Any]:
    """Return a function that gives `(value, jacobian)`, at the cost of the Jacobian alone.

    With `has_aux` the result is `((value, aux), jacobian)`. The options are those of `jacobian`.

    >>> import dualad, numpy as np
    >>> dualad.value_and_jacobian(np.square)(np.array([3.0]))
    (array([9.]), array([[6.]]))
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    return Transformed(f, Derivative(f, argnums, has_aux, options, sparse=sparse, with_value=True))


def hessian(
    f: Callable[P, Tree],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: bool = False,
    mode: Mode = None,
    chunk_size: int | None = None,
    max_memory: float | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Callable[P, Any]:
    """Return a function that gives the second derivatives of `f`.

    The Hessian has the shape `out.shape + in.shape + in.shape`, and the input must be real. It is
    the forward-mode Jacobian of the first derivative. The options are those of `jacobian`: `mode`
    applies to the first derivative, `max_memory` to both, and the other ways to divide the work
    apply to the second.

    >>> import dualad, numpy as np
    >>> dualad.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    outer, inner = modes.of_hessian(Options(mode, chunk_size, max_memory, executor, progress))
    gradient = Derivative(f, argnums, has_aux, inner)
    return Transformed(f, Derivative(gradient, argnums, has_aux, outer, sparse=sparse, second=True))


def hvp(
    f: Callable[..., Tree], *, mode: Mode = None, max_memory: float | None = None
) -> Callable[..., Any]:
    """Return a function `(x, v, *args)` that gives the Hessian of `f` at `x` times `v`.

    It does not form the Hessian, and it fits the `hessp=` option of SciPy's `minimize`. The product
    is the derivative along `v` of `grad(f, mode=mode, max_memory=max_memory)`.

    >>> import dualad, numpy as np
    >>> dualad.hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 0.0]))
    array([6., 0.])
    """
    gradient = grad(f, mode=mode, max_memory=max_memory)
    return Transformed(f, functools.partial(hessian_product, gradient), extra="v")


def hessian_product(
    gradient: Callable[..., Tree], x: Tree, v: Tree, /, *args: object, **kwargs: object
) -> Tree:
    return jvp(lambda y: gradient(y, *args, **kwargs), (x,), (v,))[1]


@capturable
def vjp(
    f: Callable[..., Tree],
    *primals: Tree,
    has_aux: bool = False,
    mode: Mode = None,
    chunk_size: int | None = None,
    max_memory: float | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> tuple[Any, ...]:
    """Evaluate `f(*primals)`, and return the value and its *pullback*.

    The pullback is a function. It takes a *cotangent*, which has a weight for each entry of the
    output, and gives the gradient of the weighted sum: a tuple with an entry for each primal.

    With complex values that sum is `np.vdot(cotangent, output).real`. The pullback is therefore the
    adjoint of `jvp`, and the pullbacks of two functions can be chained.

    The pullback can be called many times, and holds the record of the run until you drop it. In
    forward mode, past `max_memory`, or at an awkward point, it runs `f` again on copies that `vjp`
    took, and raises if the value then differs. With `has_aux`, `aux` comes third. The options are
    those of `grad`.

    >>> import dualad, numpy as np
    >>> value, pullback = dualad.vjp(np.square, np.array([1.0, 3.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 60.]),)
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    pullback = Pullback(new_job(f, primals, {}, tuple(range(len(primals))), has_aux), options)
    value = pullback.outcome.value()
    return (value, pullback, pullback.outcome.aux) if has_aux else (value, pullback)


@dataclasses.dataclass(eq=False)
class Derivative:
    f: Callable[..., Tree]
    argnums: Argnums
    has_aux: bool
    options: Options
    scalar: bool = False
    sparse: bool = False
    with_value: bool = False
    second: bool = False  # `f` is the inner half of a Hessian
    causes: list[str] | None = None  # shared by the two halves, which warn once between them
    hints: modes.Hints = dataclasses.field(default_factory=modes.Hints)

    def __post_init__(self) -> None:
        read_argnums(self.argnums)

    def __call__(self, /, *args: object, **kwargs: object) -> Tree:
        f, causes = self.f, [] if self.causes is None else self.causes
        if self.second:
            assert isinstance(f, Derivative)
            f = dataclasses.replace(f, causes=causes)
        places = places_among(self.argnums, len(args))
        job = new_job(f, args, kwargs, places, self.has_aux, real_inputs=not self.scalar)
        job.sparse, job.check = self.sparse, _require_real_scalar if self.scalar else None
        if self.second and not self.sparse:
            refuse_if_huge(job.size, job.size)
        rows = 1 if self.scalar or self.causes is not None else None  # a Hessian's, most likely
        with new_notes(job.inputs) as notes:
            found = modes.differentiate(job, self.options, self.hints, rows, causes)
        if not notes.is_blank:
            options = dataclasses.replace(self.options, progress=False)
            again = functools.partial(
                modes.differentiate,
                options=options,
                hints=dataclasses.replace(self.hints),
                expected_rows=rows,
                causes=causes,
            )
            found = notes.conclude(job, found, again)
        outcome = found.outcome
        result = _one_matrix(found) if self.sparse else self._tree(job, found)
        if not self.with_value:
            return (result, outcome.aux) if self.has_aux else result
        return ((outcome.value(), outcome.aux) if self.has_aux else outcome.value()), result

    def _tree(self, job: Job, found: Derivatives) -> Tree:
        rows, outcome = [], found.outcome
        for row, value in zip(found.blocks, outcome.values):
            parts = map(finished, row, job.inputs if self.scalar else itertools.repeat(value))
            several = isinstance(self.argnums, _SEQUENCES)
            rows.append(job.arranged(parts) if several else job.structures[0].tangent(parts))
        return rows[0] if outcome.is_scalar else outcome.structure.tangent(rows)


def _require_real_scalar(outcome: Outcome) -> None:
    if outcome.is_scalar:
        return
    raise TypeError(
        f"grad needs a real scalar output, but the function returned "
        f"{describe(outcome.value())}. Use jacobian for all its derivatives or vjp for a "
        "weighted sum of them, or pass has_aux=True if it returns (output, aux)."
    )


def _one_matrix(found: Derivatives) -> Any:
    csr_array = sparse_module(found.blocks.data).csr_array
    dtypes = {np.result_type(plain(x), 1.0) for x in found.outcome.values} or {np.dtype(float)}
    matrix = csr_array(found.blocks).astype(np.result_type(np.float32, *dtypes), copy=False)
    matrix.sum_duplicates()
    if not varies(matrix.data) and not matrix.data.all():
        matrix.eliminate_zeros()
    return matrix
