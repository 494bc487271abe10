"""Each pass keeps what NumPy makes of a program, and does what it is there for."""

import itertools

import numpy as np
import pytest
from compiling import assert_replays, assert_same, outputs_of, points, program_of, random_function

import dualad
from dualad._jit.native.instructions import is_native
from dualad._jit.passes import fusing
from dualad._jit.passes.delegating import delegated
from dualad._jit.passes.fusing import Group
from dualad._jit.passes.merging import merged
from dualad._jit.passes.pruning import pruned
from dualad._jit.passes.schedule import scheduled
from dualad._jit.passes.simplifying import simplified
from dualad._jit.passes.splitting import with_long_axes, with_long_axes_inside, with_separate_parts
from dualad._jit.program import Call


def steps_of(schedule):
    return [step for item in schedule for step in (item.ops if isinstance(item, Group) else [item])]


def schedule_of(f, *arrays):
    return scheduled(program_of(f, *arrays), is_native, threads=False)


def names_in(schedule):
    return [step.fn.name for step in steps_of(schedule) if not isinstance(step, Call)]


PASSES = {
    "pruned": pruned,
    "simplified": simplified,
    "merged": lambda steps, kept: pruned([*merged(steps)], kept),
    "delegated": lambda steps, kept: [*delegated(steps, is_native)],
    "turned": with_long_axes_inside,
    "split": lambda steps, kept: with_separate_parts(with_long_axes(steps) or steps, kept),
}


@pytest.mark.parametrize("seed", range(20))
def test_each_pass_keeps_the_results(seed):
    f, shape = random_function(seed)
    x, y = points(2, shape)
    program = program_of(dualad.value_and_grad(f), x)
    kept, steps = {*program.inputs, *program.outputs, *program.checks}, program.steps
    expected = [np.ravel(part) for part in dualad.value_and_grad(f)(y)]
    assert_same(outputs_of(program, steps, y), expected)
    for rewrite in PASSES.values():
        steps = rewrite(steps, kept)
        assert_same(outputs_of(program, steps, y), expected)
    assert_same(outputs_of(program, steps_of(scheduled(program, is_native, False)), y), expected)


def test_a_gradient_of_a_sum_is_one_loop_and_leaves_out_the_value():
    schedule = schedule_of(dualad.grad(lambda x: np.sum(np.log1p(x * x))), np.ones(500))
    assert len(schedule) == 1 and "log1p" not in names_in(schedule)


def test_a_costly_function_is_computed_once_and_one_of_constants_never():
    table = np.linspace(1, 2, 100)
    schedule = schedule_of(lambda x: np.exp(x) * np.exp(x) + np.cos(np.ones_like(x) * table), table)
    assert names_in(schedule).count("exp") == 1 and "cos" not in names_in(schedule)


def test_a_read_is_not_moved_onto_what_its_step_overwrites():
    def shift(x):
        x = x.copy()
        x[1:] = x[:-1].copy()
        return x

    x = np.arange(100.0)
    quick = dualad.jit(shift)
    assert all(np.array_equal(quick(x), shift(x)) for _ in range(4))


def test_a_large_product_goes_to_blas_and_a_thin_one_does_not():
    def routines(a, b):
        return [item.callee.name for item in schedule_of(np.matmul, a, b) if isinstance(item, Call)]

    assert routines(np.ones((40, 30)), np.ones((30, 50))) == ["gemm"]
    assert routines(np.ones((400, 3)), np.ones((3, 3))) == []


def test_the_zeros_of_seeds_cost_nothing():
    def count(n):
        t = np.linspace(0, 1, 200)
        f = dualad.jacobian(lambda p: sum(np.exp(p[i] * t) for i in range(n)))
        return len(names_in(schedule_of(f, np.ones(n))))

    assert count(12) < 2.5 * count(6)


def kernels_in(schedule):
    return {
        tuple((op.fn, op.shape, op.ins[0].strides) for op in item.ops)
        for item in schedule
        if not item.is_loop
    }


