"""The spherical Bessel functions."""

import numpy as np

from dualad._rules.special.define import COUNT, cases, zero
from dualad._tangents.numeric import Array
from dualad.scipy._shared.wrapping import Function, published
from dualad.scipy.special._originals import with_slopes

_DOC = """The {title}, or its slope. Only z may vary.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.special import {name}
    >>> print(np.isclose(dualad.grad({name}, argnums=1)(2, 1.0), {name}(2, 1.0, derivative=True)))
    True
    """


def _spherical(name: str, below: int, above: int, title: str) -> Function:
    """The slope is a sum over the neighbouring orders (DLMF 10), with these signs."""

    def function(n: Array, z: Array, derivative: bool = False) -> Array:
        def neighbour(sign: int, weight: Array, n: Array, z: Array) -> Array:
            return sign * weight * function(n.astype("l"), z, derivative)

        def slope(n: Array, z: Array, out: Array) -> Array:
            n = np.trunc(n)
            lower = cases(
                (n, z), n == 0, zero, lambda n, z: neighbour(below, n / (2 * n + 1), n - 1, z)
            )
            return lower + neighbour(above, (n + 1) / (2 * n + 1), n + 1, z)

        return with_slopes(name, (n, z), COUNT, slope, derivative=derivative)

    return published(function, "special", name, _DOC.format(name=name, title=title))


_FIRST, _SECOND = (f"spherical Bessel function of the {kind} kind" for kind in ("first", "second"))
spherical_jn = _spherical("spherical_jn", 1, -1, _FIRST)
spherical_yn = _spherical("spherical_yn", 1, -1, _SECOND)
spherical_in = _spherical("spherical_in", 1, 1, f"modified {_FIRST}")
spherical_kn = _spherical("spherical_kn", -1, -1, f"modified {_SECOND}")
