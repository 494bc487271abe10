"""Mathieu's functions and the spheroidal wave functions, and their eigenvalues (DLMF 28 and 30).

An eigenvalue is a root of the determinant of a tridiagonal matrix, and is differentiated as one.
A wave function comes with its derivative, and its differential equation gives the second.
"""

from collections.abc import Callable

import numpy as np

from dualad._rules.special import jets
from dualad._rules.special.define import ORDER, PARAMETER, Function, refuse, sc, several
from dualad._rules.special.elementary import DEGREE
from dualad._rules.special.inverses import solves
from dualad._rules.special.jets import Jet
from dualad._rules.special.partials import Gradient, gradient_of
from dualad._tangents.numeric import Array


def _determinant(row: Callable[[int], tuple[Jet, Jet]], rows: Array, root: Jet) -> Jet:
    """Up to a constant. `row(k)` is a diagonal entry, and the product of the pair before it."""
    before, now = jets.flat(root), root.constant(np.float64(1))
    for k in range(int(np.max(rows, where=np.isfinite(rows), initial=0)) + 20):
        diagonal, coupling = row(k)
        before, now = now, (diagonal - root) * now - coupling * before
        scale = 1 / (abs(now.value) + abs(before.value) + (now.value == 0))
        before, now = before * scale, now * scale
    return now


def _mathieu_equation(sign: int) -> Gradient:
    """The sign is 1 for the even functions, and -1 for the odd."""

    def characteristic_value(m: Jet, q: Jet, root: Jet) -> Jet:
        odd = m.value % 2
        first = np.where(odd, 1, 1 - sign)  # the lowest frequency in the Fourier series

        def row(k: int) -> tuple[Jet, Jet]:
            diagonal = q * (sign * odd * (k == 0)) + (first + 2 * k) ** 2
            return diagonal, q * q * (1 + ((k == 1) & (first == 0)))

        return _determinant(row, m.value / 2 + np.sqrt(abs(q.value)), root)

    return gradient_of(characteristic_value)


def _spheroidal_equation(sign: int) -> Gradient:
    """The sign is 1 for a prolate spheroid, and -1 for an oblate one."""

    def characteristic_value(order: Jet, degree: Jet, c: Jet, root: Jet) -> Jet:
        m, n = order.value, degree.value
        square = sign * c * c * (c.value >= 0)  # SciPy takes a negative c for 0

        def row(k: int) -> tuple[Jet, Jet]:
            d = m + (n - m) % 2 + 2 * k  # the degree of a Legendre function
            mean = (2 * d * (d + 1) - 2 * m * m - 1) / ((2 * d - 1) * (2 * d + 3))
            link = (d * d - m * m) * ((d - 1) ** 2 - m * m) / ((2 * d - 3) * (2 * d + 1))
            return square * mean + d * (d + 1), square * square * (link / (2 * d - 1) ** 2)

        return _determinant(row, (n - m) / 2 + abs(c.value), root)

    return gradient_of(characteristic_value)


solves(_mathieu_equation(1), "#m q root", mathieu_a="#m q")
solves(_mathieu_equation(-1), "#m q root", mathieu_b="#m q")
solves(_spheroidal_equation(1), "#m #n c root", pro_cv="#m #n c")
solves(_spheroidal_equation(-1), "#m #n c root", obl_cv="#m #n c")


def _mathieu(parity: str, characteristic: Function) -> None:
    def angular(m: Array, q: Array, x: Array, y: Array, dy: Array) -> tuple[Array, Array]:
        """x is in degrees, though dy is per radian."""
        return DEGREE * dy, DEGREE * (2 * q * sc.cosdg(2 * x) - characteristic(m, q)) * y

    def radial(m: Array, q: Array, x: Array, y: Array, dy: Array) -> tuple[Array, Array]:
        return dy, (characteristic(m, q) - 2 * q * np.cosh(2 * x)) * y

    several(f"mathieu_{parity}em", ORDER, PARAMETER, angular)
    several(f"mathieu_mod{parity}em1 mathieu_mod{parity}em2", ORDER, PARAMETER, radial)


_mathieu("c", sc.mathieu_a)
_mathieu("s", lambda m, q: sc.mathieu_b(np.maximum(m, 1), q))  # of order 0, the function is 0


def _spheroidal(names: str, eigenvalue: np.ufunc, sign: int, bend: int) -> None:
    """These solve ((x**2 - bend) y')' = (value - sign c**2 x**2 + bend m**2 / (x**2 - bend)) y."""

    def given(
        m: Array, n: Array, c: Array, value: Array, x: Array, y: Array, dy: Array
    ) -> tuple[Array, Array]:
        w = x * x - bend
        return dy, ((value - sign * (c * x) ** 2 + bend * m * m / w) * y - 2 * x * dy) / w

    def found(m: Array, n: Array, c: Array, *rest: Array) -> tuple[Array, Array]:
        return given(m, n, c, eigenvalue(m, n, c), *rest)

    several(names, ORDER, ORDER, PARAMETER, found)
    several(
        " ".join(f"{name}_cv" for name in names.split()), ORDER, ORDER, PARAMETER, PARAMETER, given
    )


_spheroidal("pro_ang1 pro_rad1", sc.pro_cv, 1, 1)
_spheroidal("obl_ang1", sc.obl_cv, -1, 1)
_spheroidal("obl_rad1", sc.obl_cv, 1, -1)
refuse(
    "SciPy's values of it can miss its differential equation by far, and so give no sound slope.",
    "pro_rad2 pro_rad2_cv obl_rad2 obl_rad2_cv",
)
