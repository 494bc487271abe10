"""Products and running products. No entry is a divisor, so zeros are right to any order."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dualad._dual import as_array, value_of
from dualad._rules.formulas import valued
from dualad._rules.kinds import Linearized, composed, primitive
from dualad._rules.reductions.lanes import (
    along,
    axes_of,
    checked,
    lanes,
    numbers,
    skips_nans,
)
from dualad._rules.reductions.scans import recur, shifted
from dualad._rules.structural import UNSET
from dualad._tangents import Tangent
from dualad._tangents.numeric import Array, widened
from dualad._types import Axis, Mask


@composed(np.prod)
def prod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = UNSET,
    initial: ArrayLike = UNSET,
    where: Mask = UNSET,
) -> Array:
    a, initial = as_array(a), checked(initial)
    options = numbers(keepdims=keepdims, initial=initial, where=where)
    value = np.prod(value_of(a), axis, dtype, **options)

    def formula() -> Array | None:
        factors = a if where is UNSET else np.where(where, a, 1)
        factors = lanes(_as_multiplied(factors, value), axes_of(a, axis))
        if initial is not UNSET and initial is not None:
            start = np.broadcast_to(initial, (*factors.shape[:-1], 1))
            factors = np.concatenate([start, factors], -1)
        return _product(factors) if factors.size else None

    return valued(value, formula)


@composed(np.cumprod)
def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Array:
    a = as_array(a)
    value = np.cumprod(value_of(a), axis, dtype)
    return valued(
        value,
        lambda: along(_running_product, _as_multiplied(a, value).reshape(value.shape), axis or 0),
    )


skips_nans(np.nanprod, np.prod, 1)
skips_nans(np.nancumprod, np.cumprod, 1)


def _as_multiplied(a: Array, value: Array) -> Array:
    return widened(a if value.dtype.kind == "c" else a.real)


@primitive()
def _product(a: Array) -> Linearized:
    """The slope in an entry is the product of those before it and those after it."""

    def tangent_of(da: Tangent) -> Tangent:
        x, exponent = _balanced(a)
        slope = _before(np.cumprod(x, -1)) * _before(np.cumprod(x[..., ::-1], -1))[..., ::-1]
        if exponent is not None:
            slope = shifted(slope, exponent.sum(-1, keepdims=True) - exponent)
        return da.scale(slope, True).sum(-1)

    return np.prod(a, -1), tangent_of


@primitive()
def _running_product(a: Array) -> Linearized:
    """y[i] = y[i - 1] a[i], so dy[i] = a[i] dy[i - 1] + y[i - 1] da[i]."""
    y = np.cumprod(a, -1)

    def tangent_of(da: Tangent) -> Tangent:
        x, exponent = _balanced(a.copy())
        before = _before(y if exponent is None else np.cumprod(x, -1))
        return recur(da.scale(before, True), x, exponent)

    return y, tangent_of


def _before(products: Array) -> Array:
    """From products up to each entry, the products that stop short of it."""
    return np.concatenate([np.ones((*products.shape[:-1], 1)), products[..., :-1]], -1)


def _balanced(a: Array) -> tuple[Array, np.ndarray | None]:
    """x and e with a = x 2**e, where no run of x has a product that is out of range.

    A run in the middle may overflow or underflow although the value and its slopes do not. If
    none can, e is None.
    """
    size = abs(value_of(a))
    reach = np.log2(np.where((size > 0) & (size < np.inf), size, 1)).cumsum(-1)
    if reach.max() < 500 and reach.min() > -500:
        return a, None
    exponent = np.diff(np.rint(reach), prepend=0)
    return shifted(a, -exponent), exponent
