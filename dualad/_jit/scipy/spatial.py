"""The Euclidean distances of `dualad.scipy.spatial.distance`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.ties import lower_if_finite
from dualad._jit.program import FLOAT
from dualad.scipy.spatial import distance

_MOST_COORDINATES = 16  # beyond which the interpreter's matrix product is quicker


def _points(given: ArrayLike, metric: object) -> Captured:
    x = lifted(given)
    if metric not in ("euclidean", "sqeuclidean") or x.dtype != FLOAT or x.ndim != 2:
        raise NotLowered
    if len(x) < 2 or not 0 < x.shape[1] <= _MOST_COORDINATES:
        raise NotLowered
    return x


def _lengths(gaps: np.ndarray, metric: object) -> np.ndarray:
    squares = lifted(np.sum(gaps**2, -1))
    lower_if_finite(squares)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


@lowers(distance.cdist)
def _cdist(XA: ArrayLike, XB: ArrayLike, metric: object = "euclidean") -> np.ndarray:
    return _lengths(_points(XA, metric)[:, None] - _points(XB, metric), metric).copy()


@lowers(distance.pdist)
def _pdist(X: ArrayLike, metric: object = "euclidean") -> np.ndarray:
    x = _points(X, metric)
    first, second = np.triu_indices(len(x), 1)
    return _lengths(x[first] - x[second], metric)
