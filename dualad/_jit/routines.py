"""Calls that are linear, and the few routines of BLAS and LAPACK that a program makes natively.

A routine works on a stack of matrices in double precision. Here is what each does in NumPy's terms.
"""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from dualad._tangents.numeric import Array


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
    """`name` is "gemm", "getrf", "potrf", "getrs" or "trtrs". Those last two are linear in it.

    Pivots and status codes are columns of 32-bit integers. Triangular matrices are lower ones.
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
