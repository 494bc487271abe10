"""Rotations. SciPy computes each value, and a quaternion that varies goes along with it."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation as _Original

from dualad._dual import constant, holds_duals, varies
from dualad._dual.context import capturable
from dualad._errors import RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import AlsoSciPys, any_varies, called_on_values, in_double
from dualad.scipy.spatial.transform import _quaternions as quaternions

Method = Callable[..., Array]

# Bound now, because `adopt` may later put our own in their place.
_INHERITED = {name: getattr(_Original, name) for name in dir(_Original)}


def _varies(x: object) -> bool:
    if type(x) in (list, tuple) and x and isinstance(x[0], _Original):  # type: ignore[index]
        return any(map(_varies, x))  # type: ignore[call-overload]
    return getattr(x, "_dual", None) is not None if isinstance(x, _Original) else any_varies(x)


def _plain(x: Any) -> object:
    """What SciPy gets for an argument."""
    if type(x) in (list, tuple) and x and isinstance(x[0], _Original):
        return [_plain(item) for item in x]
    return x._values if isinstance(x, _Original) and _varies(x) else x


def _by_scipy(name: str, /, *args: object, **kwargs: object) -> Any:
    options = {key: _plain(x) for key, x in kwargs.items()}
    return called_on_values(_INHERITED[name], *map(_plain, args), **options)


def _quat(r: _Original) -> Array:
    return r._dual if _varies(r) else _by_scipy("as_quat", r)


def _canonical(r: _Original) -> Array:
    return quaternions.aligned(_quat(r), _by_scipy("as_quat", r, True))


def _unit(degrees: bool) -> float:
    return np.pi / 180 if degrees else 1.0


def _fill(r: _Original, values: _Original, q: Array | None) -> "Rotation":
    """Make r the rotation `values`, with the derivatives of the quaternion q."""
    known = _by_scipy("as_quat", values)
    _by_scipy("__init__", r, known, normalize=False)
    if varies(q):
        r._values, r._dual = values, revalued(quaternions.aligned(q, known), known.copy())
        r.__dict__.pop("_quat", None)  # so that SciPy's own code cannot read the values alone
    return r


def _made(cls: type, values: _Original, q: Array | None = None) -> "Rotation":
    return _fill(_Original.__new__(cls), values, q)


def _from_quat(known: np.ndarray, quat: Array, *, scalar_first: bool = False) -> Array:
    return quaternions.normalized(_scalar_last(quat, scalar_first))


def _scalar_last(quat: Array, scalar_first: bool) -> Array:
    return np.roll(in_double(quat), -1, -1) if scalar_first else in_double(quat)


def _from_matrix(known: np.ndarray, matrix: Array, *, assume_valid: bool = False) -> Array:
    m = in_double(matrix)
    if assume_valid or not _takes_the_nearest():
        return quaternions.from_valid_matrix(m)
    return quaternions.from_matrix(m, known)


@functools.cache
def _takes_the_nearest() -> bool:
    """Whether `from_matrix` first makes its matrix orthogonal, which SciPy 1.15.0 does not."""
    stretched = [[0, -2, 0], [2, 0, 0], [0, 0, 2]]
    return np.allclose(_quat(_by_scipy("from_matrix", stretched)), np.sqrt([0, 0, 0.5, 0.5]))


def _from_euler(known: np.ndarray, seq: str, angles: Array, degrees: bool = False) -> Array:
    angles = np.reshape(in_double(angles) * _unit(degrees), (*known.shape[:-1], len(seq)))
    return quaternions.from_euler(seq, angles)


def _from_rotvec(known: np.ndarray, rotvec: Array, degrees: bool = False) -> Array:
    return quaternions.from_rotvec(in_double(rotvec) * _unit(degrees))


def _concatenate(known: np.ndarray, rotations: _Original | Sequence[_Original]) -> Array:
    if isinstance(rotations, _Original):
        return _quat(rotations).reshape(known.shape)
    return np.concatenate([np.atleast_2d(_quat(r)) for r in rotations])


def _as_quat(r: _Original, canonical: bool = False, *, scalar_first: bool = False) -> Array:
    q = _canonical(r) if canonical else _quat(r)
    return np.roll(q, 1, -1) if scalar_first else q


def _as_rotvec(r: _Original, degrees: bool = False) -> Array:
    return quaternions.as_rotvec(_canonical(r)) / _unit(degrees)


def _as_euler(
    r: _Original, seq: str, degrees: bool = False, suppress_warnings: bool = False
) -> Array:
    """`suppress_warnings` has been honoured by SciPy, whose warning is about the value."""
    return quaternions.as_euler(_quat(r), seq) / _unit(degrees)


def _magnitude(r: _Original) -> Array:
    return np.linalg.norm(quaternions.as_rotvec(quaternions.normalized(_canonical(r))), axis=-1)


def _power(r: _Original, n: Array, modulus: None = None) -> Array:
    """At 1 and -1 alone, SciPy keeps the length of the quaternion, which may be a jump in n."""
    smooth = any_varies(n) and np.allclose(np.sum(_by_scipy("as_quat", r) ** 2, -1), 1, 1e-12, 0)
    if not smooth and abs(n) == 1:
        return _quat(r) * (1 if n == 1 else quaternions.CONJUGATE)
    return quaternions.from_rotvec(in_double(n) * _as_rotvec(r))


def rotated(q: Array, vectors: Array, inverse: bool) -> Array:
    matrix, v = quaternions.as_matrix(q), in_double(vectors)
    matrix = matrix if inverse else matrix.mT
    return v @ matrix if matrix.ndim == 2 else (v[..., None, :] @ matrix)[..., 0, :]


# The formula for each method: for the quaternion, if its result is a rotation. Those of the
# constructors first get the quaternion's value. None says that the result does not vary.
CONSTRUCTORS: dict[str, Method] = {
    "from_quat": _from_quat,
    "from_matrix": _from_matrix,
    "from_euler": _from_euler,
    "from_rotvec": _from_rotvec,
    "from_mrp": lambda known, mrp: quaternions.from_mrp(in_double(mrp)),
    "concatenate": _concatenate,
}
_METHODS: dict[str, Method | None] = {
    "as_quat": _as_quat,
    "as_matrix": lambda r: quaternions.as_matrix(_quat(r)),
    "as_rotvec": _as_rotvec,
    "as_euler": _as_euler,
    "as_mrp": lambda r: quaternions.as_mrp(_canonical(r)),
    "apply": lambda r, vectors, inverse=False: rotated(_quat(r), vectors, inverse),
    "inv": lambda r: _quat(r) * quaternions.CONJUGATE,
    "magnitude": _magnitude,
    "__mul__": lambda r, s: quaternions.normalized(quaternions.product(_quat(r), _quat(s))),
    "__pow__": _power,
    "__getitem__": lambda r, indexer: _quat(r)[indexer],
    **dict.fromkeys(["approx_equal", "__len__", "__repr__"]),
}


def _overriding(name: str) -> object:
    """SciPy's method, whose rotations are of our class, and which differentiates or refuses."""
    kind = type(inspect.getattr_static(_Original, name)).__name__
    static = kind in ("staticmethod", "classmethod", "classmethod_descriptor")

    @capturable
    @functools.wraps(_INHERITED[name], assigned=("__name__",), updated=())
    def method(first: Any, /, *args: object, **kwargs: object) -> object:
        cls = first
        if not static:
            cls = type(first) if issubclass(type(first), Rotation) else Rotation
            args = first, *args
        varying = any(map(_varies, (*args, *kwargs.values())))
        if varying and name not in CONSTRUCTORS and name not in _METHODS:
            raise DerivativeLostError(
                f"Rotation.{name} has no derivative. Write it with as_quat or as_matrix. "
                f"{RULE_ADVICE} {VALUE_ADVICE}"
            )
        value = _by_scipy(name, *args, **kwargs)
        formula = (CONSTRUCTORS if static else _METHODS).get(name)
        if not varying or formula is None or value is NotImplemented:
            if type(value) is tuple:
                return tuple(_made(cls, x) if isinstance(x, _Original) else x for x in value)
            if isinstance(value, _Original):
                return _made(cls, value)
            return constant(value) if holds_duals((*args, *kwargs.values())) else value
        with np.errstate(all="ignore"):
            result = formula(*([_quat(value)] if static else []), *args, **kwargs)
        if isinstance(value, _Original):
            return _made(cls, value, result)
        return revalued(result, value)

    if not static:
        return method
    own = inspect.Parameter("cls", inspect.Parameter.POSITIONAL_ONLY)
    parameters = inspect.signature(_INHERITED[name]).parameters.values()
    method.__signature__ = inspect.Signature([own, *parameters])  # type: ignore[attr-defined]
    return classmethod(method)


