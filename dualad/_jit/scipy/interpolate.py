"""Constant splines of `dualad.scipy.interpolate`, at points that vary."""

from __future__ import annotations

import inspect

from dualad._jit.capture.array import NotLowered
from dualad._jit.capture.calls import lowers, varies_in
from dualad._jit.capture.opening import opened
from dualad.scipy.interpolate._curves import Curve


@lowers(Curve.__call__)
def _evaluated(*args: object, **kwargs: object) -> object:
    if not varies_in(args, kwargs):
        raise NotLowered
    return opened(Curve, inspect.unwrap(Curve.__call__), args, kwargs)
