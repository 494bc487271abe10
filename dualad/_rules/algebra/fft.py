"""Fourier transforms. They are linear, so the tangent of a transform is the tangent's transform."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from dualad._rules.kinds import primitive
from dualad._tangents import Tangent, apply_linear


def _along_one_axis(function: Any) -> None:
    @primitive(function, linear=True)
    def rule(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Any:
        value = function(a, n, axis, norm)

        def tangent_of(da: Tangent) -> Tangent:
            at = normalize_axis_index(axis, a.ndim)
            return apply_linear(lambda d: function(d, n, at + 1, norm), da, value.shape, at)

        return value, tangent_of


for _name in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    _along_one_axis(getattr(np.fft, _name))
