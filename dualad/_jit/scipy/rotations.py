"""Rotations, by the formulas on quaternions that give their derivatives."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualad._jit.capture.array import Captured, NotLowered, lifted
from dualad._jit.capture.calls import is_captured, lowers
from dualad._jit.capture.ties import lower_if_finite, lower_unless
from dualad._jit.lowering.elementwise import stopped
from dualad._jit.program import FLOAT
from dualad._jit.scipy.objects import PartlyNative
from dualad._jit.trees import data_node, taken_apart
from dualad._tangents.numeric import Array
from dualad.scipy.spatial.transform import Rotation
from dualad.scipy.spatial.transform import _quaternions as quaternions
from dualad.scipy.spatial.transform._rotation import CONSTRUCTORS, rotated

_MADE = {"from_rotvec", "from_quat", "from_euler", "inv", "__mul__", "__getitem__"}


class _Rotation(PartlyNative):
    """Its quaternion `_q` may have the opposite sign to SciPy's."""

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS and not name.startswith("from_"):
            return functools.partial(getattr(Rotation, name), self)
        return super().__getattr__(name)

    def __mul__(self, other: object) -> object:
        return Rotation.__mul__(self, other)

    def __rmul__(self, other: object) -> object:
        return Rotation.__mul__(other, self)

    def __pow__(self, n: object) -> object:
        return self.whole() ** n

    def __getitem__(self, key: object) -> object:
        return Rotation.__getitem__(self, key)

    def __len__(self) -> int:
        return len(self._q if self._q.ndim > 1 else self.whole())


def _quaternion(r: object) -> Array:
    if type(r) not in (_Rotation, Rotation):
        raise NotLowered
    return r._q if type(r) is _Rotation else r.as_quat()  # type: ignore[attr-defined]


def _doubles(x: ArrayLike) -> Captured:
    if (x := lifted(x)).dtype.kind not in "iu" and x.dtype != FLOAT:
        raise NotLowered
    return x


def _as_rotvec(r: object) -> Array:
    q = _quaternion(r)
    lower_unless(abs(stopped(q[..., 3])) < 1e-9, "a rotation keeps being half a turn")
    return quaternions.as_rotvec(q * np.sign(stopped(q[..., 3:])))


def _from_euler(cls: type, seq: str, angles: ArrayLike, degrees: bool = False) -> Array:
    if (angles := _doubles(angles)).shape[-1:] != (len(seq),) or len(seq) == angles.ndim == 1:
        raise NotLowered  # SciPy's versions differ on the angles about one axis
    return CONSTRUCTORS["from_euler"](angles, seq, angles, degrees)


def _from_quat(cls: type, quat: ArrayLike, **options: bool) -> Array:
    size = np.max(abs(stopped(quat := _doubles(quat))), -1)
    lower_unless(size < 1e-100, "a quaternion keeps being tiny")
    return CONSTRUCTORS["from_quat"](None, quat, **options)


_METHODS: dict[str, Callable[..., Array]] = {
    "from_rotvec": lambda cls, w, **kw: CONSTRUCTORS["from_rotvec"](None, _doubles(w), **kw),
    "from_quat": _from_quat,
    "from_euler": _from_euler,
    "inv": lambda r: _quaternion(r) * quaternions.CONJUGATE,
    "__mul__": lambda r, s: quaternions.normalized(quaternions.product(*map(_quaternion, (r, s)))),
    "__getitem__": lambda r, key: _quaternion(r)[key].copy(),
    "apply": lambda r, v, inverse=False: rotated(_quaternion(r), _doubles(v), inverse),
    "as_matrix": lambda r: quaternions.as_matrix(_quaternion(r)),
    "as_rotvec": _as_rotvec,
}


def _lowered(name: str, first: object, /, *args: object, **kwargs: object) -> object:
    given = first, *args, *kwargs.values()
    can_change = taken_apart(given, lambda x: is_captured(x) or type(x) is _Rotation, data_node)[0]
    if not can_change or (name.startswith("from_") and first is not Rotation):
        raise NotLowered
    result = lifted(_METHODS[name](first, *args, **kwargs))
    lower_if_finite(result)
    if name not in _MADE:
        return result.copy()
    kept = [copy.deepcopy(x) if type(x) is Rotation else x for x in (first, *args)]
    return _Rotation(Rotation, _method(name), (*kept,), kwargs, _q=result)


def _method(name: str) -> Callable[..., object]:
    return getattr(method := getattr(Rotation, name), "__func__", method)


for _name in _METHODS:
    lowers(_method(_name))(functools.partial(_lowered, _name))
