"""The densities of the multivariate distributions, with the arguments in SciPy's many forms.

Each gives `(log, factor)`, for a density of `exp(log) * factor`. The factor is 1 wherever the
density has a logarithm.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import Covariance

from dualad._dual import value_of
from dualad._rules.special.define import cases, sc
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.wrapping import in_double
from dualad.scipy.stats._large_shapes import (
    LARGE,
    is_nearly_normal,
    log_dirichlet_density,
    log_gamma_density,
    log_student_density,
)

Density = tuple[Array, Real]
_NEGLIGIBLE = 1e6 * np.finfo(float).eps  # SciPy's test for a zero eigenvalue, beside the largest
_RESOLVED = 1e-6  # a smaller probability cannot get its slope from 1 - sum(the others)


def _as_matrix(x: Array, dim: int) -> Array:
    """SciPy takes a number or a vector for a diagonal matrix."""
    return x if x.ndim == 2 else np.diag(np.broadcast_to(x.ravel(), dim))


def _whitening(matrix: Array) -> tuple[Array, Array]:
    """W with W W' = inv(matrix), and the log of the determinant. Only the lower triangle is read.

    SciPy uses eigenvectors, which have no derivative where eigenvalues repeat.
    """
    factor = np.linalg.cholesky(matrix)
    return np.linalg.inv(factor).mT, 2 * np.sum(np.log(np.diagonal(factor, 0, -2, -1)), -1)


def _whitening_in_range(matrix: Array) -> tuple[Array, Array]:
    """The same for the pseudo-inverse, along changes that keep the rank.

    If U spans the range at this point, the matrix is C inv(G) C' nearby, for C = M U, G = U' M U.
    """
    spectrum, vectors = np.linalg.eigh(value_of(matrix))
    basis = vectors[:, spectrum > _NEGLIGIBLE * abs(spectrum).max()]
    if basis.shape == matrix.shape:
        return _whitening(matrix)
    image = (np.tril(matrix) + np.tril(matrix, -1).T) @ basis
    root = image @ _whitening(basis.T @ image)[0]
    inner, log_det = _whitening(root.T @ root)
    return root @ inner @ inner.T, log_det


def _deviations(
    x: ArrayLike, centre: ArrayLike | None, matrix: Real | Covariance | None, allow_singular: bool
) -> tuple[Array, Array, int, int]:
    """Squared Mahalanobis distances, and the log determinant, rank and size of the matrix."""
    if isinstance(matrix, Covariance):
        dim, rank = matrix.shape[-1], int(matrix.rank)
        whitening, log_det = matrix.whiten(np.eye(dim)), matrix.log_pdet
    else:
        matrix = in_double(1 if matrix is None else matrix)
        alone = len(matrix) if matrix.ndim == 2 else 1
        dim = alone if centre is None else in_double(centre).size
        by = _whitening_in_range if allow_singular else _whitening
        whitening, log_det = by(_as_matrix(matrix, dim))
        rank = whitening.shape[1]
    x = in_double(x)
    x = x[..., None] if x.ndim == 0 or (x.ndim == 1 and dim == 1) else x
    if centre is not None:
        x = x - in_double(centre).ravel()
    white = x @ whitening
    return np.sum(white * white, -1), log_det, rank, dim


def multivariate_normal(
    x: Array,
    mean: ArrayLike | None = None,
    cov: Real | Covariance | None = 1,
    allow_singular: bool = False,
) -> Density:
    squares, log_det, rank, _ = _deviations(x, mean, cov, allow_singular)
    return -0.5 * (squares + (log_det + rank * math.log(2 * math.pi))), 1.0


def multivariate_t(
    x: Array,
    loc: ArrayLike | None = None,
    shape: Real | None = 1,
    df: Real | None = 1,
    allow_singular: bool = False,
) -> Density:
    df = in_double(1 if df is None else df)
    if value_of(df) == np.inf:
        return multivariate_normal(x, loc, shape, allow_singular)
    squares, log_det, _, dim = _deviations(x, loc, shape, allow_singular)

    def usual(squares: Array, df: Array, dim: int) -> Array:
        constant = sc.gammaln(dim / 2) - sc.betaln(df / 2, dim / 2) - dim / 2 * np.log(df * np.pi)
        return constant - (df + dim) / 2 * np.log1p(squares / df)

    log = cases((squares, df, dim), is_nearly_normal(squares, df), log_student_density, usual)
    return log - log_det / 2, 1.0


def _powers(base: Array, power: Array) -> Density:
    """The product of base**power along the last axis."""
    vanishes = (value_of(base) == 0) & (value_of(power) > 0)
    if not vanishes.any():
        return np.sum(sc.xlogy(power, base), -1), 1.0
    log = np.sum(sc.xlogy(power, np.where(vanishes, 1, base)), -1)
    return log, np.prod(np.where(vanishes, base, 1) ** power, -1)


def dirichlet(x: Array, alpha: Array) -> Density:
    x, alpha = in_double(x), in_double(alpha)
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, 0, keepdims=True)])
    if value_of(alpha).max() > LARGE and value_of(x).all():
        return log_dirichlet_density(x.T, alpha), 1.0
    log, factor = _powers(x.T, alpha - 1)
    return log + (sc.gammaln(np.sum(alpha)) - np.sum(sc.gammaln(alpha))), factor


def multinomial(x: Array, n: Array, p: Array) -> Density:
    """SciPy ignores the last probability, and takes what the others leave."""
    x, n, p = in_double(x), np.trunc(in_double(n)), in_double(p)
    last, rest = p[..., -1:], 1 - np.sum(p[..., :-1], -1, keepdims=True)
    tiny = (value_of(last) < _RESOLVED) & (abs(value_of(rest) - value_of(last)) < 1e-14)
    p = np.concatenate([p[..., :-1], np.where(tiny & (value_of(last) > 0), last, rest)], -1)
    log, factor = _powers(p, x)
    possible = (np.sum(x, -1) == n) & np.all((x >= 0) & (x == np.floor(x)), -1)
    log = log + (sc.gammaln(n + 1) - np.sum(sc.gammaln(x + 1), -1))
    return (log, factor) if possible.all() else (np.where(possible, log, 0), factor * possible)


def wishart(x: Array, df: Real | None, scale: Real | None) -> Density:
    """By Bartlett's decomposition: the whitened root of x has gamma and normal entries."""
    scale, x = in_double(1 if scale is None else scale), in_double(x)
    dim = len(scale) if scale.ndim else 1
    df = in_double(dim if df is None else df)
    if x.ndim == 3:
        x = np.moveaxis(x, -1, 0)
    else:
        x = x.reshape(-1, 1, 1) if dim == 1 else _as_matrix(x, dim)
    whitening, log_det = _whitening(_as_matrix(scale, dim))
    root, rows = whitening.T @ np.linalg.cholesky(x), np.arange(dim)
    squares = np.diagonal(root, 0, -2, -1) ** 2
    log = log_gamma_density(squares / 2, (df - rows) / 2) + (rows + 1 - dim) / 2 * np.log(squares)
    skew = np.triu(x - x.mT)  # SciPy's trace reads both triangles, and its determinant only one
    trace = np.sum(np.tril(root, -1) ** 2 + (whitening @ whitening.T) * skew, (-2, -1))
    constant = dim * (dim - 1) / 4 * math.log(2 * math.pi) + dim * math.log(2)
    return np.sum(log, -1) - trace / 2 - (dim + 1) / 2 * log_det - constant, 1.0
