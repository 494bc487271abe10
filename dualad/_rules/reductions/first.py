"""The everyday reductions."""

from typing import Any

import numpy as np

from dualad._dual import as_array, plain, value_of
from dualad._rules.kinds import composed, primitive
from dualad._tangents import apply_linear


@composed(np.mean)
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    total = np.sum(a, axis, dtype, keepdims=keepdims)
    return total / (a.size // max(total.size, 1))


for _f in np.max, np.min, np.amax, np.amin:

    @primitive(_f)
    def _extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        _f: Any = _f,
        **options: Any,
    ) -> Any:
        won = np.asarray(value_of(a) == _f(value_of(a), axis, keepdims=True, **options))
        share = won / np.maximum(won.sum(axis, keepdims=True), 1)
        return _f(a, axis, keepdims=keepdims, **options), lambda da: (da.mask(won) * share).sum(
            axis, keepdims
        )


@primitive(np.cumsum, linear=True)
def _cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    value = np.cumsum(a, axis, dtype)
    along = (axis or 0) % value.ndim + 1
    return value, lambda da: apply_linear(
        lambda t: np.cumsum(t, along), da.reshape(value.shape), value.shape
    )


@composed(np.prod)
def _prod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    a = as_array(a)
    shape = np.shape(np.prod(plain(a), axis, keepdims=keepdims))
    rows = a.ravel() if axis is None else np.moveaxis(a, axis, 0)
    total = np.ones(rows.shape[1:], a.dtype)
    for row in rows:
        total = total * row
    return total.reshape(shape)[()]
