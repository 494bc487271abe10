"""The matrix product, which tangents also need under nesting."""

from typing import Any

import numpy as np

from dualad._dual import operand
from dualad._rules.kinds import composed, multilinear, primitive


@composed(np.matmul)
def _matmul(a: Any, b: Any, /, *, axes: Any = None, **options: Any) -> Any:
    if hasattr(a, "tocoo"):
        return _sparse_matmul(b, a)
    if hasattr(b, "tocoo"):
        return _sparse_matmul(a.T, b.T).T
    if axes is not None:
        a, b = (_last(operand(x), core) for x, core in zip((a, b), axes))
        result = _matmul(a, b, **options)
        core = np.atleast_1d(axes[2]).tolist() if len(axes) > 2 else []
        return np.moveaxis(result, range(-len(core), 0), core)
    return multilinear(lambda x, y: np.matmul(x, y, **options), (a, b), lambda i, f: f[0] @ f[1])


def _last(x: Any, core: Any) -> Any:
    core = np.atleast_1d(core).tolist()
    return np.moveaxis(x, core, range(-len(core), 0))


@primitive(linear=True)
def _sparse_matmul(x: Any, matrix: Any) -> Any:
    value = matrix @ x if isinstance(x, np.ndarray | np.generic) else _sparse_matmul(x, matrix)
    rows = matrix if matrix.ndim == 2 else matrix.reshape(1, -1)
    return value, lambda dx: dx.sparse_product(rows).reshape(value.shape)
