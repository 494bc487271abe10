"""Values, shapes, dtypes and derivatives over random shapes, axes and keywords."""

# ruff: noqa: SIM905
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, valid_tuple_axes
from numpy.testing import assert_allclose, assert_array_equal
from oracle import STORAGES, assert_matches_numpy

import dualad

SHAPES = array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3) | array_shapes(
    min_side=2, max_side=3
)
REDUCTIONS = "prod max min ptp mean average var std median".split()
REDUCTIONS += "nansum nanprod nanmax nanmin nanmean nanvar nanstd nanmedian".split()
SCANS = "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod".split()
FOLDED = "add subtract multiply divide maximum fmin hypot logaddexp logaddexp2 copysign".split()
METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
    weibull linear median_unbiased normal_unbiased lower higher midpoint nearest""".split()
few = settings(max_examples=8)


def spread(shape):
    """Entries that stay clear of each other and of zero."""
    n = int(np.prod(shape))
    return np.asarray(0.5 + np.random.default_rng(n).permutation(n).reshape(shape) / max(n, 1))


def scattered(shape):
    return np.random.default_rng(1).random(shape) < 0.7


def with_nans(name, x):
    return (
        x + np.where(np.arange(x.size) % 5 == 1, np.nan, 0).reshape(x.shape).astype(x.dtype)
        if "nan" in name
        else x
    )


def axes(shape):
    one = st.integers(-len(shape), len(shape) - 1) if shape else st.nothing()
    return st.none() | one | valid_tuple_axes(len(shape))


def outcome(f, *args):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return f(*args), {w.category for w in caught}
        except (ValueError, TypeError, IndexError, ZeroDivisionError) as error:
            return type(error), None


def check(data, f, x):
    """The same errors and warnings as NumPy, and else its values and derivatives."""
    single = x.astype(np.float32)
    expected, warned = outcome(f, single)
    got, also_warned = outcome(dualad.jvp, f, (single,), (np.ones_like(single),))
    assert warned == also_warned
    if warned is None:
        assert got is expected
        return
    assert_array_equal(got[0], expected, strict=True)
    if not warned and np.isfinite(expected).all():
        assert_allclose(got[1], dualad.jvp(f, (x,), (np.ones_like(x),))[1], 1e-3, 1e-4)
        assert_matches_numpy(f, x, storages=[data.draw(st.sampled_from(list(STORAGES)))])


@pytest.mark.parametrize("name", REDUCTIONS)
@few
@given(shape=SHAPES, keepdims=st.booleans(), data=st.data())
def test_reductions(name, shape, keepdims, data):
    options = {"axis": data.draw(axes(shape)), "keepdims": keepdims}
    kind = name.removeprefix("nan")
    if kind not in ("ptp", "average", "median") and data.draw(st.booleans()):
        options["where"] = scattered(shape[-1:])
    if kind in ("sum", "prod", "max", "min") and data.draw(st.booleans()):
        options["initial"] = 0.93
    if kind in ("var", "std"):
        options[data.draw(st.sampled_from(["ddof", "correction"]))] = data.draw(st.integers(0, 1))
    check(data, lambda x: getattr(np, name)(with_nans(name, x), **options), spread(shape))


@pytest.mark.parametrize("name", SCANS)
@few
@given(shape=SHAPES, axis=st.sampled_from([None, 0, -1, 1]), data=st.data())
def test_scans(name, shape, axis, data):
    options = {"include_initial": data.draw(st.booleans())} if "cumulative" in name else {}
    check(
        data, lambda x: getattr(np, name)(with_nans(name, x), axis=axis, **options), spread(shape)
    )


@pytest.mark.parametrize("method", METHODS)
@few
@given(shape=SHAPES, data=st.data())
def test_quantiles(method, shape, data):
    name = data.draw(st.sampled_from(["quantile", "nanquantile", "percentile", "nanpercentile"]))
    q = np.array(data.draw(st.sampled_from([0.37, 0.5, [0.0, 0.81, 1.0]])))
    q = q * 100 if "percent" in name else q
    options = {"axis": data.draw(axes(shape)), "keepdims": data.draw(st.booleans())}
    f = getattr(np, name)
    check(data, lambda x: f(with_nans(name, x), q, method=method, **options), spread(shape))


@pytest.mark.parametrize("name", FOLDED)
@few
@given(shape=SHAPES, data=st.data())
def test_reduce(name, shape, data):
    options = {"axis": data.draw(axes(shape)), "keepdims": data.draw(st.booleans())}
    options |= data.draw(st.sampled_from([{}, {"initial": None}, {"initial": 0.93}]))
    options |= data.draw(st.sampled_from([{}, {"where": scattered(shape)}]))
    check(data, lambda x: getattr(np, name).reduce(x, **options), spread(shape))


@pytest.mark.parametrize("name", FOLDED)
@few
@given(shape=SHAPES, axis=st.integers(-1, 1), data=st.data())
def test_accumulate_and_reduceat(name, shape, axis, data):
    ufunc = getattr(np, name)
    cuts = np.array(data.draw(st.lists(st.integers(0, 1), max_size=4)), int)
    check(data, lambda x: ufunc.accumulate(-x, axis), spread(shape))
    check(data, lambda x: ufunc.reduceat(-x, cuts, axis), spread(shape))


@pytest.mark.parametrize("name", FOLDED)
@few
@given(shape=SHAPES, data=st.data())
def test_at_and_outer(name, shape, data):
    ufunc = getattr(np, name)
    keys = [[1, 0, 1, -1, 1], 0, (), ([0, 0], [1, 1]), (..., [1, 1]), slice(1, None), []]
    key = data.draw(st.sampled_from([*keys, scattered(shape)]))

    def at(x):
        y = x.copy()
        ufunc.at(y.T if shape == shape[::-1] else y, key, np.cos(x[key]) + 0.013)
        return y

    check(data, at, spread(shape))
    check(data, lambda x: ufunc.outer(x, x.ravel()[:2] + 0.013), spread(shape))
