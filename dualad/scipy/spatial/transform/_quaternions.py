"""Formulas on quaternions, whose last axis is (x, y, z, w). All are smooth at the identity.

The textbook formulas take the angle, which is a norm and has a kink at 0. These take its square.
"""

import functools
import math

import numpy as np

from dualad._dual import value_of
from dualad._dual.observers import doubt
from dualad._rules.special.define import cases, tower
from dualad._rules.special.series import taylor
from dualad._tangents.numeric import Array
from dualad.scipy._shared.implicit import implicit

CONJUGATE = np.array([-1.0, -1.0, -1.0, 1.0])
_LOCKED = 1e-7  # SciPy's test for gimbal lock, in radians


def _tables() -> tuple[np.ndarray, np.ndarray]:
    """Hamilton's product and the matrix of v -> q v q*, as linear maps of an outer product."""
    product = np.zeros((4, 4, 4))
    product[:3, :3, :3] = np.cross(np.eye(3)[:, None], np.eye(3))
    product[:3, :3, 3] = -np.eye(3)
    product[3] = product[:, 3] = np.eye(4)
    matrix = np.einsum("ajc,cbi,b->abij", product, product, CONJUGATE)[..., :3, :3]
    return product.reshape(16, 4), (matrix + matrix.swapaxes(0, 1)).reshape(16, 9) / 2


_PRODUCT, _MATRIX = _tables()


def _outer(p: Array, q: Array) -> Array:
    outer = p[..., :, None] * q[..., None, :]
    return outer.reshape(*outer.shape[:-2], 16)


def product(p: Array, q: Array) -> Array:
    return _outer(p, q) @ _PRODUCT


def normalized(q: Array) -> Array:
    return q / np.linalg.norm(q, axis=-1, keepdims=True)


def aligned(q: Array, like: np.ndarray) -> Array:
    """q or -q, which are the same rotation: the one that is nearer to `like`."""
    opposed = np.vecdot(value_of(q), like) < 0
    return q * np.where(opposed, -1.0, 1.0)[..., None] if opposed.any() else q


@tower
def _cos_of_root(k: int, u: np.ndarray) -> np.ndarray:
    """y = cos(sqrt(u)), which solves 4 u y'' + 2 y' + y = 0."""

    def by_series(u: np.ndarray) -> np.ndarray:
        return taylor(k, [(-1) ** j / math.factorial(2 * j) for j in range(9 + 3 * k)], u)

    def by_recurrence(u: np.ndarray) -> np.ndarray:
        root = np.sqrt(u)
        y, slope = np.cos(root), -np.sin(root) / (2 * root) if k else 0
        for j in range(k):
            y, slope = slope, -((4 * j + 2) * slope + y) / (4 * u)
        return y

    return cases((u,), u < k * k, by_series, by_recurrence)


@tower
def _arctan_over_root(k: int, u: np.ndarray) -> np.ndarray:
    """y = arctan(sqrt(u)) / sqrt(u), which solves 2 u y' + y = 1 / (1 + u)."""

    def by_series(u: np.ndarray) -> np.ndarray:
        return taylor(k, [(-1) ** j / (2 * j + 1) for j in range(18 + 3 * k)], u)

    def by_recurrence(u: np.ndarray) -> np.ndarray:
        y = np.arctan(np.sqrt(u)) / np.sqrt(u)
        for j in range(k):
            y = ((-1) ** j * math.factorial(j) / (1 + u) ** (j + 1) - (2 * j + 1) * y) / (2 * u)
        return y

    return cases((u,), u < 0.1, by_series, by_recurrence)


def from_rotvec(w: Array) -> Array:
    u = np.sum(w * w, -1, keepdims=True) / 4
    return np.concatenate([w * -_cos_of_root(1, u), _cos_of_root(0, u)], -1)


def from_mrp(p: Array) -> Array:
    u = np.sum(p * p, -1, keepdims=True)
    return np.concatenate([2 * p, 1 - u], -1) / (1 + u)


