"""Functions that are written in a few others."""

from lowerings import assert_compiles, cases


@cases("""
    m.mean(), f.mean(0), c.mean((0, -1), keepdims=True), h.mean(), i8.mean(), b.mean(), np.mean(n)
    x.var(), m.var(-1, ddof=1), h.var(), i8.var()
    x.std(), f.std(0, keepdims=True)
    np.average(m, 0), np.average(x, weights=y), np.average(i8, weights=u8), np.average(m, -1, f)
    np.linalg.norm(x)
    np.linalg.norm(m, "fro"), np.linalg.norm(f, axis=0), np.linalg.norm(h), np.linalg.norm(i8), \
        np.linalg.vector_norm(c)
    np.linalg.norm(x, 1)
    np.linalg.norm(m, np.inf, -1, keepdims=True)
    np.linalg.norm(x, 3), np.linalg.norm(m, 1.5, axis=0)
    np.diff(x), np.diff(m, 2, 0), np.diff(u8), np.diff(b), np.diff(x, 0), np.diff(x, 7)
    np.trapezoid(x), np.trapezoid(x, y), np.trapezoid(m, v, axis=0), np.trapezoid(m, f), \
        np.trapezoid(h, dx=s)
    np.gradient(x), np.gradient(m, 0.5), np.gradient(f, s, t), np.gradient(c, axis=-1), \
        np.gradient(u8), np.gradient(h)
    np.cross(v, g), np.cross(i8[:3], u8[:3]), np.cross(v, [0, 0, 1])
    np.polyval(v, x), np.polyval([1, 2, 3], n), np.polyval(i8, u8), np.polyval(v, h)
    np.kron(g, m), np.kron(x, v), np.trace(m, 1), np.trace(c, 0, 1, 2)
    np.ptp(x)
    np.nansum(m, 0), np.nansum(i), np.nansum(h)
    np.linspace(s, t), np.linspace(0, n, 4, endpoint=False), np.linspace(x, y, 3), \
        np.linspace(p, 9, 2)
    np.select([x < 0.4, x < 0.7], [x, y], n), np.select([b], [h]), np.select([b, x > 0.5], [1, 2.5])
    np.nan_to_num(x), np.nan_to_num(h, nan=1, posinf=2, neginf=-3), np.nan_to_num(n), \
        np.nan_to_num(z), np.nan_to_num(i)
    np.nan_to_num(x, copy=False); x
    np.isclose(x, y), np.isclose(n, 0), np.where(np.isclose(x, 0), 1, x)
    np.round(9 * x) * y, np.round(x, 2), np.round(n, 1), h.round(3)
""")
def test_native(source):
    assert_compiles(source)


def test_the_values_of_sinc_are_native():
    assert_compiles("np.sinc(x), np.sinc(n)", order=0)


@cases("""
    np.linalg.norm(x)
    np.sinc(x)
    x.std()
""")
def test_second_derivatives(source):
    assert_compiles(source, order=2, native=False)


@cases("""
    np.linalg.norm(m, 1), np.linalg.norm(x, 0), np.linalg.norm(x, -np.inf), np.linalg.norm(x, -1)
    np.average(m, -1, x), np.average(h, weights=i8), np.mean(x, dtype=np.float32), \
        np.diff(x, prepend=0)
    np.gradient(x, np.cumsum(y)), np.gradient(x, edge_order=2), np.kron(m, v), \
        np.cross(g, g.T, axis=0)
    np.linspace(h[0], h[1], 3), np.linspace(s, t, 1), np.linspace(s, t, 3, retstep=True), \
        np.geomspace(s, t, 3)
    np.round(x, 7), np.round(99 * x, -1), np.round(i8), np.isclose(h, 0.5), \
        np.isclose(x, 1, 0.1, 0.2), np.sinc(h)
""")
def test_others(source):
    assert_compiles(source, native=False)
