"""Judging a function's derivatives by plain NumPy, in every way that a tangent can be stored."""

import contextlib
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose
from replays import assert_replays, is_sampled

import dualad
from dualad._tangents import thresholds

_LARGE = dict.fromkeys(["SMALL", "FEW", "DENSE_BUFFER", "DENSE_SCATTER"], 0)
_LARGE["TERM_OVERHEAD"] = -(10**9)  # so that a dense tangent is never the cheaper
STORAGES = {
    "default": {},
    "dense": dict.fromkeys(["SMALL", "DENSE_BUFFER", "DENSE_SCATTER"], 10**9),
    "factored": _LARGE | {"LOCAL": 0},
    "local": _LARGE,
    "collapsing": _LARGE
    | {
        "LOCAL": 2,
        "TERMS": 2,
        "SHORT_AXIS": 1,
        "LONG_ROW": 2,
        "WAITING": 6,
        "OVERWRITTEN": 6,
        "SCIPY": 0,
    },
}
# The steps are kept, and then multiplied from the seeds; or no two copies of a constant are made.
_CHOICES = {
    "recorded": {"FEW_INPUTS": 0, "UNSEEN_INPUTS": 0, "KEPT_ONCE": 1}
    | {"SERIAL_DOT": 4, "LARGE_VIEW": 4}
}


@contextlib.contextmanager
def storage(name):
    """Force one way of storing tangents, even at tiny sizes."""
    with mock.patch.dict(vars(thresholds), (STORAGES | _CHOICES)[name]):
        yield


def _leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in _leaves(part)]
    return [tree]


def difference(f, x, v, step=2.0**-12):
    """The slope of f along v, by fourth-order central differences."""
    a, b, c, d = (f(x + n * step * v) for n in (-2, -1, 1, 2))
    return (8 * (c - b) - (d - a)) / (12 * step)


def assert_matches_numpy(
    f, *args, order=2, tolerance=1e-6, storages=tuple(STORAGES), compiled_one_in=4
):
    """f(*args) has NumPy's values, shapes and dtypes, and the derivatives that differences give.

    Every argument is real and varies. f may return a tuple or list, and may write to arguments.
    A share of the tests also replay all that from a program that was captured at another point.
    """
    x, unravel = dualad.ravel(args)
    v = np.cos(np.arange(1.0, 1 + x.size))
    expected = _leaves(f(*unravel(x)))
    floats = [np.result_type(y).kind in "fc" for y in expected]

    def g(z):
        ys = [y for y, keep in zip(_leaves(f(*unravel(z))), floats, strict=True) if keep]
        return np.concatenate([np.ravel(y) for y in ys]) if ys else np.zeros(0)

    def close(got, wanted, slack=1):
        assert_allclose(got, wanted, slack * tolerance, slack * tolerance)

    value = _leaves(dualad.jvp(f, args, unravel(v))[0])
    for got, wanted in zip(value, expected, strict=True):
        assert_allclose(got, wanted, tolerance / 1e3, tolerance / 1e6, strict=True)
    slope = difference(g, x, v)
    close(dualad.jvp(g, (x,), (v,))[1], slope)
    curvature = order > 1 and difference(dualad.jacobian(g, mode="forward"), x, v)
    for name in storages:
        with storage(name):
            jacobian = dualad.jacobian(g, mode="forward")(x)
            close(jacobian @ v, slope)
            close(dualad.jacobian(g, sparse=True)(x).toarray(), jacobian)
            if order > 1:
                close(dualad.hessian(g, mode="forward")(x) @ v, curvature, 100)
    close(dualad.jacobian(g, mode="reverse")(x) @ v, slope)
    weights = np.sin(np.arange(1.0, 1 + slope.size)) * (1 + 0.5j if slope.dtype.kind == "c" else 1)

    def pulled(z):
        return dualad.vjp(g, z)[1](weights)[0]

    close(pulled(x) @ v, np.vdot(weights, slope).real, 10)
    if order > 1:
        close(dualad.jvp(pulled, (x,), (v,))[1], (weights.conj() @ curvature).real, 300)

    def derivatives(z):
        second = dualad.jvp(pulled, (z,), (v,)) if order > 1 else [pulled(z)]
        return *dualad.value_and_jacobian(g, mode="forward")(z), *second

    if is_sampled(compiled_one_in):  # captured at a point that the differences have visited
        assert_replays(derivatives, x + 2.0**-12 * v, x, tolerance=tolerance / 100)
