"""Derivatives along every basis direction: gradients, Jacobians, Hessians and pullbacks."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, ParamSpec

import numpy as np

from dualad._dual import plain, varies
from dualad._dual.doubts import reporting
from dualad._transforms import modes
from dualad._transforms.directional import finished, jvp
from dualad._transforms.evaluation import Outcome, Tree, describe
from dualad._transforms.job import Argnums, Derivatives, Job, new_job, places_among, read_argnums
from dualad._transforms.matrices import sparse_module
from dualad._transforms.options import Mode, Options, refuse_if_huge
from dualad._transforms.pullbacks import Pullback
from dualad._transforms.transformed import Transformed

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
) -> Callable[P, Tree]:
    """The gradient of a function with a real scalar output, in the form of its argument.

    `argnums` picks the argument, or a tuple of them. With `has_aux`, `f` returns `(output, aux)`
    and the result is `(gradient, aux)`.

    `mode` is the end from which the derivative is multiplied out: "forward" keeps nothing, and
    "reverse" keeps a record of the run. By default it is the cheaper one. `max_memory` bounds, in
    bytes, that record and any dense tangent. Past it the function runs again: for each window of
    the record, or for each chunk of at most `chunk_size` inputs. Chunks run on `executor`, and
    `progress` shows a bar.

    For a complex input x + iy the gradient is df/dx + i df/dy.

    >>> import dualad, numpy as np
    >>> dualad.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    return Transformed(f, _Derivative(f, argnums, has_aux, options, scalar=True))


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
) -> Callable[P, Tree]:
    """As `grad`, returning `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`.

    >>> import dualad, numpy as np
    >>> dualad.value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    (np.float64(5.0), array([2., 4.]))
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    return Transformed(f, _Derivative(f, argnums, has_aux, options, scalar=True, with_value=True))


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
) -> Callable[P, Tree]:
    """The Jacobian, of shape `out.shape + in.shape`; for trees, the output's form is outside.

    With `sparse`, it is one `scipy.sparse.csr_array` in `ravel` order. `grad` explains the rest.

    >>> import dualad, numpy as np
    >>> dualad.jacobian(lambda x: x[1:] * x[0])(np.array([2.0, 3.0, 4.0]))
    array([[3., 2., 0.],
           [4., 0., 2.]])
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    return Transformed(f, _Derivative(f, argnums, has_aux, options, sparse=sparse))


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
) -> Callable[P, Tree]:
    """As `jacobian`, returning `(value, jacobian)`, or `((value, aux), jacobian)` with `has_aux`.

    >>> import dualad, numpy as np
    >>> dualad.value_and_jacobian(np.square)(np.array([3.0]))
    (array([9.]), array([[6.]]))
    """
    options = Options(mode, chunk_size, max_memory, executor, progress)
    return Transformed(f, _Derivative(f, argnums, has_aux, options, sparse=sparse, with_value=True))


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
) -> Callable[P, Tree]:
    """The second derivatives, of shape `out.shape + in.shape + in.shape`. Options as `jacobian`.

    >>> import dualad, numpy as np
    >>> dualad.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    outer, inner = modes.of_hessian(Options(mode, chunk_size, max_memory, executor, progress))
    gradient = _Derivative(f, argnums, has_aux, inner)
    return Transformed(
        f, _Derivative(gradient, argnums, has_aux, outer, sparse=sparse, second=True)
    )


def hvp(
    f: Callable[..., Tree], *, mode: Mode = None, max_memory: float | None = None
) -> Callable[..., Tree]:
    """A function `(x, v, *args)` that gives the Hessian at `x` times `v`, as SciPy's `hessp=`.

    It is the derivative along `v` of `grad(f, mode=mode, max_memory=max_memory)`.

    >>> import dualad, numpy as np
    >>> dualad.hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 0.0]))
    array([6., 0.])
    """
    gradient = grad(f, mode=mode, max_memory=max_memory)
    return Transformed(f, functools.partial(_hvp, gradient), extra="v")


def _hvp(gradient: Callable[..., Tree], x: Tree, v: Tree, /, *args: Any, **kwargs: Any) -> Tree:
    return jvp(lambda y: gradient(y, *args, **kwargs), (x,), (v,))[1]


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
    """`(value, pullback)`, and `aux` third with `has_aux`. `grad` explains the options.

    `pullback(cotangent)` gives a tuple with a tangent for each primal, and can be called many
    times. It holds the record of the run. In forward mode, or past `max_memory`, it runs `f` again
    on copies taken now, and raises if the value then differs.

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
class _Derivative:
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

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tree:
        f, causes = self.f, [] if self.causes is None else self.causes
        if self.second:
            assert isinstance(f, _Derivative)
            f = dataclasses.replace(f, causes=causes)
        places = places_among(self.argnums, len(args))
        job = new_job(f, args, kwargs, places, self.has_aux, real_inputs=not self.scalar)
        job.sparse, job.check = self.sparse, _require_real_scalar if self.scalar else None
        if self.second and not self.sparse:
            refuse_if_huge(job.size, job.size)
        if self.scalar or job.size != self.hints.inputs:  # most Hessians are of a scalar
            self.hints.rows = 1 if self.scalar or self.causes is not None else None
        with reporting() as doubts:
            found = modes.differentiate(job, self.options, self.hints, causes)
            doubts.weigh([plain(found.blocks.data)] if self.sparse else found.where_finite())
        outcome = found.outcome
        result = _one_matrix(found) if self.sparse else self._tree(job, found)
        if not self.with_value:
            return (result, outcome.aux) if self.has_aux else result
        return ((outcome.value(), outcome.aux) if self.has_aux else outcome.value()), result

    def _tree(self, job: Job, found: Derivatives) -> Tree:
        rows = [
            job.arranged(
                [finished(g, x if self.scalar else value) for g, x in zip(row, job.inputs)]
            )
            for row, value in zip(found.blocks, found.outcome.values)
        ]
        several = isinstance(self.argnums, tuple | list)
        return found.outcome.structure.tangent(row if several else row[0] for row in rows)


def _require_real_scalar(outcome: Outcome) -> None:
    structure, values = outcome.structure, outcome.values
    if structure.is_leaf and not np.ndim(values[0]) and not np.iscomplexobj(plain(values[0])):
        return
    raise TypeError(
        f"grad needs a real scalar output, but the function returned "
        f"{describe(structure.build(values))}. Use jacobian for all its derivatives or vjp for a "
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
