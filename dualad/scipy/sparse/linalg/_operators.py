"""Whatever SciPy takes for a matrix: an array, a sparse matrix or a `LinearOperator`.

The derivative of a solver needs the matrix in two forms. One is its product on Duals, while the
user's function runs. The other is its value and the value's adjoint, perhaps long afterwards.
"""

import contextlib
import functools
import sys
from collections.abc import Callable

import numpy as np
import scipy.sparse.linalg

from dualad._dual import as_array, plain, value_of, varies
from dualad._dual.operands import layered
from dualad._errors import DerivativeLostError
from dualad._tangents import Tag
from dualad._tangents.numeric import Array
from dualad._transforms.jacobians import vjp
from dualad.numpy._proxies import original_of
from dualad.scipy._shared.callbacks import Callback
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy.sparse._calls import holds_varying
from dualad.scipy.sparse._matrix import is_sparse, lifted
from dualad.scipy.sparse._products import times

LinearOperator = original_of(scipy.sparse.linalg.LinearOperator)
Product = Callable[[np.ndarray], np.ndarray]

# Two results count as the same if they differ by this many roundings of their size.
_ROUNDINGS = 1000


def may_vary(x: object) -> bool:
    """An operator's functions may close over anything, so it has to be tried."""
    return is_operator(x) or holds_varying(x)


def is_operator(x: object) -> bool:
    return hasattr(x, "matvec") and hasattr(x, "shape")


class Matrix:
    """An array or a sparse matrix, as a private copy."""

    def __init__(self, a: object) -> None:
        self._a = lifted(a).copy() if is_sparse(a) else np.atleast_2d(as_array(a)).copy()
        self.shape, self.dtype = self._a.shape, self._a.dtype
        if is_sparse(a):
            self.varies, self.value = varies(self._a.data), self._a._value()
        else:
            self.varies, self.value = varies(self._a), value_of(self._a)

    def __matmul__(self, x: Array) -> Array:
        """For a 2-D x."""
        if is_sparse(self._a):
            return times(self._a._data, x, self._a._pattern, dense=True)
        return self._a @ x

    def adjoint(self) -> "Matrix":
        return Matrix(self._a.T.conj())

    def kept(self, exactly: bool = True) -> LinearOperator:
        """The value, which may be asked for and used at any later time."""
        return scipy.sparse.linalg.aslinearoperator(self.value)


