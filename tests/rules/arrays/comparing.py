"""Running one function on plain arrays and on Duals, and comparing all that a caller can see."""

import warnings

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal
from oracle import difference, storage

import dualad

LAYOUTS = {
    "C": lambda x: x.copy(),
    "F": lambda x: x.copy("F"),
    "reversed": lambda x: x[::-1].copy()[::-1] if x.ndim else x.copy(),
    "strided": lambda x: np.stack([x, 2 * x], -1)[..., 0],
    "swapped": lambda x: x.swapaxes(0, 1).copy().swapaxes(0, 1) if x.ndim > 1 else x.copy(),
    "scalar": lambda x: x[()] if not x.ndim else x.copy(),
}
layouts = st.sampled_from(list(LAYOUTS))


def numbers(shape, seed=0):
    """Distinct values of both signs, far enough apart for differences to keep their order."""
    size = int(np.prod(shape))
    return (np.random.default_rng(seed).permutation(size) - size / 3 + 0.1 + seed / 7).reshape(
        shape
    )


def shapes(min_dims=0, max_dims=3):
    sides = st.sampled_from([2, 3, 1, 2, 3, 4, 0])
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


def axes(ndim):
    """An axis, which a 0-d array does not have."""
    return st.integers(-ndim, max(ndim - 1, 0))


def positions(n, shape=None):
    shape = shapes(0, 2) if shape is None else shape
    return hnp.arrays(np.intp, shape, elements=st.integers(-n, max(n - 1, 0)))


def _leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in _leaves(part)]
    return [] if tree is None else [tree]


def _is_array(x):
    return hasattr(x, "__len__")


def _form(y, inputs):
    form = {"shape": np.shape(y), "dtype": np.result_type(y), "array": _is_array(y)}
    if _is_array(y) and y.size:
        form["flags"] = y.flags.c_contiguous, y.flags.f_contiguous, y.flags.writeable
        form["view"] = [np.shares_memory(y, x) for x in inputs]
    return form


def assert_same(f, *args, layout="C", write=True):
    """f has NumPy's results, layouts, views, errors and derivatives. Every argument varies.

    With `write`, the results are then scaled in place, which must reach what they are views of.
    """
    z, unravel = dualad.ravel([np.asarray(x) for x in args])
    seen = []

    def g(z):
        inputs = [LAYOUTS[layout](x[...]) for x in unravel(z)]
        result = f(*inputs)
        outputs = _leaves(result)
        container = type(result) if isinstance(result, tuple | list) else None
        seen.append((container, [_form(y, inputs) for y in outputs]))
        for y in outputs:
            if write and _is_array(y) and y.flags.writeable and y.dtype.kind in "fc":
                y *= 1.5
        return np.concatenate([np.ravel(y) for y in (*outputs, *inputs)])

    v = np.cos(np.arange(1.0, 1 + z.size))
    try:
        expected = g(z)
    except (TypeError, ValueError, IndexError, ZeroDivisionError, Warning) as error:
        with pytest.raises(type(error)):
            dualad.jvp(g, (z,), (v,))
        return
    value, tangent = dualad.jvp(g, (z,), (v,))
    assert seen[1] == seen[0]
    assert_array_equal(value, expected, strict=True)
    single = any(form["dtype"] in (np.float32, np.complex64) for form in seen[0][1])
    with warnings.catch_warnings(action="ignore"):
        slope = difference(g, z, v, 2.0**-7 if single else 2.0**-12)
    tolerance = 2e-3 if single else 1e-7
    assert_allclose(tangent, slope, tolerance, tolerance)
    with storage("factored"):
        assert_allclose(dualad.jacobian(g)(z) @ v, tangent, 1e-5 if single else 1e-10, 1e-5)


def each(table):
    """Run a test for each entry of a table of calls, as its argument `call`."""
    return pytest.mark.parametrize("call", table.values(), ids=table)
