"""Products that sum over axes."""

import scipy.sparse
from lowerings import assert_compiles, cases

MATRIX = scipy.sparse.coo_array(([1.0, 2.0, 3.0, 0.0], ([0, 2, 2, 1], [4, 1, 1, 0])), (3, 5))


@cases("""
    [np.correlate(x, y[:size], mode) for size in (2, 3, 5) for mode in ("valid", "same", "full")]
    x @ y, m @ r, v @ f, g @ m, stack @ m, v @ stack, stack @ stack, e @ m, e.T @ e, \
        m @ [1, 2, 3, 4, 5]
    i @ j, i8 @ u8, i8 @ i8, h @ h, h @ x, b @ x, m @ b
    long.reshape(30, 5).T.repeat(4, 0) @ long.reshape(30, 5).repeat(4, 1)
    np.dot(m, x), np.dot(n, x), np.dot(stack, c), np.dot(h, 2.0), np.inner(m, f), np.vdot(m, f), \
        np.outer(m, v)
    np.tensordot(m, f), np.tensordot(c, m, (1, 0)), np.tensordot(x, v, 0), \
        np.tensordot(c, g, ([-2], [-1]))
    np.vecdot(m, x), np.matvec(stack, v), np.vecmat(v, m), np.vecdot(z, w), np.vecdot(i8, i8)
    np.einsum("ij,kj", m, f), np.einsum("...i,...i", m, x), np.einsum("ii", g), \
        np.einsum("bii->b", stack)
    np.einsum("i,j", x, v), np.einsum(",i", n, x), np.einsum("i->", i8)
    np.einsum("i,ij,j", v, m, x), np.einsum("ab,bc,c->a", g, m, x, optimize=True)
    np.einsum("i,i,i", i8, i8, x)
    q = np.einsum("ii->i", g); q += 1; np.einsum("ji", m)[0] = 0; g
    np.convolve(x, v), np.convolve(v, x, "same"), np.convolve(x, v[:2], "same"), \
        np.convolve(x, y, "valid")
    np.convolve(i8, u8), np.convolve(x, [1, -1]), np.convolve(z, v)
    A @ x, A.tocsr() @ m.T, v @ A.tocsc(), A @ i, A @ z, A.T @ m
    g @= g; g
""")
def test_native(source):
    assert_compiles(source, A=MATRIX)


@cases("""
    np.linalg.matrix_power(g, 5), np.linalg.matrix_power(stack, 2), np.linalg.multi_dot([g, m, x])
    np.einsum("ij,ij->j", m[:1], f)
""")
def test_chains(source):
    assert_compiles(source, points=("usual", "signed", "tied", "nan"))


@cases("""
    b @ b, np.vecdot(b, b), np.einsum("i->", b), np.einsum(m, [0, 1], x, [1]), \
        np.correlate(x, v, "full")
""")
def test_others(source):
    assert_compiles(source, native=False)
