"""A tie that stays where it is does not vouch for one that moves with the inputs."""

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, points
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import dualad

# Each is 1 where x is 2, and 0 where it is between -1 and 0.
GATES = {
    "where": lambda x: np.where(x > 0, 1.0, 0.0),
    "truth": lambda x: x > 0,
    "clip": lambda x: np.clip(x, 0, 1),
    "abs": lambda x: (x + abs(x)) / (2 * x),
    "sign": lambda x: (1 + np.sign(x)) / 2,
    "ceil": lambda x: np.ceil(x / 9),
    "integer": lambda x: (x / 9 + 1).astype(int),
    "underflow": lambda x: np.exp(-((x - 2) ** 2) * 200),
    "tanh": lambda x: (1 + np.tanh(900 * x)) / 2,
    "max": lambda x: np.max(np.stack([x, 0 * x]), axis=0) / x,
    "sort": lambda x: np.sort(np.stack([x, 0 * x]), axis=0)[1] / x,
}
SHORTCUTS = {
    "equality": (lambda d: np.where(d == 0, 1.0, np.expm1(d) / np.where(d == 0, 1.0, d)), 0.5),
    "threshold": (lambda d: np.where(abs(d) < 1e-9, 1.0, np.expm1(d) / (d + (d == 0))), 0.5),
    "infinite-slope": (lambda d: np.cbrt(d**3), 1.0),
    "kinks": (lambda d: np.maximum(d, 0) + np.minimum(d, 0) + abs(d) * np.sign(d), 2.0),
}


@pytest.mark.parametrize("shortcut, slope", SHORTCUTS.values(), ids=SHORTCUTS)
@pytest.mark.parametrize("gate", GATES.values(), ids=GATES)
def test_a_dead_zone_does_not_hide_a_true_tie(gate, shortcut, slope):
    gradient = dualad.grad(lambda x: np.sum(shortcut(gate(x) * (x - 2))))
    samples = np.array([[dead, 2.1] for dead in np.linspace(-0.9, -0.1, 6)] + [[2.0, 2.1]])
    quick, mapped = dualad.jit(gradient), dualad.vmap(gradient)
    for found in [*map(quick, samples)], mapped(samples), mapped(samples):
        assert_allclose(np.array(found)[:, 0], [0] * 6 + [slope], atol=1e-6)


def energy(x, box=None):
    gaps = x[:, None] - x
    gaps = gaps if box is None else gaps - box * np.round(gaps / box)
    squares = np.sum(gaps**2, axis=-1)
    return np.sum(np.where(squares > 0, np.exp(-squares), 0))


@pytest.mark.parametrize("box", [None, 2.0])
def test_the_diagonal_of_a_table_of_distances_stays_compiled(box):
    assert_replays(lambda x: energy(x, box), dualad.grad, points(shape=(200, 3)))


VALUES = "x[0] x*t x[0]*t x-t x[0]**2 x[1]*(t-1) np.maximum(x[0],0)*x[1] np.exp(-40*t)*(x[0]-1)"
STEPS = [
    "np.where(abs({0}) < 1e-8, 0, np.sin({0}))",
    "np.where({0} == 0, 0, np.tanh({0}))",
    "np.where({0} > 0, {0}, 0)",
    "np.minimum({0}, 0)",
    "np.sign({0}) * abs({0})",
    "np.cbrt({0} ** 3)",
]
terms = st.builds(
    lambda step, value: f"np.sum({step.format(f'({value})')})",
    st.sampled_from(STEPS),
    st.sampled_from(VALUES.split()),
)
GRID = [(np.array([a, b]), t) for a in (0.0, 1.0, 1.3) for b in (0.0, 0.6) for t in (0.0, 1.0)]


@pytest.mark.filterwarnings("ignore::dualad.JitFallbackWarning", "ignore::dualad.NonsmoothWarning")
@settings(max_examples=15)
@given(st.lists(terms, min_size=2, max_size=2), st.permutations(GRID))
@example(["np.sum(np.minimum(x[0] ** 2, 0))", f"np.sum({STEPS[0].format('(x * t)')})"], GRID)
def test_earlier_calls_never_change_a_result(parts, order):
    gradient = dualad.grad(eval(f"lambda x, t: {' + '.join(parts)}"))
    quick = dualad.jit(gradient)

    def outcome(g, args):
        with np.errstate(all="ignore"):
            try:
                return g(*args)
            except dualad.DerivativeLostError:
                return np.full(2, np.nan)

    for args in [(np.array([0.3, 0.7]), 0.1)] * 2 + order:
        assert_allclose(outcome(quick, args), outcome(gradient, args), atol=1e-5)


def test_nor_do_they_if_the_differentiated_point_is_a_constant():
    def slope(t):
        return dualad.grad(lambda k: np.where(k * t == 0, 0.0, np.sin(k * t)))(0.0)

    quick = dualad.jit(slope)
    assert_allclose([quick(t) for t in (0.0, 0.0, 0.0, 0.0, 2.0)], [0, 0, 0, 0, 2], atol=1e-6)


def test_twins_see_the_writes_of_a_function_to_its_argument():
    def step(x, t):
        x -= dualad.grad(lambda y: np.sum(y * y) / 4)(x)
        return dualad.grad(lambda y: np.sum(np.where(y * t == 0, 0.0, np.sin(y * t))))(x)

    calls = [(np.array([1.0, 2.0]), np.array([0.0, 1.0]))] * 4 + [(np.arange(2.0), np.ones(2))]
    assert_agrees(dualad.jit(step), step, calls, 1e-6)


def test_tied_values_share_the_slope_of_a_median_at_every_call():
    quick = dualad.jit(dualad.grad(lambda x: np.median(np.append(x, [0, 3]))))
    for _ in range(6):
        assert_allclose(quick(np.array([0.0, -1.0])), [0.5, 0])
    assert_allclose(quick(np.array([0.0, 1.0])), [0.25, 0.5])
