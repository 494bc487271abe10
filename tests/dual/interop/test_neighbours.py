"""xarray and pint wrap a Dual, pandas objects count as arrays, and so does a memory map."""

import numpy as np
import pandas as pd
import pint
import pytest
import scipy.special
import xarray as xr
from numpy.testing import assert_allclose
from oracle import difference

import dualad

X = np.array([0.7, 1.3, 0.4])
TABLE = np.cos(np.arange(12.0)).reshape(4, 3) + 1.5
FIELD = xr.DataArray(TABLE, coords={"year": np.arange(4), "site": ["a", "b", "c"]})
UNITS = pint.UnitRegistry()
DEPTH = UNITS.Quantity(TABLE[0], "m")
FRAME = pd.DataFrame(TABLE, [7, 5, 6, 4], ["age", "dose", "mass"])
ROW, COUNTS = FRAME.iloc[0], pd.Series([1, 0, 3], dtype="Int64")
GAPS = pd.Series([1.0, np.nan, 3.0, 2.0], FRAME.index)


def by_site(x):
    return xr.DataArray(x[::-1], coords={"site": ["c", "b", "a"]})


def written(x):
    y = x.copy()
    y += ROW
    y[ROW > 1.5] = ROW[ROW > 1.5]
    return x * y


CALLS = {
    "xarray/aligned": lambda x: np.exp(by_site(x) * FIELD).std("year").data,
    "xarray/operators": lambda x: (x * FIELD + FIELD / x - x[0] ** FIELD).sel(site="b").data,
    "xarray/ufuncs": lambda x: (np.hypot(x, FIELD) + scipy.special.xlogy(FIELD, x)).sum().data,
    "xarray/functions": lambda x: np.dot(FIELD, x) + np.where(FIELD > 1, x, FIELD)[:, 0],
    "xarray/both": lambda x: np.concatenate([x, by_site(x**2)]),
    "xarray/clip": lambda x: np.clip(FIELD, x[0], 2 * x[1]).mean("site").data,
    "xarray/where": lambda x: (FIELD * x).where(x < FIELD).mean("year").data,
    "xarray/dataset": lambda x: (x[0] * FIELD.to_dataset(name="v")).v.cumsum("year").data,
    "xarray/dot": lambda x: FIELD.weighted(by_site(x)).mean("site").data,
    "pint/operators": lambda x: (x * DEPTH + DEPTH / x + x[0] * UNITS.km).m_as("ft"),
    "pint/unit": lambda x: (UNITS.inch * x / (x[1] / UNITS.s)).m_as("m s"),
    "pint/matmul": lambda x: (x @ DEPTH + DEPTH @ x**2).m_as("cm"),
    "pint/functions": lambda x: np.dot(x**2, np.multiply(x, DEPTH)).m_as("cm"),
    "pint/no dimension": lambda x: np.concatenate([x, DEPTH / UNITS.cm]).m_as(""),
    "pint/offset": lambda x: UNITS.Quantity(x**2, "degC").m_as("degF"),
    "pandas/operators": lambda x: ROW * x + x[0] / ROW - x**ROW,
    "pandas/nullable": lambda x: scipy.special.xlogy(COUNTS, x),
    "pandas/frame": lambda x: np.sum(np.exp(x[0] - FRAME) * x, axis=1),
    "pandas/functions": lambda x: np.dot(FRAME, x) * np.average(x, weights=ROW),
    "pandas/more": lambda x: np.interp(ROW, np.cumsum(x), ROW) + np.polyval(x, ROW),
    "pandas/index": lambda x: x[0] * FRAME.index,
    "pandas/writes": written,
    "pandas/product": lambda x: np.sum(np.exp(FRAME @ x) - FRAME.age * (FRAME @ x)),
    "pandas/gaps": lambda x: ((GAPS - FRAME @ x) ** 2).sum() + (GAPS * (FRAME @ x)).max(),
    "pandas/isna": lambda x: np.where(pd.isna(x * [1, np.nan, 1]), 0, x),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_plain_value_and_its_derivatives(name):
    f = CALLS[name]

    def plain(x):
        return np.asarray(f(x), float)

    v = np.cos(X)
    for mode in "forward", "reverse":
        value, jacobian = dualad.value_and_jacobian(f, mode=mode)(X)
        assert_allclose(value, plain(X))
        assert_allclose(jacobian @ v, difference(plain, X, v), 1e-6, 1e-6)
    assert_allclose(dualad.hessian(f)(X) @ v, difference(dualad.jacobian(f), X, v), 1e-5, 1e-5)


def test_units_are_still_checked():
    with pytest.raises(pint.DimensionalityError):
        dualad.jacobian(lambda x: (x + DEPTH).magnitude)(X)


@pytest.mark.parametrize(
    "store",
    [
        pd.Series,
        lambda x: pd.DataFrame({"a": x}),
        lambda x: pd.DataFrame(np.outer(x, x)),
        lambda x: FRAME.T.assign(model=x),
    ],
)
def test_pandas_refuses_to_store_a_varying_array(store):
    with pytest.raises(dualad.DerivativeLostError, match="pandas.*xarray"):
        dualad.jacobian(store)(X)


def test_text_beside_a_dual_is_refused():
    with pytest.raises(TypeError, match="numeric columns"):
        dualad.jacobian(lambda x: x[0] * FRAME.assign(name="a"))(X)


def test_a_later_write_to_a_series_does_not_reach_the_derivative():
    weights = ROW.copy()
    _, pullback = dualad.vjp(lambda x: x @ weights, X, mode="reverse")
    weights.iloc[:] = 0.0
    assert_allclose(pullback(1.0)[0], ROW)


def test_a_memory_map_is_an_input(tmp_path):
    np.save(tmp_path / "x.npy", X)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")

    def f(tree):
        tree["x"] **= 2
        return tree["x"].sum()

    g = dualad.grad(f)({"x": x})
    assert type(g["x"]) is np.ndarray and (g["x"] == 2 * X).all()
    assert_allclose(dualad.jvp(np.sin, (x,), (x,))[1], X * np.cos(X))
    assert_allclose(dualad.vjp(np.sin, x)[1](x)[0], X * np.cos(X))
    assert type(dualad.move(x, by=x)) is type(dualad.ravel(x)[0]) is np.ndarray


METHODS = """sum() mean() std() var() max() min() cumsum() round(1) squeeze() ravel() flatten()
    take([0]) repeat(2) reshape(-1) transpose() copy() conj() conjugate() item(0) astype(float)
    prod() reshape(-1,1).trace() reshape(-1,1).diagonal() reshape(-1,1).swapaxes(0,1)"""


@pytest.mark.parametrize("x", [X, X[0]], ids=["array", "scalar"])
@pytest.mark.parametrize("call", METHODS.split())
def test_a_method_of_a_quantity_gives_its_units(call, x):
    def f(x):
        return (eval(f"(x * UNITS.km).{call}") * UNITS.s).to_base_units().magnitude

    with np.errstate(invalid="ignore"):
        assert_allclose(dualad.jvp(f, (x,), (x,))[0], f(x))


@pytest.mark.parametrize(
    ("x", "f", "slopes"),
    [
        (DEPTH, lambda depth: depth.m_as("cm").sum(), 100),
        (FIELD, lambda field: field.mean("year").sum().data, 0.25),
        (ROW, lambda row: row["age"] + row["dose"], [1, 1, 0]),
        (FRAME, lambda frame: frame["dose"].sum(), [[0, 1, 0]] * 4),
    ],
)
def test_as_the_argument_it_is_refused_with_a_recipe_that_works(x, f, slopes):
    with pytest.raises(TypeError, match="Differentiate its numbers") as caught:
        dualad.grad(f)(x)
    recipe = str(caught.value).partition("function: ")[2].rstrip(".")
    assert_allclose(eval(recipe, {"grad": dualad.grad, "f": f, "x": x}), slopes)


def test_the_recipe_for_a_dataset_gives_a_slope_for_each_variable():
    def f(fields):
        return (2 * fields.rain + fields.snow).sum().data

    x = xr.Dataset({"rain": FIELD, "snow": FIELD})
    with pytest.raises(TypeError, match="Differentiate its numbers") as caught:
        dualad.grad(f)(x)
    recipe = str(caught.value).partition("function: ")[2].rstrip(".")
    slopes = eval(recipe, {"grad": dualad.grad, "f": f, "x": x})
    assert_allclose(slopes["rain"], 2)
    assert_allclose(slopes["snow"], 1)


def test_as_the_output_it_is_refused():
    with pytest.raises(TypeError, match="Return its numbers: x.magnitude"):
        dualad.jacobian(lambda x: x * DEPTH)(X)
