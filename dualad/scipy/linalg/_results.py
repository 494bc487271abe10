"""Giving SciPy's results the derivatives of formulas that equal them but for rounding."""

from collections.abc import Sequence

import numpy as np

from dualad._dual import as_array, constant, value_of
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued


def in_lapack_type(a: object) -> Array:
    """a as an array in one of the four types that np.linalg takes."""
    a = as_array(a)
    return a if a.dtype.char in "fdFD" else a.astype(complex if a.dtype.kind == "c" else float)


def all_revalued(formulas: Sequence[Array | None], result: Sequence[object]) -> Sequence[object]:
    """SciPy's tuple or list. A part whose formula is None does not vary."""
    parts = zip(formulas, result, strict=True)
    return type(result)([constant(v) if x is None else revalued(x, v) for x, v in parts])  # type: ignore[call-arg]


def aligned(columns: Array, wanted: np.ndarray) -> Array:
    """Vectors that are fixed only up to a sign, with the signs that SciPy gave them."""
    overlap = (value_of(columns).conj() * wanted).sum(-2, keepdims=True)
    signs = np.where(overlap == 0, 1, np.sign(overlap))
    return columns if (signs == 1).all() else columns * signs
