"""Complex arithmetic, in pairs of real steps."""

import numpy as np
from compiling import assert_agrees, points
from lowerings import assert_compiles, cases

import dualad


@cases("""
    z + w, z - x, -z, z.conj(), abs(z), z == w, np.isnan(z), np.isfinite(z)
    z * w, z * 2, z * 1j, x * z
    (x + 1j * y).real
    z / w, 1 / z, z / x, z / 2j
    z**2, z**3, z**-2, np.square(z), np.reciprocal(z)
    np.exp(z), np.exp(1j * x)
    np.sin(z), np.cos(z), np.sinh(z), np.cosh(z)
    np.log(x + 1j * y)
    np.angle(z), np.angle(x + 1j * y)
    np.sqrt(z)
    np.sqrt(x + 1j * y)
    abs((x + 1j * y) ** 2 / (1 + 1j * x))
    z.astype(np.complex64) * h, h * 1j, z.astype(bool)
    z = z * n; w = w * n; z.imag = x; w.real[1:] = y[:-1]; z, w
    z[...] = z.real; z
    np.sum(z), np.mean(z), np.var(z), np.cumsum(z), np.prod(z), np.linalg.norm(z)
    z**w, z**0.5, 2.0**z, np.log10(z), np.log2(w), np.isinf(z)
    z @ w, np.vdot(z, w), m @ z
""")
def test_native(source):
    assert_compiles(source)


@cases("""
    np.angle((x - 0.1 + 0j) * -1.0)
    np.sqrt((x + 0j) * -1.0), np.log(-(x + 0j))
    np.sqrt(x.astype(complex))
    np.tanh(z), np.sign(z), np.max(z), np.sort(z)
""")
def test_others(source):
    assert_compiles(source, native=False)


def test_a_power_that_becomes_whole_is_smooth_at_zero():
    curvature = dualad.hessian(lambda x, n: ((x[0] + 1j * x[1]) ** n).real)
    usual = [(x, 1.5) for x in points(4, 2)]
    assert_agrees(dualad.jit(curvature), curvature, usual + [(np.full(2, 1e-18), 1.0)] * 3)


def test_the_sign_of_a_zero_picks_the_side_of_any_cut():
    def f(x):
        return np.arcsin(x[0] + 1j * x[1]), np.arctan(x[1] * 1.0 + 1j * x[0])

    assert_agrees(dualad.jit(f), f, points(4, 2) + [np.array([2, -0.0]), np.array([-2, -0.0])] * 2)
