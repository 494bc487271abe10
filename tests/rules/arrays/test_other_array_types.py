"""Beside a masked array, a matrix or a foreign array, a call is right or it raises a TypeError."""

import array
import operator
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy, difference
from rules.arrays.comparing import each

import dualad

X = np.array([[0.43, -0.71], [1.93, 1.27]])
DATA = np.array([[1.1, 2.3], [0.6, 1.7]])
MASK = np.array([[False, True], [False, False]])


class Doubling(np.ndarray):
    """A subclass whose arithmetic is not NumPy's."""

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        inputs = [2 * np.asarray(x) if isinstance(x, Doubling) else x for x in inputs]
        kwargs.pop("out", None)
        return getattr(ufunc, method)(*inputs, **kwargs)


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return DATA.copy()


def _matrix():
    with warnings.catch_warnings(action="ignore"):
        return np.matrix(DATA)


OTHERS = {
    "masked array": lambda: np.ma.array(DATA, mask=MASK, copy=True),
    "masked constant": lambda: np.ma.masked,
    "matrix": _matrix,
    "subclass": lambda: DATA.copy().view(Doubling),
    "convertible": Convertible,
    "array.array": lambda: array.array("d", [1.1, 2.3]),
}
OPERATORS = "add sub mul truediv floordiv mod pow matmul lt ge eq ne iadd imul"
FUNCTIONS = """add maximum hypot less logical_and dot outer kron append isclose array_equal union1d
    linspace atleast_2d broadcast_arrays meshgrid copyto fill_diagonal full_like"""
CALLS = [getattr(operator, name) for name in OPERATORS.split()]
CALLS += [getattr(np, name) for name in FUNCTIONS.split()]
CALLS += [
    lambda a, b: np.concatenate([a, b]),
    lambda a, b: np.hstack([a, b]),
    lambda a, b: np.block([a, b]),
    lambda a, b: np.where(MASK, a, b),
    lambda a, b: np.where(a > 1, b, -b),
    lambda a, b: np.select([MASK], [a], b),
    lambda a, b: np.choose(MASK, [a, b]),
    lambda a, b: np.insert(a, 0, b),
    lambda a, b: np.putmask(a, MASK, b),
    lambda a, b: np.floor(a, out=b),
    lambda a, b: operator.setitem(a, ..., b),
]


def _entries(y):
    """All the numbers of a result, with a marker for each that is masked."""
    if isinstance(y, tuple | list):
        return np.concatenate([_entries(part) for part in y])
    if isinstance(y, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(y), -99.0, y.data).ravel()
    if isinstance(y, dualad.Dual):
        return y.ravel()
    return np.zeros(0) if y is None else np.asarray(y).ravel() * 1.0


def _is_refused(f, x):
    """Whether f takes an array, and raises for a Dual. Where it returns, it must be right."""

    def g(x):
        return _entries(f(x.copy()))

    v = np.cos(x)
    try:
        expected = g(x)
    except Exception:
        return False  # not a call that NumPy takes
    try:
        value, tangent = dualad.jvp(g, (x,), (v,))
    except TypeError:
        return True
    assert_allclose(value, expected)
    assert_allclose(tangent, difference(g, x, v), 1e-6, 1e-6)
    return False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("x", [X, X[1, 0]], ids=["array", "scalar"])
@pytest.mark.parametrize("name", OTHERS)
def test_on_either_side(name, x):
    other = OTHERS[name]
    on_the_right = {f for f in CALLS if _is_refused(lambda x, f=f: (f(x, y := other()), x, y), x)}
    on_the_left = {f for f in CALLS if _is_refused(lambda x, f=f: (f(y := other(), x), x, y), x)}
    if name in ("convertible", "array.array"):  # these are no more than their numbers
        assert not on_the_right and on_the_left <= {np.full_like}
    else:
        assert not on_the_right & {operator.lt, operator.eq}
        assert not (on_the_right | on_the_left) & {np.less, np.array_equal, np.broadcast_arrays}


@each({name: OTHERS[name] for name in ("masked array", "matrix")})
def test_the_refusal_names_the_type_and_its_advice_works(call):
    x, other = dualad.Dual(X, np.ones((2, 2))), call()
    for product in lambda: x * other, lambda: other * x:
        with pytest.raises(TypeError, match="(MaskedArray|matrix).*np.asarray|masked array"):
            product()
    assert_allclose((x * np.asarray(other)).tangent, DATA)


@pytest.mark.parametrize("x", [X, X[1, 0]], ids=["array", "scalar"])
@each(
    {
        "array": lambda x: np.ma.array(x, mask=x < 0),
        "masked_less": lambda x: np.ma.masked_less(x, 0),
        "power": lambda x: np.ma.power(x, 2),
        "sum": np.ma.sum,
        "multiply": lambda x: np.ma.multiply(2, x),
        "logical_or": lambda x: np.ma.logical_or(x, x),
        "where": lambda x: np.ma.where(x > 0, x, 0),
        "concatenate": lambda x: np.ma.concatenate([x[None], x[None]]),
    }
)
def test_numpy_ma_is_refused(call, x):
    with pytest.raises(dualad.DerivativeLostError, match="masked array.*np.where"):
        dualad.jvp(call, (x,), (x,))


@pytest.mark.parametrize("call", [np.ma.masked_invalid, np.ma.sqrt, np.ma.log])
def test_numpy_ma_cannot_test_a_domain(call):
    with pytest.raises(TypeError):
        dualad.jvp(call, (X,), (X,))


def test_a_memory_map_is_an_ordinary_array(tmp_path):
    stored = np.memmap(tmp_path / "data", float, "w+", shape=(2, 2))
    stored[...] = DATA
    assert_matches_numpy(lambda x: (stored * x, x @ stored, np.vstack([stored, x])), X)
