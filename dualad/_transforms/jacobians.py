"""Derivatives along every basis direction: gradients, Jacobians, Hessians and pullbacks."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from dualad._dual import plain
from dualad._structs import Structure, flatten
from dualad._tangents.snapshots import Snapshots
from dualad._transforms import chunks
from dualad._transforms.chunks import Plan
from dualad._transforms.columns import Columns, Job
from dualad._transforms.directional import finished, jvp, read_tangent
from dualad._transforms.evaluation import as_input, describe, own_copy

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def grad(
    f: Function,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
    max_memory: float = 2**28,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """The gradient of a function with a real scalar output, in the form of its argument.

    `argnums` picks the argument, or a tuple of them. With `has_aux`, `f` returns `(output, aux)`
    and the result is `(gradient, aux)`. A job that would need a dense tangent of more than
    `max_memory` bytes is cut into chunks of at most `chunk_size` inputs, which run on `executor`
    and show a bar if `progress`.

    >>> import dualad, numpy as np
    >>> dualad.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    plan = Plan(chunk_size, max_memory, executor, progress)
    return _Derivative(f, argnums, has_aux, plan, scalar=True)


def value_and_grad(
    f: Function,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
    max_memory: float = 2**28,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """As `grad`, returning `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`.

    >>> import dualad, numpy as np
    >>> dualad.value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    (np.float64(5.0), array([2., 4.]))
    """
    plan = Plan(chunk_size, max_memory, executor, progress)
    return _Derivative(f, argnums, has_aux, plan, scalar=True, with_value=True)


def jacobian(
    f: Function,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: bool = False,
    chunk_size: int | None = None,
    max_memory: float = 2**28,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """The Jacobian, of shape `out.shape + in.shape`; for trees, the output's form is outside.

    With `sparse`, it is one `scipy.sparse.csr_array` in `ravel` order. `grad` explains the rest.

    >>> import dualad, numpy as np
    >>> dualad.jacobian(lambda x: x[1:] * x[0])(np.array([2.0, 3.0, 4.0]))
    array([[3., 2., 0.],
           [4., 0., 2.]])
    """
    plan = Plan(chunk_size, max_memory, executor, progress)
    return _Derivative(f, argnums, has_aux, plan, sparse=sparse)


def value_and_jacobian(
    f: Function,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: bool = False,
    chunk_size: int | None = None,
    max_memory: float = 2**28,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """As `jacobian`, returning `(value, jacobian)`, or `((value, aux), jacobian)` with `has_aux`.

    >>> import dualad, numpy as np
    >>> dualad.value_and_jacobian(np.square)(np.array([3.0]))
    (array([9.]), array([[6.]]))
    """
    plan = Plan(chunk_size, max_memory, executor, progress)
    return _Derivative(f, argnums, has_aux, plan, sparse=sparse, with_value=True)


def hessian(
    f: Function,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: bool = False,
    chunk_size: int | None = None,
    max_memory: float = 2**28,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """The second derivatives, of shape `out.shape + in.shape + in.shape`. Options as `jacobian`.

    >>> import dualad, numpy as np
    >>> dualad.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    inner = _Derivative(f, argnums, has_aux, Plan(max_memory=max_memory))
    plan = Plan(chunk_size, max_memory, executor, progress)
    return _Derivative(inner, argnums, has_aux, plan, sparse=sparse, second=True)


def hvp(f: Function) -> Function:
    """A function `(x, v, *args)` that gives the Hessian at `x` times `v`, as SciPy's `hessp=`.

    >>> import dualad, numpy as np
    >>> dualad.hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 0.0]))
    array([6., 0.])
    """
    return functools.partial(_hvp, grad(f))


def _hvp(gradient: Function, x: Any, v: Any, /, *args: Any, **kwargs: Any) -> Any:
    return jvp(lambda y: gradient(y, *args, **kwargs), (x,), (v,))[1]


def vjp(
    f: Function,
    *primals: Any,
    has_aux: bool = False,
    chunk_size: int | None = None,
    max_memory: float = 2**28,
    executor: Executor | None = None,
    progress: bool = False,
) -> tuple[Any, ...]:
    """`(value, pullback)`, and `aux` third with `has_aux`.

    `pullback(cotangent)` gives a tuple with a tangent for each primal. There is no tape: it runs
    `f` again, on copies taken now, and raises if the value then differs.

    >>> import dualad, numpy as np
    >>> value, pullback = dualad.vjp(np.square, np.array([1.0, 3.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 60.]),)
    """
    plan = Plan(chunk_size, max_memory, executor, progress)
    job = _job(f, primals, {}, tuple(range(len(primals))), has_aux, max_memory)
    job.inputs = [own_copy(x) for x in job.inputs]
    # The value comes from Duals too, so that it is computed as the pullback will compute it.
    beyond = job.size, job.size + 1
    first = dataclasses.replace(job, cotangents=[]).run(job.new_tag(*beyond), *beyond)
    values = [own_copy(x) for x in first.values]
    check = functools.partial(chunks.require_same, first.structure, values)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        weights = read_tangent(first.structure, values, cotangent, "cotangent")
        again = dataclasses.replace(job, check=check, cotangents=weights)
        (row,) = chunks.run(again, dataclasses.replace(plan, causes=[])).blocks
        return _by_input(job, row, None)

    value = first.structure.build(map(own_copy, values))
    return (value, pullback, first.aux) if has_aux else (value, pullback)


@dataclasses.dataclass(repr=False, eq=False)
class _Derivative:
    """A class and not a closure, so that it pickles whenever `f` does."""

    f: Function
    argnums: Argnums
    has_aux: bool
    plan: Plan
    scalar: bool = False
    sparse: bool = False
    with_value: bool = False
    second: bool = False  # `f` is the inner half of a Hessian
    inner: bool = False
    snapshots: Snapshots = dataclasses.field(default_factory=Snapshots)

    def __post_init__(self) -> None:
        if not callable(self.f):
            raise TypeError(f"The first argument must be a function, not {describe(self.f)}.")
        places: Any = self.argnums if isinstance(self.argnums, tuple | list) else [self.argnums]
        if not places or not all(isinstance(i, int | np.integer) for i in places):
            raise TypeError(f"argnums must be an int or a tuple of ints, not {self.argnums!r}.")
        self.places = places
        self.__name__ = f"derivative of {getattr(self.f, '__name__', type(self.f).__name__)}"

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        f, plan = self.f, self.plan if self.inner else dataclasses.replace(self.plan, causes=[])
        if self.second:  # the two halves warn once between them
            assert isinstance(f, _Derivative)
            f = dataclasses.replace(
                f, inner=True, plan=dataclasses.replace(f.plan, causes=plan.causes)
            )
        job = _job(f, args, kwargs, self._places(len(args)), self.has_aux, plan.max_memory)
        job.sparse, job.check = self.sparse, _require_real_scalar if self.scalar else None
        job.snapshots = self.snapshots
        columns = chunks.run(job, plan)
        result = _one_matrix(job, columns) if self.sparse else self._tree(job, columns)
        if not self.with_value:
            return (result, columns.aux) if self.has_aux else result
        value = columns.structure.build(map(own_copy, columns.values))
        return ((value, columns.aux) if self.has_aux else value), result

    def _places(self, given: int) -> tuple[int, ...]:
        if not all(-given <= i < given for i in self.places):
            raise TypeError(
                f"argnums={self.argnums!r} is out of range for a call with {given} positional "
                "argument(s). Arguments passed by keyword are not differentiated."
            )
        places = tuple(i % given for i in self.places)
        if len(set(places)) < len(places):
            raise ValueError(f"argnums={self.argnums!r} names an argument twice.")
        return places

    def _tree(self, job: Job, columns: Columns) -> Any:
        rows = [
            _by_input(job, block, None if self.scalar else value)
            for block, value in zip(columns.blocks, columns.values)
        ]
        several = isinstance(self.argnums, tuple | list)
        return columns.structure.tangent(row if several else row[0] for row in rows)


def _job(
    f: Function, args: Any, kwargs: Any, places: tuple[int, ...], has_aux: bool, max_memory: float
) -> Job:
    inputs, structures = [], []
    for place in places:
        name = f"argument {place}"
        leaves, structure = flatten(args[place], name)
        if not leaves and len(places) == 1 and structure.tangent([]) is None:
            raise TypeError(f"{name} is {describe(args[place])}, which cannot vary.")
        structures.append(structure)
        for i, leaf in enumerate(leaves):
            inputs.append(as_input(leaf))
            if inputs[-1].dtype.kind == "c":
                raise TypeError(
                    f"{structure.paths(name)[i]} is complex. Pass its real and imaginary parts as "
                    "real inputs, or use jvp or pushforward."
                )
    others = tuple(None if i in places else x for i, x in enumerate(args))
    return Job(f, others, kwargs, places, structures, inputs, has_aux, max_memory)


def _require_real_scalar(structure: Structure, values: list[Any]) -> None:
    if structure.is_leaf and not np.ndim(values[0]) and not np.iscomplexobj(plain(values[0])):
        return
    raise TypeError(
        f"grad needs a real scalar output, but the function returned "
        f"{describe(structure.build(values))}. Use jacobian for all its derivatives or vjp for a "
        "weighted sum of them, or pass has_aux=True if it returns (output, aux)."
    )


def _by_input(job: Job, block: Any, like: Any) -> tuple[Any, ...]:
    """Cut an output leaf's columns into a tangent for each argument, in the dtype of `like`.

    Without `like`, each part has the dtype of its input.
    """
    parts, start, lead = [], 0, block.shape[:-1]
    for x in job.inputs:
        if not x.ndim and not lead:
            part = block[start]
        elif len(job.inputs) == 1:
            part = block if x.ndim == 1 else block.reshape(lead + x.shape)
        else:
            part = block[..., start : start + x.size].copy().reshape(lead + x.shape)
        parts.append(finished(part, x if like is None else like))
        start += x.size
    leaves = iter(parts)
    return tuple(structure.tangent(leaves) for structure in job.structures)


def _one_matrix(job: Job, columns: Columns) -> Any:
    from scipy.sparse import csr_array, vstack

    blocks = columns.blocks or [csr_array((0, job.size))]
    matrix = csr_array(vstack(blocks, "csr")) if len(blocks) > 1 else blocks[0]
    dtypes = {np.result_type(plain(x), 1.0) for x in columns.values} or {np.dtype(float)}
    matrix = matrix.astype(np.result_type(np.float32, *dtypes), copy=False)
    matrix.sum_duplicates()
    if not matrix.data.all():
        matrix.eliminate_zeros()
    return matrix
