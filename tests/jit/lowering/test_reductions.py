"""Sums, products, extremes and running totals."""

import numpy as np
from lowerings import assert_compiles, cases
from numpy.testing import assert_allclose
from replays import Replay


@cases("""
    np.sum(m, 1, where=b), x.sum(where=b), np.sum(i8, where=b), np.sum(b, where=b[::-1])
    np.max(dualad.stop_gradient(m), 0, initial=0.5), i.min(initial=1)
    m.sum(), f.sum(0), m.sum(-1, keepdims=True), c.sum((0, -1)), m.sum(()), e.sum(0), np.sum(n), \
        o.sum()
    long.sum(), r.sum(), h.sum(), h.sum(dtype=float), np.add.reduce(m), np.add.reduce(c, axis=None)
    i.sum(), i8.sum(), u8.sum(), b.sum(), i8.sum(dtype=np.int8), u64.sum(), b.sum(dtype=bool)
    x.max()
    f.min(0)
    c.max((0, -1), keepdims=True)
    long.max(), h.min(), np.max(n), np.maximum.reduce(m)
    i.max(), i.min(), u8.max(), u64.max(), i8.min(), b.max(), b.min()
    x.argmax(), m.argmin(), f.argmax(0), m.argmin(-1, keepdims=True), long.argmax()
    i.argmax(), u8.argmin(), b.argmax(), x[x.argmin()]
    b.any(), b.all(), x.any(), m.all(0), (m > 0.5).any(-1, keepdims=True), \
        np.count_nonzero(m > 0.5, axis=0)
    x.prod(), f.prod(0), c.prod((0, -1), keepdims=True), h.prod(), np.multiply.reduce(m)
    i.prod(), i8.prod(), b.prod()
    np.prod(long ** np.tile([0, 0], 75) * np.tile([1e10, 1e-10], 75) * n)
    x.cumsum(), m.cumsum(), f.cumsum(0), c.cumsum(-1), long.cumsum(), r.cumsum(), h.cumsum(), \
        np.add.accumulate(m)
    i.cumsum(), i8.cumsum(), b.cumsum(), e.cumsum(0), e.cumsum(1), np.cumsum(n), \
        long.reshape(3, 50).cumsum(0)
    x.cumprod(), m.cumprod(), f.cumprod(0), c.cumprod(-1), h.cumprod(), np.cumprod(n)
    i.cumprod(), i8.cumprod(), b.cumprod(), e.cumprod(0), long.cumprod()
    np.sum(m, 0, out=x); np.cumsum(y, out=y); x
""")
def test_native(source):
    assert_compiles(source)


@cases("""
    x.max(), x.prod()
    x.cumprod()
    np.logaddexp.reduce(c, (0, 2)), np.logaddexp.accumulate(m, 1), np.multiply.accumulate(f)
""")
def test_second_derivatives(source):
    assert_compiles(source, order=2)


@cases("""
    x.sum(where=b), x.sum(initial=1), x.max(initial=0.5), e.prod(0), e.any(), e.max(1), np.argmax(n)
    np.maximum.accumulate(x), np.fmin.accumulate(m, 1), np.add.reduceat(x, [0, 2])
    np.hypot.accumulate(x), np.nanmax(x), np.nanmean(m, 0), np.count_nonzero(b)
""")
def test_others(source):
    assert_compiles(source, native=False)


def test_a_run_of_small_factors_does_not_underflow_early():
    quick = Replay(np.cumprod, np.ones(5))
    x = np.array([1e100, 1, 1e-200, 1e-200, 1e100])
    assert_allclose(quick(x), [1e100, 1e100, 1e-100, 1e-300, 1e-200])
