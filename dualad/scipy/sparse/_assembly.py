"""Matrices made of diagonals, of blocks and of copies."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import as_array, plain, varies
from dualad._tangents.numeric import Array
from dualad.scipy._shared.wrapping import Function, published
from dualad.scipy.sparse._calls import wraps_sparse
from dualad.scipy.sparse._classes import coo_array, coo_matrix
from dualad.scipy.sparse._matrix import Varying, issparse, lifted, listed_pattern
from dualad.scipy.sparse._pattern import Constant, holding

Diagonals = Sequence[ArrayLike] | Array

_DIAGONALS = """`scipy.sparse.{name}`, in the diagonals.

    >>> dualad.grad(lambda k: {name}([k, 1.0], offsets=[0, 1], shape=(3, 3)).sum())(2.0)
    np.float64(3.0)
    """
_STACK = """`scipy.sparse.{name}`, in every block.

    >>> from dualad.scipy.sparse import diags_array
    >>> dualad.grad(lambda x: {name}([diags_array(x), diags_array(2 * x)]).sum())(np.ones(2))
    array([3., 3.])
    """


class _Numbering:
    """Numbers the entries of several arrays and matrices through, for SciPy to put in place."""

    def __init__(self) -> None:
        self._parts: list[Array] = []
        self._count = 0

    def _next(self, data: Array) -> np.ndarray:
        self._parts.append(data.reshape(-1))
        self._count += data.size
        return np.arange(self._count - data.size, self._count).reshape(data.shape) + 1

    def of_array(self, x: object) -> np.ndarray:
        return self._next(as_array(x))

    def of_block(self, block: object) -> Constant | np.ndarray | None:
        if block is None:
            return None
        if issparse(block):
            matrix = lifted(block)._merged()
            return holding(matrix._pattern.numbers, self._next(matrix._data)).copy()
        dense = np.atleast_2d(as_array(block))
        numbers = self._next(dense)
        return numbers if varies(dense) else numbers * (plain(dense) != 0)

    def matrix(self, numbers: Constant, dtype: DTypeLike | None) -> Varying | Constant:
        matrix = Varying._gathered(numbers, np.concatenate(self._parts))
        return matrix if dtype is None else matrix.astype(dtype, copy=False)


def _diagonals(
    by_scipy: Function, diagonals: Diagonals, offsets: ArrayLike, dtype: DTypeLike, **_: object
) -> Varying:
    numbering = _Numbering()
    if np.ndim(offsets):
        numbers: object = [numbering.of_array(diagonal) for diagonal in diagonals]
    else:
        numbers = numbering.of_array(diagonals)
    return numbering.matrix(
        by_scipy(diagonals=numbers, dtype=np.intp), None if type(dtype) is object else dtype
    )


@wraps_sparse(scipy.sparse.kron)
def kron(by_scipy: Function, A: object, B: object, format: str | None) -> Varying:
    """`scipy.sparse.kron`, in both factors.

    >>> from dualad.scipy.sparse import diags_array
    >>> dualad.grad(lambda x: kron(diags_array(x), np.ones((2, 2))).sum())(np.ones(2))
    array([4., 4.])
    """
    arrays = any(isinstance(x, scipy.sparse.sparray) for x in (A, B))
    a, b = (lifted((coo_array if arrays else coo_matrix)(x)) for x in (A, B))
    ones = {"A": a._pattern.ones(), "B": b._pattern.ones()}
    pattern = listed_pattern(by_scipy(**ones, format="csr"))
    (i, k), (j, m) = map(np.divmod, pattern.coords, (b._pattern.rows, b._pattern.columns))
    return Varying._new(pattern, a._at(i, j) * b._at(k, m)).asformat(format or "coo")


@wraps_sparse(scipy.sparse.block_array)
def block_array(
    by_scipy: Function, blocks: Sequence[Sequence[object]], dtype: DTypeLike, **_: object
) -> Varying:
    """`scipy.sparse.block_array`, in every block.

    >>> from dualad.scipy.sparse import diags_array
    >>> def f(x):
    ...     return block_array([[diags_array(x), None], [None, diags_array(x**2)]]).sum()
    >>> dualad.grad(f)(np.ones(2))
    array([3., 3.])
    """
    numbering = _Numbering()
    if any(map(issparse, blocks)):
        raise ValueError("blocks must be 2-D")
    grid = np.stack([_boxed(numbering, row) for row in blocks])
    return numbering.matrix(by_scipy(blocks=grid, dtype=None), dtype)


def _boxed(numbering: _Numbering, blocks: Sequence[object]) -> np.ndarray:
    """An object array, in which NumPy leaves a dense block whole."""
    return np.fromiter(map(numbering.of_block, blocks), object, len(blocks))


def _stack(by_scipy: Function, blocks: Sequence[object], dtype: DTypeLike, **_: object) -> Varying:
    numbering = _Numbering()
    return numbering.matrix(by_scipy(blocks=_boxed(numbering, blocks), dtype=None), dtype)


def _public(name: str, rule: Function, doc: str) -> Function:
    own = published(functools.partial(rule), "sparse", name, doc.format(name=name))
    return wraps_sparse(getattr(scipy.sparse, name))(own)


diags, diags_array = (_public(name, _diagonals, _DIAGONALS) for name in ("diags", "diags_array"))
hstack, vstack = (_public(name, _stack, _STACK) for name in ("hstack", "vstack"))


@wraps_sparse(scipy.sparse.block_diag)
def block_diag(
    by_scipy: Function, mats: Sequence[object], dtype: DTypeLike, **_: object
) -> Varying:
    """`scipy.sparse.block_diag`, in every block.

    >>> from dualad.scipy.sparse import diags_array
    >>> dualad.grad(lambda x: block_diag([diags_array(x), np.outer(x, x)]).sum())(np.ones(2))
    array([5., 5.])
    """
    numbering = _Numbering()
    return numbering.matrix(by_scipy(mats=list(map(numbering.of_block, mats)), dtype=None), dtype)
