"""A few eigenpairs of A v = w M v, or singular triplets, differentiated at SciPy's result.

With U the left vectors, scaled so that Uᴴ M V = I, a step is

    w = diag(Uᴴ A V) / diag(Uᴴ M V),    V -= R (A V - M V w),

where R inverts A - w M on the other eigenvectors, and the residual's value is left out. A step
moves no value, and makes one more order of derivative exact. The first derivative of w needs no R.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias, TypedDict, Unpack

import numpy as np
import scipy.sparse.linalg
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from dualad._dual import value_of
from dualad._dual.context import activity, capturable, state
from dualad._dual.operands import order_of
from dualad._tangents.numeric import Array, generic
from dualad.numpy._proxies import original_of
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.results import not_converged, revalued
from dualad.scipy._shared.wrapping import Function
from dualad.scipy.sparse._calls import wraps_sparse
from dualad.scipy.sparse._classes import csc_array
from dualad.scipy.sparse._pattern import Constant
from dualad.scipy.sparse.linalg._krylov import METHODS, converged
from dualad.scipy.sparse.linalg._operators import as_map, may_vary

_splu = original_of(scipy.sparse.linalg.splu)
Product = Callable[[Array], Array]
Value: TypeAlias = Array | Constant | LinearOperator

_RTOL = 1e-12  # of the solves for the vectors' derivatives, if SciPy's `tol` is no looser
_REPEATED = 1000  # eigenvalues closer than this many roundings of the matrix's norm are the same
_UNCONVERGED = 1e-3  # a relative residual past which a result is no eigenpair


class _Start(TypedDict, total=False):
    v0: ArrayLike | None
    rng: int | np.random.Generator | None
    random_state: object


class _Repeated(Exception):
    """A solution has grown as only an eigenvalue equal to the given one can make it."""


class _Pencil:
    """The values of A and M, and the eigenpairs that were found. `kept` gives A, M and K.

    K, if not None, is the inverse that ARPACK iterated with. As the preconditioner, it makes
    conjugate gradients converge on the remaining eigenvectors about as quickly as ARPACK did.
    """

    def __init__(
        self,
        kept: Callable[[], tuple[LinearOperator, LinearOperator | None, LinearOperator | None]],
        w: np.ndarray,
        v: np.ndarray,
        mv: np.ndarray,
        tol: float,
    ) -> None:
        self._kept, self._w, self._rtol = kept, w.copy(), max(tol, _RTOL)
        inverse_gram = np.linalg.inv(v.conj().T @ mv)
        self._v, self._mv, self.left = v.copy(), mv, v @ inverse_gram
        self._given = v
        self._rounding = np.finfo(v.dtype).eps

    def resolvent(self) -> Operator:
        """R, for each column with its own eigenvalue. It is Hermitian."""
        shape = self._v.shape
        return Operator(self._apply, self._apply, shape, shape, self._v.dtype.kind == "c")

    def _apply(self, r: np.ndarray) -> np.ndarray:
        return np.stack([self._column(i, r[:, i]) for i in range(r.shape[1])], axis=1)

    def _outside(self, r: np.ndarray) -> np.ndarray:
        """The part of a residual that the known vectors do not account for."""
        return r - self._mv @ (self.left.conj().T @ r)

    def _inside(self, x: np.ndarray) -> np.ndarray:
        """The part of a vector that lies among the unknown eigenvectors."""
        return x - self.left @ (self._mv.conj().T @ x)

    @functools.cached_property
    def _scales(self) -> tuple[float, float]:
        """The typical sizes of A and M."""
        a, m, _ = self._kept()
        probe = np.random.default_rng(0).normal(size=len(self._v))
        probe /= np.linalg.norm(probe)
        return float(np.linalg.norm(a @ probe)), float(np.linalg.norm(m @ probe)) if m else 1.0

    def require_eigenpairs(self, av: np.ndarray) -> None:
        """ARPACK takes it on trust that A and M are Hermitian, and reads M in the type of A."""
        residuals = np.linalg.norm(av - self._mv * self._w, axis=0)
        sizes = (self._scales[0] + abs(self._w) * self._scales[1]) * np.linalg.norm(self._v, axis=0)
        if (residuals > max(self._rtol**0.5, _UNCONVERGED) * sizes).any():
            raise not_converged(
                "eigsh",
                "Its result does not solve A v = w M v. Make A and M Hermitian, A complex if M is, "
                "and any `OPinv` or `Minv` an accurate inverse.",
            )

    def _undefined(self, r: np.ndarray) -> np.ndarray:
        """For the vector of a repeated eigenvalue. A result that it reaches is settled."""
        if state.notes is not None:
            message = (
                "Two eigenvalues or singular values are equal here, so their vectors have no "
                "derivative. Choose a k that leaves them out, or break the symmetry."
            )
            state.notes.explain_nan(message, self._given)
        return r * np.nan

    def _column(self, i: int, r: np.ndarray) -> np.ndarray:
        r = r.astype(np.result_type(r, self._v))
        if not r.any():
            return r
        (a, m, k), w, (n, known) = self._kept(), self._w[i], self._v.shape
        noise = _REPEATED * self._rounding * (self._scales[0] + abs(w) * self._scales[1])
        gaps = np.where(np.arange(known) == i, np.inf, self._w - w)
        masses = np.linalg.norm(self._mv, axis=0) / np.linalg.norm(self._v, axis=0)
        if (abs(gaps) * masses <= noise).any():
            return self._undefined(r)
        x = self._v @ (self.left.conj().T @ r / gaps)
        if known == n:
            return x

        def shifted(y: np.ndarray) -> np.ndarray:
            return self._outside(a.matvec(y) - w * (m.matvec(y) if m else y))

        def inverse(y: np.ndarray) -> np.ndarray:
            return self._inside(k.matvec(self._outside(y)) if k else self._outside(y))

        def watch(y: np.ndarray) -> None:
            if np.linalg.norm(y) * noise > 1:
                raise _Repeated

        operator, preconditioner = (
            LinearOperator((n, n), f, dtype=r.dtype) for f in (shifted, inverse)
        )
        method = functools.partial(METHODS["cg"], callback=watch)
        try:  # projected twice, since the first may leave nothing but rounding
            rest = converged(
                method, operator, self._outside(self._outside(r)), preconditioner, self._rtol
            )
        except _Repeated:
            return self._undefined(r)
        if rest is None:
            raise not_converged(
                "The solve for the derivative of an eigenvector",
                "Its eigenvalue may be very close to one that was not asked for. Raise k.",
            )
        return x + rest


def _differentiated(
    a: Product, m: Product, norm: Product, pencil: _Pencil, v: np.ndarray, vectors: bool
) -> tuple[Array, Array]:
    """The eigenvalues and, if asked, the vectors, which keep their length under `norm`."""
    left, steps, order, x = pencil.left.conj(), 0, 1, v
    while steps < order:
        ax, mx = a(x), m(x)
        order = max(order, order_of(ax, mx))
        w = np.real((left * ax).sum(0) / (left * mx).sum(0))
        steps += 1
        if vectors or steps < order:
            residual = ax - mx * w
            x = x - applied(residual - value_of(residual), pencil.resolvent())
    if vectors:
        squares = np.real(x.conj() * norm(x)).sum(0)
        x = x * np.sqrt(value_of(squares) / squares)
    return w, x


def _inverse(
    dtype: np.dtype, a: Value, m: Value | None = None, sigma: float = 0.0
) -> LinearOperator | None:
    """That of A - sigma M, for vectors of this dtype. SciPy would keep its factors to itself."""
    if isinstance(a, LinearOperator) or isinstance(m, LinearOperator):
        return None
    with activity(False):
        if sigma:
            m = scipy.sparse.eye_array(a.shape[0], dtype=a.dtype) if m is None else m
            a = csc_array(a) - sigma * csc_array(m)
        a = csc_array(a, dtype=np.result_type(a.dtype, dtype, np.float32))
        lu = _splu(a)
    return LinearOperator(a.shape, lambda b: lu.solve(b.astype(a.dtype)), dtype=a.dtype)


def _repeatable(by_scipy: Function, options: _Start, a: ArrayLike | None = None) -> Function:
    """SciPy's random start picks signs, and the vectors of a repeated value. A function that runs
    again must get the same ones, also where `jit` takes the value from a plain call.

    Given the matrix of `eigsh`, this may draw the start itself: that has no `rng` before SciPy
    1.17, and ignores it for a complex matrix.
    """
    if options.get("random_state") is not None:
        return by_scipy
    seed = options.get("rng")
    rng = np.random.default_rng(0 if seed is None else seed)
    start: _Start = {"rng": rng} if "rng" in options else {}
    if a is not None and options["v0"] is None and (seed is None or np.iscomplexobj(a)):
        start["v0"] = rng.uniform(-1, 1, np.shape(a)[:1])
    return functools.partial(by_scipy, **start)


def _with_steady_phases(function: Function) -> Function:
    """A program of `jit` takes a value and its derivative from separate calls, and rounding decides
    the phase of a complex vector. So there each vector is turned to a phase of our own."""

    @capturable
    def turned(*args: object, **kwargs: object) -> object:
        result = function(*args, **kwargs)
        if not isinstance(result, tuple):
            return result
        u, s, vh = result if len(result) == 3 else (*result[::-1], None)
        columns = value_of(result[2]).conj().T if u is None else value_of(u)
        if columns.dtype.kind != "c":
            return result
        phases = np.sign(generic(columns.shape[:1]) @ columns).astype(columns.dtype)
        u, vh = None if u is None else u / phases, None if vh is None else vh * phases[:, None]
        return (u, s, vh) if len(result) == 3 else (s, u)

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        return (turned if state.capture else function)(*args, **kwargs)

    return call


def _order_without_vectors(
    w: np.ndarray, which: str, sigma: float | None, real: bool
) -> np.ndarray:
    """ARPACK then puts the most wanted last, unless it has shifted a real problem."""
    if sigma is not None and real:
        return np.argsort(w)
    seen = w if sigma is None else 1 / (w - sigma)
    seen = abs(seen) if which in ("LM", "SM") else seen
    return np.argsort(-seen if which in ("SM", "SA") else seen, kind="stable")


@_with_steady_phases
@wraps_sparse(scipy.sparse.linalg.eigsh, needed=lambda x: True)
def eigsh(
    by_scipy: Function,
    A: ArrayLike,
    k: int,
    M: object,
    sigma: float | None,
    which: str,
    tol: float,
    return_eigenvectors: bool,
    Minv: object,
    OPinv: object,
    mode: str,
    **options: Unpack[_Start],
) -> Array | tuple[Array, Array]:
    """`scipy.sparse.linalg.eigsh`, in `A` and `M`, which may be operators.

    >>> from dualad.scipy.sparse import diags_array
    >>> def lowest(x):
    ...     return eigsh(diags_array(x**2), k=1, sigma=0)[0][0]
    >>> dualad.grad(lowest)(np.array([3.0, 2.0, 4.0])).round(6)
    array([0., 4., 0.])
    """
    by_scipy = _repeatable(by_scipy, options, value_of(A))
    if not any(map(may_vary, (A, M, Minv, OPinv))):
        return by_scipy()
    a, m, sigma = as_map(A), None if M is None else as_map(M), value_of(sigma)
    given = {name: as_map(x) for name, x in (("Minv", Minv), ("OPinv", OPinv)) if x is not None}
    values = {"A": a.value, "M": m and m.value} | {name: x.value for name, x in given.items()}
    if not (a.varies or (m and m.varies)):
        return by_scipy(**values)
    inverse = None
    if not given and a.shape == (m or a).shape == a.shape[::-1] and 0 < k < a.shape[0]:
        if sigma is not None:
            inverse = values["OPinv"] = _inverse(a.dtype, a.value, m.value if m else None, sigma)
        elif m:
            inverse = values["Minv"] = _inverse(a.dtype, m.value)
    w, v = by_scipy(**values, return_eigenvectors=True)

    def kept() -> tuple[LinearOperator, LinearOperator | None, LinearOperator | None]:
        theirs = (x.kept(exactly=False) for x in given.values())
        return a.kept(), m and m.kept(), next(theirs, inverse)

    mass = m.__matmul__ if m else lambda x: x
    norm = a.__matmul__ if mode == "buckling" and sigma is not None else mass
    pencil = _Pencil(kept, w, v, m.value @ v if m else v.copy(), tol)
    pencil.require_eigenpairs(a.value @ v)
    varying_w, varying_v = _differentiated(a.__matmul__, mass, norm, pencil, v, return_eigenvectors)
    if return_eigenvectors:
        return revalued(varying_w, w), revalued(varying_v, v)
    real = v.dtype.kind != "c"
    if k < len(v) - (not real):
        order = _order_without_vectors(w, which, sigma, real)
    else:  # SciPy has turned to a dense solver
        order = np.argsort(w)[np.argsort(np.argsort(by_scipy(**values)))]
    return revalued(varying_w, w)[order]


@_with_steady_phases
@wraps_sparse(scipy.sparse.linalg.svds, needed=lambda x: True)
def svds(
    by_scipy: Function,
    A: ArrayLike,
    tol: float,
    return_singular_vectors: bool | str,
    solver: str,
    **options: Unpack[_Start],
) -> Array | tuple[Array | None, Array, Array | None]:
    """`scipy.sparse.linalg.svds`, in the matrix or operator.

    >>> from dualad.scipy.sparse import diags_array
    >>> def largest(x):
    ...     return svds(diags_array(x), k=1)[1][0]
    >>> dualad.grad(largest)(np.array([3.0, 1.0, 2.0])).round(6)
    array([1., 0., 0.])
    """
    by_scipy = _repeatable(by_scipy, options)
    if not may_vary(A):
        return by_scipy()
    a, wanted = as_map(A), return_singular_vectors
    if not a.varies or wanted not in (True, False, "u", "vh"):
        return by_scipy(A=a.value)
    u, s, vh = by_scipy(A=a.value, return_singular_vectors=True)
    wide = a.shape[0] < a.shape[1]
    tall, back = (a.adjoint(), a) if wide else (a, a.adjoint())
    v = u if wide else vh.conj().T
    if solver == "lobpcg":  # which only warns
        residual = np.linalg.norm(back.value @ (tall.value @ v) - v * s**2)
        if residual > max(tol, _UNCONVERGED) * s.max() ** 2:
            raise not_converged("svds", "Raise maxiter, or use another solver.")

    def same(x: Array) -> Array:
        return x

    pencil = _Pencil(lambda: (back.kept() @ tall.kept(), None, None), s**2, v, v.copy(), tol**2)
    squares, v = _differentiated(lambda x: back @ (tall @ x), same, same, pencil, v, bool(wanted))
    s = revalued(np.sqrt(revalued(squares, s**2)), s)
    if not wanted:
        return s
    left, right = (v, tall @ v / s) if wide else (tall @ v / s, v)
    return (
        None if wanted == "vh" else revalued(left, u),
        s,
        None if wanted == "u" else revalued(right.conj().T, vh),
    )