class Rotation(_Original, metaclass=AlsoSciPys):
    """`scipy.spatial.transform.Rotation`, smooth at the identity.

    >>> def turned(w):
    ...     return Rotation.from_rotvec(w).apply([1.0, 0.0, 0.0])
    >>> dualad.jacobian(turned)(np.zeros(3)) + 0
    array([[ 0.,  0.,  0.],
           [ 0.,  0.,  1.],
           [ 0., -1.,  0.]])
    """

    _ORIGINAL = _Original
    _dual: Array | None = None  # the quaternion, if it varies
    _values: _Original  # and then SciPy's rotation with its value

    def __init__(
        self, quat: Array, normalize: bool = True, copy: bool = True, scalar_first: bool = False
    ) -> None:
        if not any_varies(quat):
            _by_scipy("__init__", self, quat, normalize, copy, scalar_first)
            return
        values = called_on_values(_Original, quat, normalize, True, scalar_first)
        q = _scalar_last(quat, scalar_first)
        _fill(self, values, quaternions.normalized(q) if normalize else q)

    @classmethod
    def _from_scipy(cls, r: _Original) -> "Rotation":
        return _made(cls, r)

    def __rmul__(self, other: object) -> "Rotation":
        return Rotation.__mul__(other, self) if isinstance(other, _Original) else NotImplemented

    def __iter__(self) -> Iterator["Rotation"]:
        if self.single:
            raise TypeError("Single rotation is not iterable.")
        return (self[i] for i in range(len(self)))

    def __setitem__(self, indexer: int | slice | np.ndarray, value: "Rotation") -> None:
        if not _varies(self) and not _varies(value):
            _by_scipy("__setitem__", self, indexer, value)
            return
        values = called_on_values(_Original, _by_scipy("as_quat", self), False)
        _by_scipy("__setitem__", values, indexer, value)
        q = _quat(self).copy() if _varies(self) else constant(_quat(self).copy())
        q[indexer] = _quat(value)
        _fill(self, values, q)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (_quat(self), False)

    def __getattr__(self, name: str) -> object:
        if name == "_quat" and _varies(self):
            raise DerivativeLostError(
                "SciPy's own code cannot take a Rotation that varies. Use the methods of "
                f"dualad.scipy.spatial.transform.Rotation. {RULE_ADVICE}"
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def _shape_property(name: str) -> property:
    return property(lambda r: _INHERITED[name].__get__(_plain(r)))


for _name, _inherited in _INHERITED.items():
    if _name in _METHODS or (not _name.startswith("_") and callable(_inherited)):
        setattr(Rotation, _name, _overriding(_name))
    elif _name in ("single", "shape"):
        setattr(Rotation, _name, _shape_property(_name))
