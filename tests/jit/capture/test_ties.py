"""A program that meets a tie gives the interpreter's derivative, or its error."""

from lowerings import assert_compiles, cases


@cases("""
    np.maximum(x, 0) - np.maximum(-x, 0)
    abs(x) ** 2, abs(x) * x
    np.where(x == 0, 1, np.sin(x) / x)
    np.where(x > y, x, y)
    np.where(abs(x) < 1e-12, 1, np.expm1(x) / x)
    np.sqrt(x * x + y * y)
    np.sign(x) * x, np.floor(x) + x % 1
    np.clip(x, 0, 1) + np.minimum(x, 0)
    x.max() + x.min()
    x[x.argmax()] + np.sort(x)[0]
    np.round(x, 12) * x
""")
def test_ties(source):
    assert_compiles(source, native=False, points=("usual", *["tied", "equal"] * 4))
