"""Calls that are linear, and the compiled code of other libraries that a program calls natively.

That code works on stacks in double precision. Here is what it does in NumPy's terms.
"""

from __future__ import annotations

import abc
import ctypes
import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np
from numpy.linalg import _umath_linalg

from dualad._tangents.numeric import Array, Shape

_NAMES = "gemm", "getrf", "potrf", "getrs", "trtrs"


@functools.cache
def in_numpy() -> dict[str, int]:
    """The addresses of the routines in the OpenBLAS of NumPy's wheels, if this NumPy has that.

    SciPy's wheels have another, and the idle threads of each keep the cores from the other. So a
    program on SciPy's can take several times as long beside NumPy's own products and factors.
    """
    library = ctypes.CDLL(_umath_linalg.__file__)
    try:
        found = {name: library[f"scipy_d{name}_64_"] for name in _NAMES}
    except AttributeError:
        return {}
    return {name: ctypes.cast(f, ctypes.c_void_p).value or 0 for name, f in found.items()}


def integer() -> np.dtype:
    """The dtype of pivots and status codes."""
    return np.dtype(np.int64 if in_numpy() else np.int32)


class Stacking(abc.ABC):
    """A callee that takes stacks of its inputs, and neither keeps nor changes them."""

    is_derived = True

    @abc.abstractmethod
    def __call__(self, wanted: Sequence[int], *arrays: Array) -> list[Array]: ...


class Linear(Stacking):
    """It has one output, which is linear in its last input. No other input varies."""

    @property
    @abc.abstractmethod
    def adjoint(self) -> Linear: ...

    def weights(self) -> tuple[Array | float, Array | float]:
        """Of the entries of the operand and of the result, in the inner products of `adjoint`."""
        return 1.0, 1.0


class Foreign(Stacking):
    """A callee that needs no Python."""


@dataclasses.dataclass(frozen=True)
class Gufunc(Foreign):
    """The loop of one of NumPy's generalized ufuncs. A complex array has a last axis of two parts.

    `types` is one of the ufunc's, such as "Dd->D". The `numbers` are its last operands, and
    `shapes` are those of its results for one item of a stack. One that `overwrites` its operand
    gives that as its first result.
    """

    ufunc: np.ufunc
    types: str
    shapes: tuple[Shape, ...]
    numbers: tuple[float, ...] = ()
    overwrites: bool = False

    def codes(self) -> tuple[str, str]:
        """The types of the inputs and of the outputs."""
        given, results = self.types.split("->")
        return given[: len(given) - len(self.numbers)], given[: self.overwrites] + results

    def cores(self) -> list[list[str]]:
        """For each operand and result of the ufunc, the names of the axes that it works on."""
        return [
            re.findall(r"\w+", own) for own in re.findall(r"\(.*?\)", str(self.ufunc.signature))
        ]

    def stack(self, first: Shape) -> Shape:
        """The leading axes of the first input."""
        return first[: -len(self.cores()[0]) - (self.types[0] == "D")]

    def __call__(self, wanted: Sequence[int], *arrays: Array) -> list[Array]:
        (given, results), stack = self.codes(), self.stack(arrays[0].shape)
        ins = [x.copy().view(c)[..., 0] if c == "D" else x.copy() for x, c in zip(arrays, given)]
        outs = [np.empty(stack + shape, code) for shape, code in zip(self.shapes, results)]
        outs[: self.overwrites] = ins[: self.overwrites]
        self.ufunc(*ins, *self.numbers, *outs[self.overwrites :])
        return [outs[i][..., None].view(float) if results[i] == "D" else outs[i] for i in wanted]


@dataclasses.dataclass(frozen=True)
class Routine(Foreign, Linear):
    """`name` is one of `_NAMES`, of which the last two are linear.

    Pivots and status codes are columns of integers. Triangular matrices are lower ones. A product
    may have its own result as a third input, and then adds to that.
    """

    name: str
    transposed: bool = False
    is_shown: bool = False  # whether the user gets the pivots, which must then be LAPACK's

    @property
    def adjoint(self) -> Routine:
        return Routine(self.name, not self.transposed)

    def __call__(self, wanted: Sequence[int], *arrays: Array) -> list[Array]:
        lead = arrays[-1].shape[:-2]
        results = [self._of_one(*(x[at] for x in arrays)) for at in np.ndindex(lead)]
        stacks = [np.reshape(parts, lead + parts[0].shape) for parts in zip(*results)]
        return [stacks[i] for i in wanted]

    def _of_one(self, a: Array, *rest: Array) -> list[Array]:
        from scipy.linalg import lapack

        if self.name == "gemm":
            return [sum(rest[1:], a @ rest[0])]
        if self.name == "getrf":
            factors, pivots, _ = lapack.dgetrf(a)
            return [factors, pivots[:, None] + 1]
        if self.name == "potrf":
            factor, status = lapack.dpotrf(a, lower=True, clean=False)
            return [factor, np.full((1, 1), status)]
        if self.name == "getrs":
            return [lapack.dgetrs(a, rest[0][:, 0] - 1, rest[1], self.transposed)[0]]
        return [lapack.dtrtrs(a, rest[0], lower=True, trans=self.transposed)[0]]
