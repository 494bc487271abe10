"""Whatever SciPy takes for a matrix: an array, a sparse matrix or a `LinearOperator`.

The derivative of a solver needs the matrix in two forms. One is its product on Duals, while the
user's function runs. The other is its value and the value's adjoint, perhaps long afterwards.
"""

import contextlib
import functools
import sys
from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from dualad._dual import Dual, as_array, join, peel, plain, tags_on, value_of, varies
from dualad._errors import DerivativeLostError
from dualad._tangents import Tag
from dualad._tangents.interpreter import Interpreter, Offer
from dualad._tangents.numeric import Array
from dualad._transforms.jacobians import vjp
from dualad.scipy._shared.callbacks import Callback
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy.sparse._calls import holds_varying
from dualad.scipy.sparse._matrix import Varying, issparse, lifted
from dualad.scipy.sparse._products import times

Product = Callable[[np.ndarray], np.ndarray]

# Two results count as the same if they differ by this many roundings of their size.
_ROUNDINGS = 1000
_MOST_COLUMNS = 2000  # past this, a product for each column takes too much time and memory


def may_vary(x: object) -> bool:
    """An operator's functions may close over anything, so it has to be tried."""
    return is_operator(x) or holds_varying(x)


def is_operator(x: object) -> bool:
    return hasattr(x, "matvec") and hasattr(x, "shape")


class Matrix:
    """An array or a sparse matrix, as a private copy."""

    def __init__(self, a: object) -> None:
        self._a = (lifted(a) if issparse(a) else np.atleast_2d(as_array(a))).copy()
        self.shape, self.dtype = self._a.shape, self._a.dtype
        if issparse(a):
            self.varies, self.value = varies(self._a.data), lifted(self._a)._value()
        else:
            self.varies, self.value = varies(self._a), value_of(self._a)

    def __matmul__(self, x: Array) -> Array:
        """For a 2-D x."""
        if isinstance(self._a, Varying):
            return times(self._a._data, x, self._a._pattern)
        return self._a @ x

    def adjoint(self) -> "Matrix":
        return Matrix(self._a.T.conj())

    def kept(self, exactly: bool = True) -> LinearOperator:
        """The value, which may be asked for and used at any later time."""
        return aslinearoperator(self.value)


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
        self._recorded = self._transposed(self._forward, self._probe) if self.varies else None
        if self.varies:
            self.value = self.kept()
        else:
            self.value = aslinearoperator(a).H if is_adjoint else aslinearoperator(a)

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
        live = self._forward.on_values
        if not exactly:
            return self._operator(live, self._given_adjoint or live)
        if not self._is_unchanged():
            raise RuntimeError(
                "A LinearOperator has changed since it was solved with, and the derivative needs "
                "it as it was. Give each operator data of its own, as in `lambda v, k=k: k * v`."
            )
        return self._operator(live, lambda v: self._found_adjoint(v))

    def _operator(self, matvec: Product, rmatvec: Product) -> LinearOperator:
        rows, columns = self.shape
        operator = Operator(matvec, rmatvec, (columns,), (rows,), self.dtype.kind == "c")
        return LinearOperator(
            self.shape,
            lambda v: operator.on_values(v.ravel()),
            lambda v: operator.transposed().on_values(v.ravel()),
            dtype=self.dtype,
        )

    @property
    def _rounding(self) -> float:
        return _ROUNDINGS * float(np.finfo(np.result_type(self._image, np.float32)).eps)

    def _is_unchanged(self) -> bool:
        size = abs(self._image)
        change = abs(self._forward.on_values(self._probe.copy()) - self._image)
        return bool((change <= self._rounding * (size + np.median(size))).all())

    def _is_symmetric(self) -> bool:
        """Whether u . A v = A u . v, for vectors scaled so that no large row hides the others."""
        if self.shape[0] != self.shape[1]:
            return False
        scale = np.sqrt(np.where(self._image != 0, abs(self._image), 1))
        u, v = np.random.default_rng(1).normal(size=(2, len(scale))) / scale
        au, av = (np.array(self._forward.on_values(x.astype(self._probe.dtype))) for x in (u, v))
        return bool(abs(u @ av - np.vdot(au, v)) <= self._rounding * np.linalg.norm(u * av))

    @functools.cached_property
    def _replayed(self) -> Product:
        assert self._recorded
        return self._transposed(self._recorded, self._image)

    @functools.cached_property
    def _given_adjoint(self) -> Product | None:
        try:
            self._backward.on_values(self._image.copy())
        except NotImplementedError:
            return None
        return self._backward.on_values

    @functools.cached_property
    def _found_adjoint(self) -> Product:
        if self._given_adjoint:
            return self._given_adjoint
        if self._is_symmetric():
            return self._forward.on_values
        return self._transposed(self._forward, self._probe)

    def _transposed(self, product: Product, point: np.ndarray) -> Product:
        """From a record of the product's steps or, if it takes no Dual, from its columns."""
        point = point.astype(np.promote_types(self.dtype, float))
        try:
            return _recorded_adjoint(product, point, self._forward.tags)
        except Exception as error:  # compiled code refuses a Dual in many ways
            if len(point) > _MOST_COLUMNS:
                raise DerivativeLostError(
                    "The adjoint of this LinearOperator cannot be found, because its matvec does "
                    "not take a Dual. Write it with NumPy and dualad.scipy or, if nothing in it "
                    f"varies, give it an rmatvec.\n{error}"
                ) from error
        units = (np.eye(1, len(point), i, self._probe.dtype)[0] for i in range(len(point)))
        rows = np.array([np.conj(value_of(product(unit))) for unit in units])
        return rows.__matmul__


class _OnValues(Interpreter):
    """Computes each step of its tag without the older tags, so that every slope is plain."""

    def __init__(self, tag: Tag) -> None:
        self._tag = tag

    def take_over(self, step: Offer) -> object:
        if all(tag is self._tag for x in step.operands for tag in tags_on(x)):
            return step.first_order()
        return step.again(*map(self.alone, step.operands))

    def alone(self, x: Array) -> Array:
        primal, t = peel(x, self._tag)
        return plain(x) if t is None else join(plain(primal).copy(), t)


def _recorded_adjoint(product: Product, point: np.ndarray, outer: set[Tag]) -> Product:
    """The adjoint of a linear function, as a record of its steps that shares nothing with it.

    The function may close over Duals of the `outer` tags, and the record is to outlive those.
    """

    def traced(x: Dual) -> Array:
        (tag,) = tags_on(x)
        tag.interpreter = on_values = _OnValues(tag)
        with contextlib.ExitStack() as stack:
            for other in outer:
                stack.enter_context(other.discarding())
            return on_values.alone(as_array(product(x)))

    image, pullback = vjp(traced, point, mode="reverse", max_memory=sys.maxsize)
    if outer and varies(pullback(image)[0]):  # no step shows what a custom rule closes over
        raise DerivativeLostError("A custom rule in it reaches a varying value through a closure.")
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
