"""Each way in which Python can read a captured number is checked at later calls."""

import math

from lowerings import assert_compiles, cases


@cases(r"""
    x * 2 if n > 0.1 else -y
    x * 2 if n else -y
    x * 2 if x.all() and 1.0 not in x else -y
    max(n, s), min(x[0], x[1]), sorted(v)
    int(3 * n) * x
    round(3 * s) * x, math.floor(n), math.ceil(s)
    [n, s, 1.0][p] * x
    sum(n for _ in range(p % 4)) + x
    s.is_integer(), x * 2
    q = n\nfor _ in range(9):\n if q > 2: break\n q = q * 2\nq
    isinstance(s, float), isinstance(x, np.ndarray), np.isscalar(s), isinstance(p, np.integer), -x
    len(m), m.shape, m.size, h.itemsize, f.flags.f_contiguous, [row.sum() for row in m]
""")
def test_branches(source):
    assert_compiles(source, native=False, math=math)


@cases("""
    math.exp(n) * x
    float(n) * x, complex(z[0])
    f"{n:.3f}", str(p), x * 2
    np.arange(5.0)[k] * v
    np.asarray(x) * y
    np.array([n, s]) * x[:2]
    q = np.zeros(5); q[:] = x; q * y
    q = np.ones(5); q *= x; q * y
    x.tobytes(), y * 2
""")
def test_values_that_python_reads(source):
    assert_compiles(source, native=False, order=0, math=math)
