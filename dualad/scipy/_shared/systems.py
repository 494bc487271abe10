"""Linear systems L(a) x = b that are factored once, for the value and derivatives of any order."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import get_lapack_funcs, schur
from scipy.sparse import csc_array
from scipy.sparse.linalg import SuperLU, splu

from dualad._dual import value_of, varies
from dualad._dual.context import activity, state
from dualad._rules.kinds import primitive
from dualad._tangents import LinearMap, Tangent
from dualad._tangents.numeric import Array, Real

Solve = Callable[[np.ndarray, bool], np.ndarray]  # (a stack of right-hand sides, transposed)
_Matrix = TypeVar("_Matrix", Array, Tangent)

_SHORT = 8  # up to this many unknowns, each column of x keeps a sparse tangent of its own


class System:
    """The factors of each matrix in a stack. A singular one raises LinAlgError."""

    by_columns = True  # whether each column of x depends on that column of b alone
    doubtful = False  # whether SciPy may have a warning to give
    nbytes = 0  # of the factors
    unfactored: Array | None = None  # the matrices, which a capture leaves for its program

    def __init__(self, a: Array) -> None:
        self.unfactored = a = value_of(a)
        self.real = a.dtype.kind != "c"
        self.nbytes = getattr(a, "nbytes", 0)
        if not state.capture:
            self._factor_all()

    def _factor_all(self) -> None:
        if (a := self.unfactored) is not None:
            with activity(False):
                stack = [a] if a.ndim == 2 else a.reshape(-1, *a.shape[-2:])
                self._solvers = [self.factor(matrix) for matrix in stack]
            self.unfactored = None

    def factor(self, a: Array) -> Solve:
        raise NotImplementedError

    def times(self, da: Tangent, x: Array, transposed: bool) -> Tangent:
        """L(da) x."""
        return (da.mT if transposed else da) @ x

    def solve(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        """For a plain b, whose last axes are those of the stack and of one right-hand side."""
        if not b.size:
            return b.copy()
        if self.real and b.dtype.kind == "c":
            return self.solve(b.real, transposed) + 1j * self.solve(b.imag, transposed)
        self._factor_all()
        stack = b.reshape(-1, len(self._solvers), *b.shape[-2:])
        with activity(False):
            parts = [solve(stack[:, i], transposed) for i, solve in enumerate(self._solvers)]
        return np.stack(parts, 1).reshape(b.shape)

    def _judge(self, info: int | np.ndarray, rcond: Real, dtype: DTypeLike) -> None:
        if info:
            raise np.linalg.LinAlgError("The matrix is singular, so there is no derivative.")
        self.doubtful |= not rcond > 100 * np.finfo(dtype).eps


@primitive(inputs=2, linear={1}, role="solve")
def solved(
    a: Array | None, b: Array, system: System, transposed: bool = False
) -> tuple[Array, Callable[..., Tangent]]:
    """L(a) x = b gives L(a) dx = db - L(da) x. `a` may be None if it is constant."""
    x = solved(a, b, system, transposed) if varies(a) or varies(b) else system.solve(b, transposed)

    def tangent_of(da: Tangent | None, db: Tangent | None) -> Tangent:
        side = db if da is None else db - system.times(da, x, transposed)
        assert side is not None
        return solved_tangent(a, side, system, transposed)

    return x, tangent_of


def solved_tangent(
    a: Array | None, t: Tangent, system: System, transposed: bool = False
) -> Tangent:
    """The inverse of L(a), applied to a tangent."""
    a = a.copy() if varies(a) else None  # the map may be applied after a has been written to

    def solve(rows: Array) -> Array:
        return solved(a, rows.mT, system, transposed).mT

    def back(rows: Array) -> Array:
        if system.real:
            return solved(a, rows.mT, system, not transposed).mT
        return solved(a, rows.mT.conj(), system, not transposed).mT.conj()

    batch = t.ndim - (1 if system.by_columns and t.shape[-2] <= _SHORT else 2)
    nbytes = system.nbytes + (0 if a is None else a.nbytes)
    system.nbytes = 0  # later solves keep the same factors, which are counted once
    rows = t.mT
    return rows.apply(LinearMap(solve, back, rows.shape, batch, not system.real or None, nbytes)).mT


def _lapack(name: str, *arrays: np.ndarray) -> Callable[..., tuple[Array, ...]]:
    return get_lapack_funcs(name, arrays)


def _side_by_side(solve: Solve) -> Solve:
    """Solve for a whole stack in one call."""

    def solve_stack(b: np.ndarray, transposed: bool) -> np.ndarray:
        count, n, columns = b.shape
        x = solve(b.mT.reshape(-1, n).T, transposed)
        return x.T.reshape(count, columns, n).mT

    return solve_stack


def _by_adjoint(solve: Solve) -> Solve:
    """From a solver whose flag asks for the conjugate transpose."""
    return lambda b, transposed: solve(b.conj(), True).conj() if transposed else solve(b, False)


class General(System):
    def factor(self, a: np.ndarray) -> Solve:
        lu, pivots, info = _lapack("getrf", a)(a)
        self._judge(info, _lapack("gecon", a)(lu, np.linalg.norm(a, 1))[0], a.dtype)
        return _side_by_side(lambda b, t: _lapack("getrs", lu, b)(lu, pivots, b, int(t))[0])


class Stacked(System):
    """Many small matrices, for which factoring again in compiled code beats a loop over factors."""

    def __init__(self, a: Array) -> None:
        self._matrices = value_of(a).copy()
        self.real, self.nbytes = a.dtype.kind != "c", a.nbytes

    def solve(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        return np.linalg.solve(self._matrices.mT if transposed else self._matrices, b)


class Positive(System):
    def factor(self, a: np.ndarray) -> Solve:
        c, info = _lapack("potrf", a)(a)
        self._judge(info, _lapack("pocon", a)(c, np.linalg.norm(a, 1))[0], a.dtype)
        return _side_by_side(_by_adjoint(lambda b, _: _lapack("potrs", c, b)(c, b)[0]))


class Triangular(System):
    def __init__(self, a: Array, lower: bool) -> None:
        self.lower = bool(lower)
        super().__init__(a)

    def factor(self, a: np.ndarray) -> Solve:
        a, lower = a.copy("F"), self.lower
        self._judge(not a.diagonal().all(), 1.0, float)
        return _side_by_side(lambda b, t: _lapack("trtrs", a, b)(a, b, lower, int(t))[0])


class Banded(System):
    """Entry (i, j) of the matrix is a[upper + i - j, j]."""

    def __init__(self, a: Array, lower: int, upper: int) -> None:
        self.lower, self.upper = lower, upper
        super().__init__(a)

    def factor(self, a: np.ndarray) -> Solve:
        widths = self.lower, self.upper
        if widths == (1, 1) and a.shape[1] > 2:  # several times quicker, but SciPy's needs 3 rows
            *factors, info = _lapack("gttrf", a)(a[2, :-1], a[1], a[0, 1:])
            self._judge(info, 1.0, float)
            return _side_by_side(
                lambda b, t: _lapack("gttrs", factors[0], b)(*factors, b, "NT"[t])[0]
            )
        room = np.zeros((self.lower, a.shape[1]), a.dtype)
        lu, pivots, info = _lapack("gbtrf", a)(np.concatenate([room, a]), *widths)
        self._judge(info, 1.0, float)
        return _side_by_side(
            lambda b, t: _lapack("gbtrs", lu, b)(lu, *widths, b, pivots, trans=int(t))[0]
        )

    def times(self, da: Tangent, x: Array, transposed: bool) -> Tangent:
        bands, n = da.shape[-2:]
        band, own = np.arange(bands)[:, None], np.arange(n)
        other = own + (band - self.upper) * (1 if transposed else -1)
        inside, other = (other >= 0) & (other < n), other.clip(0, n - 1)
        entries = (da if transposed else da[..., band, other]).mask(inside)
        return (entries[..., None] * x[..., other, :]).sum(-3)


class Sparse(System):
    """A constant sparse matrix."""

    def factor(self, a: Array) -> Solve:
        wide = np.promote_types(a.dtype, float)  # SuperLU will not take wider tangents
        return self._solving(sparse_lu(csc_array(a, dtype=wide, copy=True)), wide)

    def _solving(self, lu: SuperLU, dtype: np.dtype) -> Solve:
        self.nbytes += lu.nnz * (dtype.itemsize + lu.perm_r.itemsize)
        return _side_by_side(lambda b, t: lu.solve(b.astype(dtype), "NT"[t]))


def sparse_lu(a: csc_array, ordering: str | None = None) -> SuperLU:
    try:
        with activity(False):
            return splu(a, ordering)
    except RuntimeError as error:
        raise np.linalg.LinAlgError(f"{error}, so there is no derivative.") from None


def _balanced_schur(a: np.ndarray) -> tuple[np.ndarray, ...]:
    """R, U and the diagonal of D in a = D U R U^H inv(D), where D evens out the units of a."""
    balanced, _, _, scales, _ = _lapack("gebal", a)(np.asarray_chkfinite(a), scale=1)
    return *schur(balanced), scales


class Sylvester(System):
    """L(a) x = a x + x a, or a x + x a^H if `adjoint`. With a = U R U^H, it is triangular in R.

    With `split`, a is block diagonal, and its two blocks multiply from the left and the right.
    """

    by_columns = False
    rescaled = False  # whether SciPy, which does not balance the matrix, may have other digits

    def __init__(self, a: Array, adjoint: bool = False, split: int | None = None) -> None:
        self.adjoint, self.split = adjoint, split
        super().__init__(a)

    def _sides(self, a: _Matrix) -> tuple[_Matrix, _Matrix]:
        m = self.split
        return (a, a) if m is None else (a[..., :m, :m], a[..., m:, m:])

    def factor(self, a: np.ndarray) -> Solve:
        first, second = self._sides(a)
        r, u, d = _balanced_schur(first)
        s, v, e = (r, u, d) if second is first else _balanced_schur(second)
        self.rescaled |= bool(d.max() > 100 * d.min())
        flip = "T" if self.real else "C"

        def solve(b: np.ndarray, transposed: bool) -> np.ndarray:
            left, right = (flip if t else "N" for t in (transposed, transposed != self.adjoint))
            units = np.outer(d if left == "N" else 1 / d, 1 / e if right == "N" else e)
            trsyl, rotated = _lapack("trsyl", r, b), u.conj().T @ (b / units) @ v
            for i, c in enumerate(rotated):
                y, scale, info = trsyl(r, s, c, left, right)
                if info:
                    raise np.linalg.LinAlgError(
                        "Two eigenvalues sum to zero, or one is zero, which makes the equation "
                        "for the derivative singular. Add a small multiple of the identity, or "
                        "leave out the rows and columns that are always zero."
                    )
                rotated[i] = y / scale
            return u @ rotated @ v.conj().T * units

        self.nbytes += a.nbytes
        return _by_adjoint(solve)

    def times(self, da: Tangent, x: Array, transposed: bool) -> Tangent:
        left, right = self._sides(da.mT if transposed else da)
        return left @ x + x @ (right.mT.conj() if self.adjoint else right)