def as_mrp(q: Array) -> Array:
    return q[..., :3] / (1 + q[..., 3:])


def as_rotvec(q: Array) -> Array:
    """For w >= 0. The modified Rodrigues parameters have the length tan(angle / 4).

    Like SciPy's, it grows with the length of a quaternion that was not normalized.
    """
    length = np.linalg.norm(q, axis=-1, keepdims=True)
    p = q[..., :3] / (length + q[..., 3:])
    return p * (4 * length * _arctan_over_root(0, np.sum(p * p, -1, keepdims=True)))


def as_matrix(q: Array) -> Array:
    return (_outer(q, q) @ _MATRIX).reshape(*q.shape[:-1], 3, 3)


def _davenport(m: Array) -> Array:
    """The symmetric K for which q K q = sum(m * as_matrix(q))."""
    return (m.reshape(*m.shape[:-2], 9) @ _MATRIX.T).reshape(*m.shape[:-2], 4, 4)


def _times(matrix: Array, vector: Array) -> Array:
    return (matrix @ vector[..., None])[..., 0]


def from_valid_matrix(m: Array) -> Array:
    """K + I is 4 q q' for a rotation matrix. Like SciPy, take its largest row."""
    outer = _davenport(m) + np.eye(4)
    largest = np.argmax(np.diagonal(value_of(outer), 0, -2, -1), -1)
    return normalized(_times(outer, np.eye(4)[largest]))


def from_matrix(m: Array, solution: np.ndarray) -> Array:
    """The rotation nearest to m is K's top eigenvector, whose value is `solution`.

    The other eigenvalues coincide at every rotation matrix, so `eigh` will not do. The roots of
    K q - q (q' K q) are the eigenvectors of length 1.
    """
    k = _davenport(m)
    top = np.vecdot(solution, _times(value_of(k), solution))[..., None, None]
    along = solution[..., :, None] * solution[..., None, :]
    inverse = np.linalg.inv(value_of(k) - top * (np.eye(4) + 2 * along))

    def residual(q: Array) -> Array:
        image = _times(k, q)
        return image - q * np.sum(q * image, -1, keepdims=True)

    return implicit(residual, solution, functools.partial(_times, inverse))


def from_euler(seq: str, angles: Array) -> Array:
    axes = np.eye(4)[["xyz".index(axis) for axis in seq.lower()]]
    half = angles[..., None] / 2
    turns = np.sin(half) * axes + np.cos(half) * np.eye(4)[3]
    order = range(len(seq)) if seq.isupper() else reversed(range(len(seq)))
    return functools.reduce(product, [turns[..., i, :] for i in order])


def as_euler(q: Array, seq: str) -> Array:
    """Up to constants, by the method of Bernardes and Viollet (2022), which SciPy uses."""
    i, j, k = ("xyz".index(axis) for axis in (seq if seq.islower() else seq.lower()[::-1]))
    proper, k = i == k, 3 - i - j
    sign = (i - j) * (j - k) * (k - i) // 2
    a, b, c, d = q[..., 3], q[..., i], q[..., j], sign * q[..., k]
    if not proper:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    half_sum, half_gap = np.arctan2(b, a), np.arctan2(d, c)
    folded, opened = value_of(middle) <= _LOCKED, value_of(middle) >= np.pi - _LOCKED
    if np.any(folded | opened):
        doubt(
            [q],
            f"The Euler angles {seq!r} have no derivative at gimbal lock. Use another sequence "
            "of axes, or as_rotvec.",
        )
        turn = -1 if seq.islower() else 1  # SciPy sets the last angle of `seq` to zero
        half_sum, half_gap = (
            np.where(opened, turn * half_gap, half_sum),
            np.where(folded, turn * half_sum, half_gap),
        )
    angles = [half_sum - half_gap, middle, (half_sum + half_gap) * (1 if proper else sign)]
    return np.stack(angles if seq.islower() else angles[::-1], -1)