def test_rare_blocks_past_a_budget_are_made_of_shared_steps(monkeypatch):
    monkeypatch.setattr(fusing, "_MOST_CODE", 0)
    ends = np.sort(np.random.default_rng(0).integers(0, 600, 300))

    def f(x):
        return sum(np.sin(x[a:b]) @ x[a:b] for a, b in itertools.pairwise(ends))

    assert all(len(kernel) == 1 for kernel in kernels_in(schedule_of(f, np.ones(600))))
    assert_replays(f, dualad.grad, points(shape=600))


def test_pairs_of_indices_share_their_code():
    pairs = np.random.default_rng(0).permutation(2000).reshape(-1, 2)
    schedule = schedule_of(lambda x: sum(np.sum(x[pair] ** 2) for pair in pairs), np.ones(2000))
    assert len({strides for kernel in kernels_in(schedule) for *_, strides in kernel}) < 30


def test_the_corner_of_a_triangle_is_not_written_out():
    def f(x):
        return [x[:, i] @ x[:, i:] for i in range(x.shape[1])]

    assert with_long_axes(program_of(f, np.ones((64, 200))).steps) is None


def test_what_two_paths_have_in_common_is_merged():
    def multiplications(f):
        program = program_of(f, np.ones(3))
        return names_in(pruned([*merged(program.steps)], program.outputs)).count("multiply")

    def turns(x, count):
        total = x
        for _ in range(count):
            total = total * total + np.array([1.0, 2.0, 3.0])
        return total

    assert multiplications(lambda x: turns(x, 5) + turns(x, 6)) == 6


def routines_in(schedule):
    return [step.callee.name for step in schedule if isinstance(step, Call)]


def test_a_matrix_is_factored_once_and_a_constant_one_never():
    def march(a, u):
        for _ in range(3):
            u = np.linalg.solve(a, np.sin(u))
        a[0, 0] += 1
        return np.linalg.solve(a, u)

    (a,), (u,) = points(1, (5, 5)), points(1)
    assert routines_in(schedule_of(march, a, u)).count("getrf") == 2
    assert routines_in(schedule_of(lambda u: np.linalg.solve(a, u), u)) == ["getrs"]
    assert_replays(
        march, lambda f: dualad.jacobian(f, (0, 1)), [*zip(points(4, (5, 5)), points(4))]
    )


def test_a_result_that_is_written_to_is_not_used_again():
    def f(a):
        first = np.linalg.eigvalsh(a)
        first[0] = 7
        return first, np.linalg.eigvalsh(a)

    assert_replays(f, arguments=points(4, (3, 3)))


@pytest.mark.parametrize("shape, is_split", [((3, 40, 40), False), ((40, 40, 3), True)])
def test_a_short_axis_over_whole_matrices_stays(shape, is_split):
    schedule = schedule_of(lambda x: np.exp(x - x.sum(1, keepdims=True)), *points(1, shape))
    assert names_in(schedule).count("exp") == (3 if is_split else 1)


def test_a_long_stack_of_small_matrices_gets_the_innermost_axis():
    (table,), (x, y) = points(1, (50, 9, 9), 1), points(2, (50, 9, 9))

    def f(x):
        return np.sin(np.sin(x)[:, ::-1, 1:] @ table[:, 1:]).sum((1, 2))

    program = program_of(f, x)
    steps = with_long_axes_inside(program.steps, {*program.inputs, *program.outputs})
    (product,) = [op for op in steps if op.fn.name == "multiply"]
    assert [ref.strides[0] for ref in (product.out, *product.ins)] == [1, 1, 1]
    assert_same(outputs_of(program, steps, y), [f(y)])


def test_an_argument_is_cleared_after_it_has_been_read():
    def f(x):
        first = 2 * x[0]
        x[...] = 0
        return first

    assert_replays(f, arguments=points(4, 100))
