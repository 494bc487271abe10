"""Constant interpolants of `dualad.scipy.interpolate`, at points that vary."""

from __future__ import annotations

import functools
import inspect

from dualad._jit.capture.array import Lowering, NotLowered
from dualad._jit.capture.calls import lowers
from dualad._jit.capture.opening import levels_in, opened
from dualad.scipy.interpolate import RectBivariateSpline, RegularGridInterpolator, interp1d
from dualad.scipy.interpolate._curves import Curve


def _evaluated(method: Lowering, /, *args: object, **kwargs: object) -> object:
    if not levels_in(args, kwargs):
        raise NotLowered
    return opened(method, inspect.unwrap(method), args, kwargs)


for _class in Curve, interp1d, RegularGridInterpolator, RectBivariateSpline:
    lowers(_class.__call__)(functools.partial(_evaluated, _class.__call__))
