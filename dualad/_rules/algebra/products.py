"""Products of two arrays. Each is linear in either factor, so d(a b) = da b + a db."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualad._dual import as_array
from dualad._rules.kinds import composed, multilinear, rearrange
from dualad._tangents import Tangent, contract


def _summed_over(function: Any, a: Any, b: Any, left: Any, right: Any) -> Any:
    """function(a, b), which sums over axes `left` of a and `right` of b and keeps the rest."""

    def partial(i: int, factors: list[Any]) -> Tangent:
        a, b = factors
        own, other = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
        for p, q in zip(left, right) if a.ndim and b.ndim else ():
            other[q] = own[p]
        out = [x for x in own if x not in other] + [x for x in other if x not in own]
        return contract(b, other, a, own, out) if i else contract(a, own, b, other, out)

    return multilinear(function, (a, b), partial)


@composed(np.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    b = as_array(b)
    return _summed_over(np.dot, a, b, [-1], [-2 if b.ndim > 1 else -1])


@composed(np.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    return as_array(a).ravel()[:, None] * as_array(b).ravel()


@composed(np.trace)
def _trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.sum(rearrange(lambda x: np.diagonal(x, offset, axis1, axis2), a), -1, dtype)
