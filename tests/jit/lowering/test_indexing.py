"""Reading and writing by indices that repeat, count from the end and leave the range."""

import numpy as np
import pytest
from lowerings import assert_compiles, cases

import dualad.numpy


@cases("""
    x[0], x[-1], m[1], m[-1, 2], m[..., 1], m[None, :, ::-2], x[7:], o[()], o[...], m[1, 2, ...]
    x[k], m[k], m[:, k], m[k, k], m[k[:, None], k], r[k], f[k, 1:], z[k], b[k]
    c[:, k, 1], c[0, :, k], c[[0, 1, 1], :, k], c[..., k, None], c[:, k, k]
    x[p], m[p, p], m[p], m[:, p], m[p, k], x[p, ...]
    x[[0, 2, 2]], m[[2, 0], [-1, 1]], x[[]], m[np.array([True, False, True])], x[[p, 1]]
    long[u8], long[i8], x[k.astype(np.int8)]
    m[k, 5:], e[:, k]
    np.take(m, k), np.take(m, k, axis=-1), m.take(p, 0), xp.take(np.arange(5.0), k) * n
    np.take_along_axis(m, k[:, None], 1), np.take_along_axis(x, k, 0)
    q = x[1:4]; q[0] = 7; u = x[[0, 1]]; u[0] = 8; x, q, u
    q = x[k]; x[:] = 0; q
    q = x[k[:1]]; x[:] = 0; q[0] += 1; q
    q = x[p]; x[:] = 0; q
    x[p] = n; m[p] = y; m[:, p] = v; x
    x[k] = 0.5; m[k, k] = 1; x
    x[1:] = x[:-1]; y[::-1] = y; g[...] = g.T; m[0] = m[:, 0].sum(); x
    x[[3, 0]] = y[:2]; m[:2] = y[None, None]; z = z * n; z[1:] = x[1:]; i8[:] = i; b[:] = x; \
        h[0] = n; x, z
    x[x > 0.5] = 0; y[b] = n; m[v > 0.5] = 1; i[b] = 7; x
    k[k] = 1; k
    x[np.arange(5) > 1] = x[1:4]; z[np.arange(5) != 1] = z[:0:-1]; x
    x[k] = v; m[:, k] = g; f[k, k] = n; x
    x[k] += v; r[k] *= r[:3]; x
    np.add.at(x, k, v); np.add.at(m, (k, k), 1); np.add.at(f, (slice(None), k), v); x
    np.add.at(x, k, x[:3]); np.add.at(i, k, j[:3]); np.add.at(z, k, w[:3]); x
    np.subtract.at(x, k, u8[:3]); np.subtract.at(y, k, b[:3]); x
    np.bincount(k, v, 4), np.bincount(k, minlength=3), np.bincount([2, 0, 2], v)
    np.bincount(b, x, 2)
    np.fill_diagonal(m, v); np.fill_diagonal(g, n); m
    x.flat[1::2] = n; m.T.flat[3], f.flat[2:9]
""")
def test_native(source):
    assert_compiles(source, xp=dualad.numpy)


@cases("""
    q = m[p]; q[0] = 7; m[:, 1] = 8; q
    q = m[p]; m *= 2; q
    q = z[p, ...]; z.imag = 0; q
    x[p:], x[:p]
    m[:, p] += v; m
    x[x > 0.5], m[v > 0.5]
    x[b] += y[b]; x
    x[[1, 1, 0]] = v; x
    x[True], x[n > 0.5]
    np.add.at(i8, k, -v); i8
    np.add.at(b, k, b[:3]); np.multiply.at(x, k, v); np.maximum.at(y, k, v); x
    np.put(x, k, v); np.putmask(y, b, x); np.copyto(r, x, where=b); x
    np.take(x, k % 99, mode="wrap"), np.take(x, k, mode="clip"), np.choose(k, [v, 1, -v])
    np.bincount(k), np.bincount(k, v)
""")
def test_others(source):
    assert_compiles(source, native=False)


def test_copyto_warns_of_imaginary_parts_at_every_call():
    def f(x):
        np.copyto(x, x + 1j, "unsafe")

    quick = dualad.jit(f)
    for _ in range(5):
        with pytest.warns(np.exceptions.ComplexWarning):
            quick(np.ones(3))
