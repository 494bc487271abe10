"""A formula for each metric.

Each takes `(pairs, a, b, **options)`, with a point in each row of a and b. It gives a vector for
the pairs, or else a matrix from which they are still to be picked.
"""

import functools
from collections.abc import Callable

import numpy as np

from dualad._dual import value_of
from dualad._rules.special.define import cases, sc
from dualad._tangents.numeric import Array, Real
from dualad.scipy._shared.results import revalued

# Products of points give a slope whose relative error is eps * (size of the cloud) / distance.
# Pairs that are closer than this share of the cloud are subtracted instead.
_CLOSE = 1e-3


class Pairs:
    """The pairs of rows that `cdist` measures, or with `condensed` those that `pdist` does."""

    def __init__(self, distances: np.ndarray, rows: int, columns: int, condensed: bool) -> None:
        self.distances, self.columns = distances, columns
        above = np.arange(rows)[:, None] < np.arange(columns) if condensed else None
        self._positions = None if above is None else np.flatnonzero(above)

    def picked(self, square: Array) -> Array:
        """From a matrix with an entry for each row of a and each row of b, as a vector."""
        return square.ravel() if self._positions is None else square.ravel()[self._positions]

    def rows(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a and of b, for the pairs at these flat positions in the result."""
        at = chosen if self._positions is None else self._positions[chosen]
        return np.divmod(at, self.columns)

    def pooled(self, a: Array, b: Array) -> Array:
        """The sample from which SciPy estimates variances."""
        return np.concatenate([a, b]) if self._positions is None else a


def _quadratic(
    pairs: Pairs, a: Array, b: Array, form: Array | None, root: bool, squares: np.ndarray
) -> Array:
    """(a - b) M (a - b) or its root, where `form` is M, its diagonal, or None for the identity.

    It is a M a - 2 a M b + b M b, which is one matrix product however many coordinates there are.
    `squares` is SciPy's value of it.
    """

    def times_form(x: Array) -> Array:
        return x if form is None else x @ form if form.ndim == 2 else x * form

    def square(x: Array) -> Array:
        return np.sum(x * times_form(x), -1)

    def length(x: Array) -> Array:
        coincide = np.True_ if form is None else ~value_of(x).any(-1)
        return cases(
            (np.arange(len(x)),),
            coincide,
            lambda rows: np.linalg.norm(x[rows], axis=-1),
            lambda rows: np.sqrt(square(x[rows])),
        )

    centre = np.nan_to_num(np.mean(value_of(a), 0), posinf=0, neginf=0)
    u, v = (np.where(np.isfinite(value_of(x)), x - centre, 0) for x in (a, b))
    uu, vv = square(u)[:, None], square(v)[:, None]
    left = np.concatenate([u, uu, np.ones(uu.shape)], 1)
    right = np.concatenate([-2 * times_form(v), np.ones(vv.shape), vv], 1)
    cloud = max(value_of(uu).max(), value_of(vv).max())
    squares = squares.ravel()
    close = np.flatnonzero(~((squares > _CLOSE**2 * cloud) & (squares < np.inf)))
    squares[close] = 1
    result = revalued(pairs.picked(left @ right.T), squares)
    result = np.sqrt(result) if root else result
    if close.size:
        i, j = pairs.rows(close)
        result[close] = (length if root else square)(a[i] - b[j])
    return result


def _euclidean(pairs: Pairs, a: Array, b: Array, w: Array | None = None) -> Array:
    return _quadratic(pairs, a, b, w, True, pairs.distances**2)


def _sqeuclidean(pairs: Pairs, a: Array, b: Array, w: Array | None = None) -> Array:
    return _quadratic(pairs, a, b, w, False, pairs.distances.copy())


def _seuclidean(pairs: Pairs, a: Array, b: Array, V: Array | None = None) -> Array:
    return _euclidean(pairs, a, b, 1 / (np.var(pairs.pooled(a, b), 0, ddof=1) if V is None else V))


def _mahalanobis(pairs: Pairs, a: Array, b: Array, VI: Array | None = None) -> Array:
    form = np.linalg.inv(np.atleast_2d(np.cov(pairs.pooled(a, b).T))) if VI is None else VI
    return _euclidean(pairs, a, b, (form + form.T) / 2)


def _cosine(pairs: Pairs, a: Array, b: Array, w: Array | None = None) -> Array:
    """1 - cos is half the squared distance between unit vectors."""
    weights = 1 if w is None else w
    a, b = (x / np.sqrt(2 * np.sum(x * x * weights, 1, keepdims=True)) for x in (a, b))
    return _sqeuclidean(pairs, a, b, w)


def _correlation(
    pairs: Pairs, a: Array, b: Array, w: Array | None = None, centered: bool = True
) -> Array:
    if centered:
        a, b = (x - np.average(x, 1, w, keepdims=True) for x in (a, b))
    return _cosine(pairs, a, b, w)


def _ends(a: Array, b: Array) -> tuple[Array, Array]:
    """Every row of a against every row of b, with the coordinates first, which is quickest."""
    return a.T.copy()[:, :, None], b.T.copy()[:, None]


def _total(x: Array, w: Array | None) -> Array:
    return np.sum(x, 0) if w is None else np.tensordot(w, x, 1)


def _minkowski(pairs: Pairs, a: Array, b: Array, p: Real = 2.0, w: Array | None = None) -> Array:
    order = value_of(p)
    if p is order == 2:
        return _euclidean(pairs, a, b, w)
    gap = np.subtract(*_ends(a, b))
    if order == np.inf:
        return np.max(abs(gap if w is None else gap[value_of(w) > 0]), 0)
    if p is order == 1:
        return _total(abs(gap), w)
    if p is order and w is None:
        return np.linalg.norm(gap, p, 0)  # type: ignore[arg-type]  # p may be a 0-d array
    total = _total(abs(gap) ** p, w)
    coincide = value_of(total) == 0
    roots = np.where(coincide, 1, total) ** (1 / p)
    return np.where(coincide, np.linalg.norm(gap, axis=0), roots) if coincide.any() else roots


def _braycurtis(pairs: Pairs, a: Array, b: Array, w: Array | None = None) -> Array:
    u, v = _ends(a, b)
    return _total(abs(u - v), w) / _total(abs(u + v), w)


def _canberra(pairs: Pairs, a: Array, b: Array, w: Array | None = None) -> Array:
    u, v = _ends(a, b)
    size = abs(u) + abs(v)
    return _total(abs(u - v) / np.where(size == 0, 1, size), w)


def _jensenshannon(pairs: Pairs, a: Array, b: Array, base: Real = np.e) -> Array:
    u, v = _ends(*(x / np.sum(x, 1, keepdims=True) for x in (a, b)))
    mean = (u + v) / 2
    total = np.sum(sc.rel_entr(u, mean) + sc.rel_entr(v, mean), 0) / (2 * np.log(base))
    coincide = value_of(total) <= 0
    return np.where(coincide, np.linalg.norm(u - v, axis=0), np.sqrt(np.where(coincide, 1, total)))


_NAMED: dict[str, Callable[..., Array]] = {
    "euclidean euclid eu e": _euclidean,
    "sqeuclidean sqeuclid sqe": _sqeuclidean,
    "seuclidean se s": _seuclidean,
    "mahalanobis mahal mah": _mahalanobis,
    "cosine cos": _cosine,
    "correlation co": _correlation,
    "minkowski mi m pnorm": _minkowski,
    "cityblock cblock cb c": functools.partial(_minkowski, p=1),
    "chebyshev chebychev cheby cheb ch": functools.partial(_minkowski, p=np.inf),
    "braycurtis": _braycurtis,
    "canberra": _canberra,
    "jensenshannon js": _jensenshannon,
}
METRICS = {name: formula for names, formula in _NAMED.items() for name in names.split()}
