"""Convolutions with small kernels, at every kind of boundary."""

from lowerings import assert_compiles, cases

from dualad.scipy import ndimage, signal

POINTS = "usual", "signed", "tied", "equal", "nan", "inf", "tiny"


@cases("""
    [signal.convolve(x, v, mode) for mode in ("full", "same", "valid")], signal.convolve(v, x)
    signal.correlate(m, g[:2, :2], "same"), signal.correlate(v, x, "same"), \
        signal.convolve(long, [1.0, 0, -1])
    [signal.convolve2d(m, g[:2], "same", edge, 2) for edge in ("fill", "wrap", "symm")]
    signal.convolve2d(m, g, "valid"), signal.convolve2d(np.eye(4), g)
    [ndimage.convolve(m, g[:2], mode=mode) for mode in ("reflect", "nearest", "mirror", "wrap")]
    ndimage.correlate(m, [[1.0, 0], [0, -2]], mode="constant", cval=3.0, origin=-1)
    ndimage.gaussian_filter(m, 0.8), ndimage.gaussian_filter(m, (0, 1), 2), \
        ndimage.gaussian_filter(x, 0)
""")
def test_native(source):
    assert_compiles(source, ndimage=ndimage, signal=signal, points=POINTS)


@cases("""
    signal.convolve(long, long), signal.convolve(z, v), signal.convolve(h, h)
    ndimage.uniform_filter(m, 3), ndimage.uniform_filter(long, 20, mode="constant", cval=2.0)
    ndimage.gaussian_filter(long, 30), ndimage.gaussian_filter(x, 1 + n * n, radius=2)
    ndimage.convolve(x, v, output=float)
""")
def test_others(source):
    points = "usual", "signed"
    assert_compiles(source, ndimage=ndimage, signal=signal, native=False, points=points)
