"""Calls of NumPy's own loops, which take the two parts of a complex number side by side."""

from __future__ import annotations

import numpy as np

from dualad._jit.capture.array import Captured, empty, lifted
from dualad._jit.capture.recorder import recorder
from dualad._jit.lowering.elementwise import from_parts
from dualad._jit.program import FLOAT, Call
from dualad._jit.routines import Gufunc
from dualad._tangents.numeric import Shape


def paired(x: Captured) -> Captured:
    """A real array with a last axis for the parts, if there are two."""
    return lifted(np.stack(x.parts(), -1)) if x.imaginary else x


def unpaired(x: Captured) -> Captured:
    return from_parts(np.dtype(complex), x[..., 0], x[..., 1])


def by_gufunc(
    ufunc: np.ufunc, shapes: list[Shape], *xs: Captured, overwrites: bool = False
) -> list[Captured]:
    """Its results for doubles that do not vary, with these `shapes` for each item of the stack."""
    types = next(t for t in ufunc.types if t.startswith("".join(x.dtype.char for x in xs)))
    gufunc = Gufunc(ufunc, types, (*shapes,), (), overwrites)
    ins = [paired(x).as_view() for x in xs]
    stack, are_complex = gufunc.stack(ins[0].shape), [code == "D" for code in gufunc.codes()[1]]
    outs = [empty(stack + own + (2,) * pair, FLOAT) for own, pair in zip(shapes, are_complex)]
    recorder().call(Call(gufunc, ins, [x.as_view() for x in outs]))
    return [unpaired(x) if pair else x for x, pair in zip(outs, are_complex)]
