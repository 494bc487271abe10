"""SciPy's classes of sparse matrix, but for what they make of data that varies."""

import abc
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from dualad._dual import as_array, varies
from dualad._tangents.numeric import Shape
from dualad.numpy._proxies import original_of
from dualad.scipy.sparse._calls import holds_varying
from dualad.scipy.sparse._matrix import Varying, issparse
from dualad.scipy.sparse._pattern import Constant, Pattern
from dualad.scipy.sparse._storage import captured_as_a_rule


class _StandIn(abc.ABCMeta):
    """The type of a class that makes its base's instances, or varying ones, and accepts both.

    A user's subclass of it is an ordinary subclass of SciPy's class.
    """

    def _scipys(cls) -> type | None:
        return cls.__base__ if cls.__module__ == __name__ else None

    @captured_as_a_rule
    def __call__(cls, *args: Any, **kwargs: Any) -> object:
        if (base := cls._scipys()) is None:
            return super().__call__(*args, **kwargs)
        if holds_varying(args[0] if args else kwargs.get("arg1")):
            return built(base, *args, **kwargs)
        return base(*args, **kwargs)

    def __instancecheck__(cls, x: object) -> bool:
        return issubclass(type(x._pattern.numbers if isinstance(x, Varying) else x), cls)

    def __subclasscheck__(cls, other: type) -> bool:
        return type.__subclasscheck__(cls._scipys() or cls, other)

    def __eq__(cls, other: object) -> bool:
        return cls is other or (cls._scipys() or cls) is original_of(other)

    def __hash__(cls) -> int:
        return type.__hash__(cls._scipys() or cls)


def built(
    kind: type[Constant],
    arg1: object,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
    copy: bool = False,
    *,
    maxprint: int | None = None,
) -> Varying | Constant:
    """`kind(arg1, ...)`, from a sparse or a dense matrix, or from data and its indices."""
    format, container = kind._format, kind
    if issparse(arg1):
        source = Varying._lifted(arg1)
        if format == "coo" and source.format in ("csr", "csc"):  # SciPy 1.15 always copies these
            source = source._moved(lambda numbers: kind(numbers, copy=copy), keeps_duplicates=True)
        else:
            source = source.asformat(format, copy)
        numbers, data = source._pattern.numbers, source._data
    else:
        if isinstance(arg1, tuple):
            data, indices = as_array(arg1[0]), arg1[1:]
        else:  # any entry of a dense matrix may vary
            dense = as_array(arg1)
            kind(np.broadcast_to(0.0, dense.shape), shape)  # for SciPy's errors
            dense = np.atleast_2d(dense) if issubclass(kind, scipy.sparse.spmatrix) else dense
            data, shape = dense.flatten(), dense.shape
            indices = (np.indices(shape).reshape(len(shape), -1),)
        if len(indices) == 1:  # another format would sum the numbers of duplicates
            container = _COO[issubclass(kind, scipy.sparse.sparray)]
        ones = np.ones(data.shape, np.int8)
        numbers = container((ones, *indices), shape=shape, copy=True)
        data = data[: numbers.data.size]
        data = data.copy() if copy or not varies(data) else data
    pattern = Pattern.of(container(numbers, shape=shape, maxprint=maxprint))
    matrix = Varying._new(pattern, data).asformat(format)
    return matrix if dtype is None else matrix.astype(dtype, copy=False)


_COO = {True: original_of(scipy.sparse.coo_array), False: original_of(scipy.sparse.coo_matrix)}


def _stand_in(name: str) -> type:
    doc = f"""`scipy.sparse.{name}`, whose data may vary. Plain data gives SciPy's own class.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.sparse import {name}
    >>> dualad.grad(lambda x: {name}((x, ([0, 0, 1], [0, 0, 1]))).power(2).sum())(np.ones(3))
    array([4., 4., 2.])
    """
    base = original_of(getattr(scipy.sparse, name))
    return _StandIn(name, (base,), {"__doc__": doc, "__module__": __name__})


coo_array, csr_array, csc_array = map(_stand_in, ("coo_array", "csr_array", "csc_array"))
coo_matrix, csr_matrix, csc_matrix = map(_stand_in, ("coo_matrix", "csr_matrix", "csc_matrix"))
