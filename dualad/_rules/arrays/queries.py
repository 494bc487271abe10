"""Questions about an array, whose answers do not vary."""

import functools
from collections.abc import Callable

import numpy as np

from dualad._dual import plain
from dualad._dual.registry import RULES
from dualad._rules.kinds import no_derivative

no_derivative(np.all, np.any, np.allclose, np.isclose, np.array_equal, np.array_equiv, np.isin)
no_derivative(np.isposinf, np.isneginf, np.isreal, np.iscomplex, np.min_scalar_type)
no_derivative(np.argmax, np.argmin, np.nanargmax, np.nanargmin)
no_derivative(np.argsort, np.argpartition, np.lexsort, np.searchsorted, np.digitize)
no_derivative(np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero)
no_derivative(np.array2string, np.array_str, np.array_repr, np.linalg.matrix_rank)
if hasattr(np, "in1d"):  # until NumPy 2.4
    no_derivative(np.in1d)


def _about_form(*functions: Callable[..., object]) -> None:
    """The answer depends on shapes, dtypes and memory, so a custom rule may ask it of a tangent."""

    def rule(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        return function(*map(plain, args), **{name: plain(x) for name, x in kwargs.items()})

    for function in functions:
        RULES[function] = functools.partial(rule, function)


_about_form(np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj)
_about_form(np.shares_memory, np.may_share_memory, np.einsum_path)
_about_form(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
