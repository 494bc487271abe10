"""Types of the arguments that NumPy and SciPy take. Those of values are in _tangents/numeric.py."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, Self

import numpy as np

Axis = int | tuple[int, ...] | None
Order = Literal["K", "A", "C", "F"] | None
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Integers = int | Sequence[int] | np.ndarray
Mask = bool | Sequence[bool] | np.ndarray


class SparseMatrix(Protocol):
    """What is asked of one of SciPy's sparse matrices or arrays, in any format."""

    shape: tuple[int, ...]
    ndim: int
    dtype: np.dtype
    format: str

    @property
    def T(self) -> Self: ...
    def __matmul__(self, other: np.ndarray, /) -> np.ndarray: ...
    def __rmatmul__(self, other: np.ndarray, /) -> np.ndarray: ...
    def reshape(self, *shape: int) -> Self: ...
    def transpose(self, axes: tuple[int, ...]) -> Self: ...
    def tocsr(self) -> Any: ...
    def tocoo(self) -> Any: ...
