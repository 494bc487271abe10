"""Views, joins and other functions that only move entries."""

from lowerings import assert_compiles, cases

POINTS = "usual", "wild"


@cases("""
    m.T, c.transpose(1, -1, 0), np.swapaxes(c, 0, -1), np.moveaxis(c, 0, -1), c.mT, o.T, n.T
    m.reshape(5, 3), m.reshape(-1), m.reshape(5, 3, order="F"), c[:, :2].reshape(2, 8), \
        x.reshape(1, -1)
    f.reshape(5, 3), r.reshape(5, 1), e.reshape(3, 0), o.reshape(1), n.reshape(1, 1), o.reshape(())
    m.ravel(), f.ravel(), f.ravel("F"), f.ravel("K"), r.ravel(), m.flatten(), f.flatten("F"), \
        o.ravel()
    np.flip(c), np.flip(m, -1), np.fliplr(f), np.rot90(m), np.squeeze(m[:1]), \
        np.expand_dims(x, (0, -1))
    np.broadcast_to(x, (2, 5)), np.broadcast_arrays(v[:, None], x), np.atleast_2d(x), \
        np.atleast_1d(n, o)
    np.diagonal(c, 1, 1, 2), np.diag(m), np.diag(v, -1), np.diagflat(v), np.triu(m, 1), np.tril(f)
    np.split(x, [1, 4]), np.array_split(m, 2, axis=-1), np.hsplit(c, 3), np.unstack(m, axis=1)
    np.lib.stride_tricks.sliding_window_view(r, 3), np.fft.fftshift(m), np.delete(x, [0, -1]), \
        np.resize(x, 7)
    np.tile(x, 2), np.tile(f, (2, 1, 2)), np.repeat(x, 2), np.repeat(m, [1, 0, 2], axis=0), \
        np.tile(z, 2)
    np.concatenate([x, r, [1, 2]]), np.concatenate([m, f], -1), np.concatenate([m, x], None), \
        np.concatenate([e, g])
    np.concatenate([i8, u8]), np.concatenate([h, z]), np.concatenate([b, i]), np.append(x, n)
    np.stack([x, h, i], -1), np.stack([n, s, 1]), np.stack([b, ~b]), \
        np.stack([x, y], dtype=np.float32)
    np.hstack([x, n]), np.vstack([m, x]), np.dstack([m, f]), np.column_stack([v, m]), \
        np.block([[g, m], [g, f]])
    np.roll(x, 2), np.roll(m, -7), np.roll(c, (1, -1), (0, -1)), np.roll(e, 1, 0), np.roll(x, 0), \
        np.roll(o, 1)
    np.pad(x, 2), np.pad(m, ((1, 0), (0, 2)), constant_values=n), np.pad(i, 1, constant_values=7)
    [np.pad(f, 4, mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    np.meshgrid(x, v), np.meshgrid(x, [1, 2], r, indexing="ij"), np.meshgrid(x, v, sparse=True)
    q = m * 2; u = q[0]; q.shape = (5, -1); q[0] = 0; q, u
""")
def test_values_and_what_is_a_view(source):
    """Every argument is then written to, which a view must follow and a copy must not."""
    head, _, last = source.rpartition("; ")
    writes = "".join(f"{name} *= 2; " for name in "xmfrco" if name in _words(source))
    assert_compiles(f"{head or 'pass'}; result = {last}; {writes}result", points=POINTS)


def _words(source):
    return "".join(letter if letter.isalnum() else " " for letter in source).split()


@cases("""
    np.roll(x, p)
    np.split(x, np.sort(k))
    np.repeat(v, abs(k) % 3)
    np.delete(x, p), np.insert(x, 2, n)
    np.pad(x, 2, "linear_ramp"), np.pad(x, 2, "reflect", reflect_type="odd")
""")
def test_arguments_that_set_the_places(source):
    assert_compiles(source, native=False, points=("usual", "signed", "tied", "tiny"))


@cases("""
    m[:, k], f[k], f[:, k], c[:, k], c[..., k], c[0, :, k], c.T[k], c[:, [0, 2]], m[k[:, None], k]
    np.concatenate([f, f]), np.concatenate([f, m]), np.concatenate([f, f[:1]]), np.vstack([f, f])
    np.stack([f, f]), np.stack([f, f], 1), np.stack([m, f], -1), np.stack([x, y], 1)
    np.cumsum(f, 0), np.cumprod(f, 1), np.roll(f, 1, 0), np.roll(m, 1, 1), np.diff(f)
    c.T.sum(1), c.T.max(0), c.T.mean(2), np.broadcast_to(m, (2, 3, 5)).sum(1), f.T @ f
    f * 2, f + m, f + x, np.where(b, f, 0), f.astype(int), np.pad(f, 1), np.triu(f), f * 1j
""")
def test_a_result_lies_in_memory_as_numpys_does(source):
    """That decides whether `ravel` is a view, and so whether a write to it arrives."""
    orders = f"[(q.flags.c_contiguous, q.flags.f_contiguous, q.ravel('K')) for q in [{source}]]"
    assert_compiles(orders, order=0, points=["usual"])
