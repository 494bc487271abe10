"""Differences and sums over samples."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from dualad._dual import as_array
from dualad._rules.kinds import composed
from dualad._rules.structural import UNSET


@composed(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = UNSET, append: Any = UNSET) -> Any:
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    a = as_array(a)
    if a.ndim == 0:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not UNSET or append is not UNSET:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [as_array(x) for x in (prepend, a, append) if x is not UNSET]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    before = (slice(None),) * axis
    for _ in range(n):
        a = a[*before, 1:] - a[*before, :-1]
    return a
