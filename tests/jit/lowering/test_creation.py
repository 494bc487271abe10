"""New arrays, conversions, and questions about forms."""

from lowerings import assert_compiles, cases

import dualad.numpy


@cases("""
    np.zeros_like(x), np.ones_like(i), np.full_like(m, n), np.full_like(h, s), np.zeros_like(n), \
        np.ones_like(e)
    np.zeros_like(x, shape=(2, 3)), np.ones_like(x, int), np.zeros_like(z), np.full_like(m, x)
    q = np.zeros_like(f); q.ravel("F")[1] = n; q.ravel()[2] = n; q
    q = f.copy(); q.ravel()[1] = n; u = np.copy(f); u.ravel()[1] = n; q, u
    xp.array([n, s, 1]), xp.array([[n, 1], x[:2]]), xp.array([h[0], h[1]]), xp.array([p, 2]), \
        xp.array(s)
    xp.array([n, 2j]), xp.array(x, np.float32), xp.array(x, ndmin=3), xp.array(f, order="c"), \
        xp.array((b, b))
    q = xp.asarray(x), xp.array(x), xp.asarray(x, np.float32), xp.array(x, copy=None); x *= 2; q
    q = xp.ascontiguousarray(f), xp.asfortranarray(f), xp.asarray(f, order="C"); f *= 2; q
    q = xp.zeros((2, 5)); q[0] = x; u = xp.full(3, n); u[0] += 1; q, u, xp.eye(3) * v
    np.shape(m), np.ndim(n), np.size(m, 1), np.iscomplexobj(z), np.result_type(h, s).itemsize, x * 2
    copy.copy(x), copy.deepcopy([m, n]), x.tolist(), n.item(), m.item(1, 2), m.item(7)
""")
def test_native(source):
    assert_compiles(source, xp=dualad.numpy, points=("usual", "wild"))
