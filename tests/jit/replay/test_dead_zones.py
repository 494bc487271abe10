"""A tie that holds in a whole region does not vouch for one that holds at a point."""

import numpy as np
import pytest
from compiling import assert_replays, points, program_of
from numpy.testing import assert_allclose

import dualad
from dualad._jit.program import Kind
from dualad._jit.replay.dead_zones import in_dead_zones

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


@pytest.mark.parametrize("box", [None, 2.0])
def test_only_ties_after_a_switch_are_found(box):
    program = program_of(dualad.grad(lambda x: energy(x, box)), points(shape=(4, 3))[0])
    kinds = {program.checks[counter].kind for counter in in_dead_zones(program)}
    assert (Kind.NEAR in kinds) == (box is not None)


@pytest.mark.parametrize(
    "size", [abs, lambda r: abs(r).max(), lambda r: abs(r).sum(), lambda r: abs(r) / abs(r + 1)]
)
def test_a_test_of_convergence_is_no_switch(size):
    gradient = dualad.grad(lambda x: np.sum(np.where(size(np.sin(x)) < 1e-12, x, 2 * x)))
    program = program_of(gradient, points()[0])
    assert Kind.NEAR in {check.kind for check in program.checks.values()}
    assert Kind.NEAR not in {program.checks[counter].kind for counter in in_dead_zones(program)}
