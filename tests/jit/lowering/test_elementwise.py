"""Ufuncs, operators, `where` and conversions."""

import numpy as np
import pytest
from lowerings import assert_compiles, cases

UNARY = """negative positive absolute fabs sign signbit square sqrt cbrt reciprocal exp exp2 expm1
log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh floor ceil
trunc rint deg2rad degrees isnan isinf isfinite logical_not conjugate"""
BINARY = """add subtract multiply divide power float_power maximum minimum fmax fmin hypot arctan2
copysign remainder floor_divide fmod heaviside logaddexp less greater_equal equal
not_equal logical_and logical_xor"""


@pytest.mark.parametrize("name", UNARY.split())
def test_ufuncs_of_one_float(name):
    assert_compiles("ufunc(x), ufunc(n), ufunc(h)", ufunc=getattr(np, name), signed=True)


@pytest.mark.parametrize("name", BINARY.split())
def test_ufuncs_of_two_floats(name):
    signed = name not in ("maximum", "minimum", "fmax", "fmin", "logaddexp")
    assert_compiles("ufunc(x, y), ufunc(n, 2)", ufunc=getattr(np, name), signed=signed)


@cases("""
    i + j, i - j, i * j, -i, abs(i), ~i, i & j, i ^ j, np.square(i), np.sign(i)
    i // j, i % j, i // -1, i % -3
    i8 + i8, i8 * 3, abs(i8), i8 // i8[::-1], i8 % i8[::-1], i8 + u8, i8 * i
    u8 - u8[::-1], -u8, ~u8, u8 * u8, u8 > i8, np.maximum(u8, u8[::-1]), np.minimum(i8, 2)
    u64 + 1, u64 * x, u64 / 2, u64 > u64[::-1], u64 + i
    b + b[::-1], b * b[::-1], ~b, b ^ True, b * x, b + 1, np.maximum(b, b[::-1])
    i / j, i * 0.5, i * h, i8.astype(np.float32) * h, np.exp(i), i < x, np.isnan(i)
    np.logical_and(i, j), np.logical_or(i, x), np.logical_not(u8)
    h * 2.5, h * s, h + n, h * o, h / x
    x**2, x**3, x**-2, x**0, x**1, x**0.5, x**1.5, x**2.5, x**-0.5, x**17, x**0.3
    2**x, 0.5**x, h**2, h**1.5, i**2.0
    m + x, f * m, r - x, v[:, None] / f, c * 2, e + v, o + o, long * long[::-1]
    np.where(x > 0.5, x, y), np.where(b, 1, 2), np.where(b, h, 0), np.where(i, i8, u8)
    np.where(x, n, 2.0), np.where(n > 0, n, s), np.where(b, z, x), np.where(x > 0, np.sqrt(x), 0)
    np.clip(x, 0.3, 0.7)
    np.clip(x, y - 1, y + 1), np.clip(x, None, 0.5), x.clip(0.5), np.clip(i, 0, 2)
    np.clip(x, s - 0.8, t)
    x.astype(np.float32), x.astype(bool), i.astype(np.int8), i8.astype(np.uint64), b.astype(float)
    (9 * x).astype(int)
    (200 * x).astype(np.uint8)
    (1e18 * x).astype(np.uint64)
    q = x.astype(float, copy=False); q[0] = 7; u = y.astype(float); u[0] = 7; q, u
    np.multiply.outer(x, v), np.subtract.outer(i, m), np.maximum.outer(n, v)
    x.real, x.imag, x.conj(), np.angle(x)
    x += y; x *= x[::-1]; x /= 2; x -= x[0]; x **= 2; x
    x[1:] += x[:-1]; m.T[::2] -= v; h += y; i //= j; b |= i > 1; x
    np.add(x, y, out=x); np.exp(m, out=f); np.multiply(x, 2, out=y, where=b); y
    np.clip(x, 0.3, 0.7, out=y, where=x > 0.1); y
    np.divide(x, y, out=np.zeros_like(x), where=y != 0)
    q = n; q += 1; u = o; u += 1; q, u, n
    s + t, s * 2, -s, abs(s), s < t, s * n, s + 1j
    s / t
    s**t
    s % t
    s**0.5, (-s) ** 2
    s**-1
""")
def test_native(source):
    assert_compiles(source)


@cases("""
    i**j
    i**2, i << 2, i >> j, u8 // u8[::-1], np.sign(u8), abs(u8), np.gcd(i8, 6)
    u64 > i, u64 == i, i8 < 300, u8 == -1
    x // y, divmod(x, y), np.modf(x), np.frexp(x), np.ldexp(x, 2), np.nextafter(x, y)
    s // t
    np.logaddexp2(x, y), np.arccosh(1 + x)
    np.add(x, y, dtype=np.float32), np.clip(x, min=0.4), np.clip(x, 0.5, 0.5)
    i8 + i.item(0)
    i8[0] = i[0]; i8
    i[0] = 9 * n; i
    i[0] = 9 * s; i
    u64.item(0) + 1, i.item(0) * j.item(0)
""")
def test_others(source):
    assert_compiles(source, native=False)


@cases("""
    1 / x
    np.log(x)
    np.sum(x * 1.7e8)
    np.cumsum(x * 1.7e8)
    x @ y
    x.astype(np.float32)
    h[:] = x
    np.mean(x - y)
    i // j
    i[0] * j[0]
    z / w
""")
def test_errors_that_errstate_asks_for(source):
    strict = r"with np.errstate(all='raise', under='ignore'): "
    statement = source if "[:] =" in source else f"q = {source}"
    assert_compiles(rf"q = 0\n{strict}{statement}\nq", native=False, order=0)
