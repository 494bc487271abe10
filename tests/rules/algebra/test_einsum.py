import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy

import dualad


@st.composite
def sums(draw):
    """Subscripts with repeats, ellipses, broadcast and empty axes, and a shape for each term."""
    lengths = {letter: draw(st.sampled_from([2, 3, 2, 1, 0])) for letter in "aBcd"}
    terms, shapes = [], []
    for _ in range(draw(st.integers(1, 3))):
        term = draw(st.text("aBcd", max_size=3))
        own = {x: 1 if draw(st.integers(0, 7)) == 7 else n for x, n in lengths.items()}
        shape = [own[x] for x in term]
        if draw(st.booleans()):
            at = draw(st.integers(0, len(term)))
            term = term[:at] + "..." + term[at:]
            shape[at:at] = draw(st.sampled_from([[], [2], [1], [2, 1]]))
        terms.append(term)
        shapes.append(shape)
    text = ",".join(terms)
    if draw(st.booleans()):
        letters = draw(st.permutations(sorted(set(text) - set(".,"))))
        text += "->..." + "".join(letters[: draw(st.integers(0, len(letters)))])
    return text, shapes


@given(sums())
def test_random_subscripts(case):
    text, shapes = case
    arrays = [np.random.default_rng(i).normal(size=shape) for i, shape in enumerate(shapes)]
    order = 2 if sum(x.size for x in arrays) < 20 else 1
    assert_matches_numpy(lambda *xs: np.einsum(text, *xs), *arrays, order=order)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.einsum(a, [30, ...], a[0], [30]),
        lambda a: np.einsum(a, [2, 0], a + 1j, [0, 1], [1, 2]),
        lambda a: np.einsum("ij, jk, kl, li", a, a, np.ones((3, 3), int), a, optimize="optimal"),
        lambda a: np.einsum("i,ij,ij", a[0], np.ones((3, 3), bool), np.tri(3, dtype=bool)),
        lambda a: np.einsum("i,i", [a[0, 0], 2.0, a[1, 2]], a[1], dtype=complex),
        lambda a: np.einsum("ij,j->i", a, a[0], out=np.zeros_like(a[0])),
    ],
)
def test_other_ways_to_call_it(f, rng):
    assert_matches_numpy(f, rng.normal(size=(3, 3)))


@pytest.mark.parametrize("text", ["ii->i", "ij->ji", "...", "ba"])
def test_views_stay_views(text, rng):
    def f(a):
        view = np.einsum(text, a)
        view *= view
        a[0] += a[1]
        return a, view

    assert_matches_numpy(f, rng.normal(size=(3, 3)))


def test_several_operands_build_nothing_large(rng):
    x, weights = rng.normal(size=(2, 3000))
    tracemalloc.start()
    gradient = dualad.grad(
        lambda x: np.einsum("i,j,i,j", x, x, weights, weights, optimize=True),
    )(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(gradient, 2 * (x @ weights) * weights)
    assert peak < 5e6


def test_bad_subscripts_get_numpys_error():
    with pytest.raises(ValueError, match="too many subscripts"):
        np.einsum("ij", dualad.Dual(np.ones(2), np.ones(2)))


def test_float32_stays():
    x = np.float32([1, 2])
    y = np.einsum("i,j", dualad.Dual(x, x), x)
    assert_array_equal(y.tangent, np.outer(x, x), strict=True)