class Functions:
    """A `LinearOperator`, with the interface of a `Matrix`."""

    def __init__(self, a: LinearOperator, is_adjoint: bool = False) -> None:
        self._a, self._is_adjoint = a, is_adjoint
        self._forward = Callback(functools.partial(_product, a, is_adjoint))
        self._backward = Callback(functools.partial(_product, a, not is_adjoint))
        self.shape = tuple(a.shape[:: -1 if is_adjoint else 1])
        declared = np.dtype(getattr(a, "dtype", None) or object)  # SciPy infers object from Duals
        self._probe = np.random.default_rng(0).normal(size=self.shape[1])
        if declared.kind in "fc":
            self._probe = self._probe.astype(declared)
        self._image = np.array(self._forward.on_values(self._probe.copy()))
        self.dtype = self._image.dtype if declared.kind == "O" else declared
        self.varies = bool(self._forward.tags)
        self.value = LinearOperator(
            self.shape, self._forward.on_values, self._backward.on_values, dtype=self.dtype
        )
        self._recorded: Product | None = None
        if self.varies:
            with contextlib.suppress(DerivativeLostError):  # forward mode can do without
                self._recorded = self._transposed(self._forward, self._probe)
                self.value = self.kept()

    def __matmul__(self, x: Array) -> Array:
        if self.varies:
            return np.stack([self._forward(column.copy()) for column in x.T], axis=1)
        operator = Operator(
            lambda v: self.kept().matvec(v.copy()).copy(),
            lambda v: self.kept().rmatvec(v.copy()).copy(),
            self.shape[1:],
            self.shape[:1],
            self.dtype.kind == "c",
        )
        return applied(x.T, operator).T

    def adjoint(self) -> "Functions":
        return Functions(self._a, not self._is_adjoint)

    def kept(self, exactly: bool = True) -> LinearOperator:
        """A preconditioner need not be kept `exactly`, and may stand in for its own adjoint."""
        if self._recorded:
            return self._operator(lambda v: self._replayed(v), self._recorded)
        if not exactly:
            return self._operator(self.value.matvec, self._given_adjoint or self.value.matvec)
        if not self._same(self.value.matvec(self._probe.copy()), self._image):
            raise RuntimeError(
                "A LinearOperator has changed since it was solved with, and the derivative needs "
                "it as it was. Give each operator data of its own, as in `lambda v, k=k: k * v`."
            )
        return self._operator(self.value.matvec, lambda v: self._found_adjoint(v))

    def _operator(self, matvec: Product, rmatvec: Product) -> LinearOperator:
        rows, columns = self.shape
        operator = Operator(matvec, rmatvec, (columns,), (rows,), self.dtype.kind == "c")
        return LinearOperator(
            self.shape,
            lambda v: operator.on_values(v.ravel()),
            lambda v: operator.transposed().on_values(v.ravel()),
            dtype=self.dtype,
        )

    def _same(self, a: np.ndarray, b: np.ndarray) -> bool:
        rounding = np.finfo(np.result_type(self._image, np.float32)).eps
        return bool(np.linalg.norm(a - b) <= _ROUNDINGS * rounding * np.linalg.norm(b))

    @functools.cached_property
    def _replayed(self) -> Product:
        assert self._recorded
        return self._transposed(self._recorded, self._image)

    @functools.cached_property
    def _given_adjoint(self) -> Product | None:
        try:
            self.value.rmatvec(self._image.copy())
        except NotImplementedError:
            return None
        return self.value.rmatvec

    @functools.cached_property
    def _found_adjoint(self) -> Product:
        """Its `rmatvec`, or itself if |A p|**2 = p . A A p shows it symmetric, or its pullback."""
        if self._given_adjoint:
            return self._given_adjoint
        twice = self.value.matvec(self._image.copy())
        if self._same(np.vdot(self._probe, twice), np.vdot(self._image, self._image)):
            return self.value.matvec
        return self._transposed(functools.partial(_product, self._a, False), self._probe)

    def _transposed(self, product: Product, point: np.ndarray) -> Product:
        try:
            return _recorded_adjoint(
                product, point.astype(np.promote_types(self.dtype, float)), self._forward.tags
            )
        except DerivativeLostError as error:
            raise DerivativeLostError(
                "The adjoint of this LinearOperator cannot be found from its matvec. If nothing in "
                f"it varies, give it an rmatvec. Otherwise its matvec must take a Dual.\n{error}"
            ) from error


def _recorded_adjoint(product: Product, point: np.ndarray, outer: set[Tag]) -> Product:
    """The adjoint of a linear function, as a record of its steps that shares nothing with it.

    The function may close over Duals of the `outer` tags, and the record is to outlive those. So
    its own tag is ranked as older than all of them, which makes its slopes their plain values.
    """

    def traced(x: Array) -> Array:
        (tag,) = x._tags()
        tag.level = -tag.level
        with contextlib.ExitStack() as stack:
            for other in outer:
                stack.enter_context(other.discarding())
            y = as_array(product(x))
            own = [t for t in y._layers() if t.tag is tag] if varies(y) else []
        return layered(plain(y).copy(), tuple(own))

    pullback = vjp(traced, point, mode="reverse", max_memory=sys.maxsize)[1]
    return lambda v: pullback(v)[0]


def _product(a: LinearOperator, adjoint: bool, x: Array) -> Array:
    """What `matvec` or `rmatvec` gives for a vector, before SciPy converts it to an ndarray."""
    x = x.reshape(-1)
    kind = type(a).__name__ if type(a).__module__.startswith("scipy.") else None
    if kind == "_SumLinearOperator":
        return _product(a.args[0], adjoint, x) + _product(a.args[1], adjoint, x)
    if kind == "_ScaledLinearOperator":
        return _product(a.args[0], adjoint, x) * (np.conj(a.args[1]) if adjoint else a.args[1])
    if kind in ("_ProductLinearOperator", "_PowerLinearOperator"):
        factors = a.args if kind == "_ProductLinearOperator" else a.args[:1] * a.args[1]
        for factor in factors if adjoint else factors[::-1]:
            x = _product(factor, adjoint, x)
        return x
    if kind == "MatrixLinearOperator":
        return (a.A.T.conj() if adjoint else a.A) @ x
    name = "rmatvec" if adjoint else "matvec"
    method = getattr(a, f"_{name}" if isinstance(a, LinearOperator) else name, None)
    if method is None:
        raise NotImplementedError(f"{name} is not defined")
    y = method(x)
    return as_array(np.asarray(y) if isinstance(y, np.matrix) else y).reshape(-1)


def as_map(a: object) -> Matrix | Functions:
    return Functions(a) if is_operator(a) else Matrix(a)
