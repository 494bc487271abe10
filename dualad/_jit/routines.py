"""Calls that are linear, and the few routines of BLAS and LAPACK that a program makes natively.

A routine works on a stack of matrices in double precision. Here is what each does in NumPy's terms.
"""

from __future__ import annotations

import abc
import ctypes
import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.linalg import _umath_linalg

from dualad._tangents.numeric import Array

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
    """It is linear in its last `linear` inputs. No others vary."""

    linear: ClassVar[int]

    @property
    @abc.abstractmethod
    def adjoint(self) -> Linear: ...


@dataclasses.dataclass(frozen=True)
class Routine(Linear):
    """`name` is one of `_NAMES`, of which the last two are linear.

    Pivots and status codes are columns of integers. Triangular matrices are lower ones.
    """

    name: str
    transposed: bool = False
    linear = 1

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
            return [a @ rest[0]]
        if self.name == "getrf":
            factors, pivots, _ = lapack.dgetrf(a)
            return [factors, pivots[:, None] + 1]
        if self.name == "potrf":
            factor, status = lapack.dpotrf(a, lower=True, clean=False)
            return [factor, np.full((1, 1), status)]
        if self.name == "getrs":
            return [lapack.dgetrs(a, rest[0][:, 0] - 1, rest[1], self.transposed)[0]]
        return [lapack.dtrtrs(a, rest[0], lower=True, trans=self.transposed)[0]]
