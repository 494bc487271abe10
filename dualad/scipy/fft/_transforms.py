"""Fourier transforms take the derivatives of NumPy's. The real ones are each other's adjoints."""

import functools
from collections.abc import Callable, Sequence
from typing import TypedDict, Unpack

import numpy as np
import scipy.fft

from dualad._dual import as_array, plain
from dualad._tangents.numeric import Array
from dualad._types import Axis
from dualad.scipy._shared.boundaries import extended
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import Function, published, wraps

Rule = Callable[..., Array]

_DOC = """`scipy.fft.{name}`, in `x`.

    >>> x = np.eye(4)
    >>> np.allclose(dualad.jvp({name}, (x + 1,), (x,))[1], {name}(x))
    True
    """
_TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
# `orthogonalize` multiplies some ends of the input by sqrt(2), and divides some of the output by
# it. These are the ends of the input; those of the output are the transposed type's.
_SCALED_ENDS = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}
# SciPy 1.15 to 1.17, at least, read `orthogonalize` for real input only.
_ONLY_REAL_IS_ORTHOGONALIZED = scipy.fft.dct([1 + 0j], orthogonalize=True) == scipy.fft.dct([1.0])


class _Options(TypedDict, total=False):
    n: int | None
    s: Sequence[int] | None
    axis: int
    axes: Sequence[int] | None
    type: int
    norm: str | None
    workers: int | None
    orthogonalize: bool | None


def public(name: str, rule: Rule) -> Function:
    def function(by_scipy: Function, x: Array, **options: object) -> Array:
        return rule(name, by_scipy, as_array(x), **options)

    return wraps(getattr(scipy.fft, name))(published(function, "fft", name, _DOC.format(name=name)))


def _extent(x: Array, options: _Options) -> tuple[list[int], list[int | None]]:
    """The axes of a transform, and the length that was asked for along each."""
    lengths, given = options.get("n", options.get("s")), options.get("axis", options.get("axes"))
    if given is None:
        given = range(-(x.ndim if lengths is None else np.size(lengths)), 0)
    axes = [int(axis) % x.ndim for axis in np.ravel(given)]
    if lengths is None:
        return axes, [None] * len(axes)
    return axes, [x.shape[a] if n == -1 else int(n) for a, n in zip(axes, np.ravel(lengths))]


def fourier(name: str, by_scipy: Function, x: Array, **options: Unpack[_Options]) -> Array:
    value = by_scipy()
    axes, lengths = _extent(x, options)
    if not axes:
        return x
    s = [value.shape[axis] for axis in axes]
    if name.startswith(("rfft", "ihfft")):  # the result is half a spectrum
        s[-1] = lengths[-1] or x.shape[axes[-1]]
    where = (s[0], axes[0]) if "axis" in options else (s, axes)
    return revalued(getattr(np.fft, name)(x, *where, options["norm"]), value)


def shift(name: str, by_scipy: Function, x: Array, axes: Axis) -> Array:
    return getattr(np.fft, name)(x, axes)


def trigonometric(name: str, by_scipy: Function, x: Array, **options: Unpack[_Options]) -> Array:
    value = by_scipy()
    axes, _ = _extent(x, options)
    if not axes:
        return x
    for axis in axes:
        if value.shape[axis] != x.shape[axis]:
            x = extended(x, axis, 0, value.shape[axis])
    last = range(-len(axes), 0)
    x = np.moveaxis(x, axes, last)
    keywords = options["type"], options["norm"], options["workers"]
    orthogonalize = options["orthogonalize"]
    if x.dtype.kind == "c" and _ONLY_REAL_IS_ORTHOGONALIZED:
        orthogonalize = None
    operator = real_transform(
        name.removesuffix("n"), x.shape[-len(axes) :], *keywords, orthogonalize
    )
    # Only the tangent is wanted of the moved array, so that the result is laid out as SciPy's.
    moved = applied(x, operator, np.zeros_like(plain(x), value.dtype))
    return revalued(np.moveaxis(moved, last, axes), value)


_SEVERAL = {name: getattr(scipy.fft, f"{name}n") for name in ("dct", "idct", "dst", "idst")}


def real_transform(
    name: str,
    shape: tuple[int, ...],
    type: int,
    norm: str | None,
    workers: int | None,
    orthogonalize: bool | None,
) -> Operator:
    """Once orthogonalized, a transform's transpose is that of the transposed type."""
    axes, other = range(-len(shape), 0), _TRANSPOSED_TYPE[type]
    orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    run = functools.partial(_SEVERAL[name], axes=axes, norm=norm, workers=workers)
    own = other if name.startswith("i") else type  # an inverse is of the transposed type

    def scaled(y: np.ndarray, type: int, factor: float) -> np.ndarray:
        for axis in axes:
            y.swapaxes(axis, -1)[..., _SCALED_ENDS.get((name[-3:], type), [])] *= factor
        return y

    def adjoint(g: np.ndarray) -> np.ndarray:
        if orthogonal:
            return run(g, other, orthogonalize=True)
        g = scaled(g.astype(np.result_type(g, float)), _TRANSPOSED_TYPE[own], 2**0.5)
        return scaled(run(g, other, overwrite_x=True, orthogonalize=True), own, 0.5**0.5)

    return Operator(
        lambda x: run(x, type, orthogonalize=orthogonal), adjoint, shape, shape, stacked=True
    )
