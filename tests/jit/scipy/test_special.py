"""Special functions and sums of exponentials."""

from lowerings import assert_compiles, cases

from dualad.scipy import special


@cases("""
    special.logsumexp(m, 1, x), special.logsumexp(x, b=[1, 2, 3, 4, 5])
    special.logsumexp(x), special.logsumexp(f, 0), special.logsumexp(c, (0, -1), keepdims=True)
    special.logsumexp(h), special.logsumexp(x - 800)
    special.softmax(x), special.softmax(m, -1), special.softmax(h)
    special.log_softmax(x), special.log_softmax(f, axis=0)
    special.logsumexp(np.append(x, -np.inf)), special.softmax(np.append(x, -np.inf))
    special.softplus(x), special.expit(x), special.log_expit(x), special.logit(x), special.expit(h)
    special.xlogy(x, y), special.xlog1py(x, y)
    special.erf(x), special.erfc(x), special.ndtr(x), special.log_ndtr(x)
    special.gammaln(x), special.digamma(x), special.betaln(x, y)
""")
def test_values_are_native(source):
    assert_compiles(source, special=special, order=0)
    assert_compiles(
        source, special=special, native=False, points=("usual", "signed", "tied", "inf")
    )


@cases("""
    special.logsumexp(x, b=y), special.logsumexp(i), special.logsumexp(n, keepdims=True), \
        special.logsumexp(z)
    special.softmax(i), special.softmax(n), special.softplus(i), special.softplus(s), \
        special.expit(i8)
""")
def test_others(source):
    assert_compiles(source, special=special, native=False)
