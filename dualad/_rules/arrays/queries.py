"""Questions about an array, whose answers do not vary."""

from collections.abc import Callable

import numpy as np

from dualad._dual import plain
from dualad._rules.kinds import each_of, no_derivative

no_derivative(np.all, np.any, np.allclose, np.isclose, np.array_equal, np.array_equiv, np.isin)
no_derivative(np.isposinf, np.isneginf, np.isreal, np.iscomplex, np.min_scalar_type)
no_derivative(np.argmax, np.argmin, np.nanargmax, np.nanargmin)
no_derivative(np.argsort, np.argpartition, np.lexsort, np.searchsorted, np.digitize)
no_derivative(np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero)
no_derivative(np.array2string, np.array_str, np.array_repr, np.linalg.matrix_rank)
if hasattr(np, "in1d"):  # until NumPy 2.4
    no_derivative(np.in1d)


@each_of(np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj)
@each_of(np.shares_memory, np.may_share_memory, np.einsum_path)
@each_of(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
def _about_form(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """The answer depends on shapes, dtypes and memory, so a custom rule may ask it of a tangent."""
    return function(*map(plain, args), **{name: plain(x) for name, x in kwargs.items()})
