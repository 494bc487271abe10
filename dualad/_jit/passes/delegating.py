"""Steps that others do better or alone: products for BLAS, and functions that only Python has."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dualad._jit.derive.callees import as_call
from dualad._jit.functions import ADD, COPY, MULTIPLY, SCALE, copying
from dualad._jit.program import (
    FLOAT,
    Call,
    Function,
    Op,
    Ref,
    Step,
    View,
    dense,
    moving_axes,
    picked,
)
from dualad._jit.routines import Gufunc, Routine


def _product(op: Op) -> list[Step] | None:
    """The copies to and from stacks of matrices are mostly read through by the next pass."""
    if op.fold is not ADD or op.fn not in (MULTIPLY, SCALE) or len(op.shape) < 3:
        return None
    refs, shape = (*op.ins, op.out), op.shape
    a, b, c = (set(moving_axes(ref)) for ref in refs)
    stack, rows, inner, columns = map(sorted, (a & b & c, a & c - b, a & b - c, b & c - a))
    if len(stack + rows + inner + columns) < len(shape) or op.out.buffer.dtype.kind != "f":
        return None
    if rows and columns and abs(op.out.strides[rows[-1]]) < abs(op.out.strides[columns[-1]]):
        refs, rows, columns = (refs[1], refs[0], refs[2]), columns, rows  # as the result lies
    least, middle, most = sorted(
        math.prod(shape[i] for i in axes) for axes in (rows, inner, columns)
    )
    # With one long axis and two short ones, a loop along it can be fused with its neighbours.
    if least < 4 or (middle <= 16 and (most >= 32 or least * middle * most < 512)):
        return None
    copies, matrices = [], []
    for ref, first, second in zip(refs, (rows, inner, rows), (inner, columns, columns)):
        axes = stack + first + second
        own = tuple([shape[axis] for axis in axes])
        copy = dense(own, FLOAT)
        copies.append((own, copy, picked(ref, axes)))
        sides = [math.prod(shape[axis] for axis in side) for side in (first, second)]
        strides = (*copy.strides[: len(stack)], sides[1], 1)
        matrices.append(View(Ref(copy.buffer, 0, strides), (*own[: len(stack)], *sides)))
    *ins, (own, result, out) = copies
    return [
        *[Op(COPY, form, copy, (ref,)) for form, copy, ref in ins],
        Call(Routine("gemm"), matrices[:2], matrices[2:]),
        Op(COPY, own, out, (result,), ADD),
    ]


def delegated(
    steps: Sequence[Step], is_native: Callable[[Function, tuple[np.dtype, ...]], bool]
) -> Iterator[Step]:
    for op in steps:
        if isinstance(op, Call) or op.fn is COPY:
            yield op
        elif is_native(op.fn, tuple([ref.buffer.dtype for ref in (*op.ins, op.out)])):
            yield from (op.fold and _product(op)) or [op]
        else:
            result = dense(op.shape, op.out.buffer.dtype)
            yield as_call(Op(op.fn, op.shape, result, op.ins))
            yield Op(COPY, op.shape, op.out, (result,), op.fold)


def _by_columns(shape: tuple[int, ...], dtype: np.dtype) -> View:
    return transposed(
        View(dense((*shape[:-2], *shape[:-3:-1]), dtype), (*shape[:-2], *shape[:-3:-1]))
    )


def transposed(view: View) -> View:
    strides, shape = view.ref.strides, view.shape
    return View(
        view.ref._replace(strides=strides[:-2] + strides[:-3:-1]), shape[:-2] + shape[:-3:-1]
    )


def has_columns(view: View) -> bool:
    """Whether Fortran can take the matrices of a stack as they lie."""
    (rows, columns), (down, across) = view.shape[-2:], view.ref.strides[-2:]
    return (down == 1 or rows == 1) and (across >= rows or columns == 1)


def _for_fortran(routine: Routine, call: Call) -> Iterator[Step]:
    """With its matrices by columns."""
    is_product, ins = routine.name == "gemm", []
    for view in call.ins if is_product else call.ins[:-1]:
        if not (has_columns(view) or (is_product and has_columns(transposed(view)))):
            yield copying(view, view := _by_columns(view.shape, view.ref.buffer.dtype))
        ins.append(view)
    if is_product:
        yield Call(routine, ins, call.outs)
        return
    outs = [_by_columns(view.shape, view.ref.buffer.dtype) for view in call.outs if view]
    yield copying(call.ins[-1], outs[0])
    yield Call(routine, [*ins, outs[0]], outs)
    yield from map(copying, outs, filter(None, call.outs))


def _for_numpy(gufunc: Gufunc, call: Call) -> Iterator[Step]:
    """With the parts of each complex number side by side."""

    def fitting(view: View, code: str) -> View:
        fits = code != "D" or view.ref.strides[-1] == 1
        return view if fits else View(dense(view.shape, FLOAT), view.shape)

    (given, results), wanted = gufunc.codes(), [*filter(None, call.outs)]
    ins, outs = [*map(fitting, call.ins, given)], [*map(fitting, wanted, results)]
    ins[: gufunc.overwrites] = outs[: gufunc.overwrites]
    yield from (copying(old, new) for old, new in zip(call.ins, ins) if old is not new)
    yield Call(gufunc, ins, outs)
    yield from (copying(new, old) for old, new in zip(wanted, outs) if old is not new)


def laid_out(steps: Sequence[Step]) -> Iterator[Step]:
    """Gives foreign code its arrays as it needs them, and a copy of one that it overwrites."""
    for step in steps:
        if isinstance(step, Call) and isinstance(step.callee, Routine):
            yield from _for_fortran(step.callee, step)
        elif isinstance(step, Call) and isinstance(step.callee, Gufunc):
            yield from _for_numpy(step.callee, step)
        else:
            yield step
