"""The spherical Bessel functions."""

import numpy as np

from dualad._rules.special.define import COUNT, cases, zero
from dualad._tangents.numeric import Array
from dualad.scipy.special._originals import with_slopes


def _spherical(name: str, below: int, above: int, n: Array, z: Array, derivative: bool) -> Array:
    """The slope is a sum over the neighbouring orders (DLMF 10), with these signs."""

    def neighbour(sign: int, weight: Array, n: Array, z: Array) -> Array:
        return sign * weight * _spherical(name, below, above, n.astype("l"), z, derivative)

    def slope(n: Array, z: Array, out: Array) -> Array:
        n = np.trunc(n)
        lower = cases(
            (n, z), n == 0, zero, lambda n, z: neighbour(below, n / (2 * n + 1), n - 1, z)
        )
        return lower + neighbour(above, (n + 1) / (2 * n + 1), n + 1, z)

    return with_slopes(name, (n, z), COUNT, slope, derivative=derivative)


def spherical_jn(n: Array, z: Array, derivative: bool = False) -> Array:
    """The spherical Bessel function of the first kind, or its slope. Only z may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.spherical_jn, argnums=1)(1, 0.0):.6f}")
    0.333333
    """
    return _spherical("spherical_jn", 1, -1, n, z, derivative)


def spherical_yn(n: Array, z: Array, derivative: bool = False) -> Array:
    """The spherical Bessel function of the second kind, or its slope. Only z may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.spherical_yn, argnums=1)(0, 1.0):.6f}")
    1.381773
    """
    return _spherical("spherical_yn", 1, -1, n, z, derivative)


def spherical_in(n: Array, z: Array, derivative: bool = False) -> Array:
    """The modified spherical Bessel function of the first kind, or its slope. Only z may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.spherical_in, argnums=1)(0, 1.0):.6f}")
    0.367879
    """
    return _spherical("spherical_in", 1, 1, n, z, derivative)


def spherical_kn(n: Array, z: Array, derivative: bool = False) -> Array:
    """The modified spherical Bessel function of the second kind, or its slope. Only z may vary.

    >>> import dualad, dualad.scipy.special as special
    >>> print(f"{dualad.grad(special.spherical_kn, argnums=1)(0, 1.0):.6f}")
    -1.155727
    """
    return _spherical("spherical_kn", -1, -1, n, z, derivative)
