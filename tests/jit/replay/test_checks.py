"""A program that was captured at an ordinary point leaves an awkward one to the interpreter."""

import numpy as np
import pytest
from compiling import assert_agrees, assert_replays, points, runs_of

import dualad
from dualad.scipy import linalg, optimize

AWKWARD = {
    "shortcut": (lambda x: np.where(x == 0, 1.0, np.expm1(x) / x), 0.0),
    "threshold": (lambda x: np.where(abs(x) < 1e-8, 1.0, np.expm1(x) / x), 1e-9),
    "close": (lambda x: np.where(np.isclose(x, 0), 1.0, np.expm1(x) / x), 1e-9),
    "replaced-nan": (lambda x: np.where(np.isnan(y := np.expm1(x) / x), 1.0, y), 0.0),
    "nan-to-num": (lambda x: np.nan_to_num(np.expm1(x) / x, nan=1.0), 0.0),
    "floor": (lambda x: np.sinc(np.sqrt(np.maximum(x * x, 1e-30))) + x, 0.0),
    "kinks-that-cancel": (lambda x: np.maximum(x, 0) + np.minimum(x, 0) + abs(x) * np.sign(x), 0.0),
    "root-of-a-cube": (lambda x: np.cbrt(x**3), 0.0),
    "pole": (lambda x: 1 / (1 + 4 / x), 0.0),
    "infinite-slope": (np.sqrt, 0.0),
    "overflow": (lambda x: 1 / (1 + np.exp(x)), 800.0),
    "flat-top": (lambda x: np.arccos(np.clip(np.cos(x), -1, 1 - 1e-12)) ** 2, 1e-7),
}


@pytest.mark.parametrize(
    "transform", [dualad.jacobian, lambda f: dualad.grad(lambda x: f(x).sum())]
)
@pytest.mark.parametrize("f, awkward", AWKWARD.values(), ids=AWKWARD)
def test_awkward_points(f, awkward, transform):
    def g(x):
        return f(x)

    ordinary = [0.2 + abs(x) / 4 for x in points(4, 2)]
    with np.errstate(all="ignore"):
        quick = assert_replays(g, transform, ordinary)
        assert_agrees(quick, transform(g), [np.array([awkward, 1.0])] * 3 + ordinary, 1e-6)


def test_one_step_on_its_kink_stays_compiled():
    def f(x):
        return np.sum(np.maximum(x, 0) ** 2 + x)

    quick, x = assert_replays(f, dualad.grad), np.array([0.0, 0, 1, -1, 2])
    assert not runs_of(f, lambda: quick(x))
    assert_agrees(quick, dualad.grad(f), [x])


def test_a_tie_that_does_no_harm_is_run_and_captured_once():
    def f(x, mask):
        return np.sum(np.where(mask * x == 0, 0.0, np.sin(x)))

    quick = assert_replays(f, dualad.grad, [(x, np.ones(5)) for x in points()])
    masked = [(x, np.arange(5.0)) for x in points()]
    assert runs_of(f, lambda: [quick(*args) for args in masked]) == 2
    assert_agrees(quick, dualad.grad(f), masked)


def test_each_side_of_a_branch_gets_a_program():
    def f(x):
        while x[0] > 0.1:
            x = x - 1
        return np.sum(np.sin(x))

    arguments = [np.r_[k % 3 - 0.5, x] for k, x in enumerate(points(9))]
    quick = assert_replays(f, dualad.grad, arguments)
    assert not runs_of(f, lambda: [*map(quick, arguments)])


def test_errors_are_those_of_the_function():
    def f(x):
        return np.linalg.solve(np.diag(x), np.log(abs(x)))

    with np.errstate(all="ignore"), pytest.raises(np.linalg.LinAlgError):
        assert_replays(f)(np.zeros(5))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        assert_replays(f)(np.zeros(5))


def test_an_error_that_is_often_caught_leaves_the_rest_compiled():
    def f(x):
        try:
            return np.sum(np.linalg.cholesky(np.diag(x)))
        except np.linalg.LinAlgError:
            return np.inf

    quick, good = dualad.jit(f), np.ones(3)
    assert_agrees(quick, f, [-good] * 3 + [good, good, -good] * 60)
    assert not runs_of(f, lambda: quick(good))


def test_a_handler_of_errstate_is_called():
    quick, heard = dualad.jit(np.log), []
    with np.errstate(divide="call", call=lambda kind, flag: heard.append(kind)):
        for x in 1.0, 2.0, 3.0, 4.0, 0.0:
            quick(np.full(2, x))
    assert heard == ["divide by zero"]


def test_results_that_are_one_array_stay_so():
    def f(u, scale):
        u *= scale
        y = 2 * u
        return y, u, {"again": y}

    quick, u = assert_replays(f, arguments=[(x, 0.5) for x in points()]), np.ones(5)
    y, same, rest = quick(u, 0.5)
    assert same is u and rest["again"] is y


def test_a_norm_that_overflows_keeps_its_slope():
    def f(x):
        return np.linalg.norm(x)

    with np.errstate(over="ignore"):
        assert_agrees(assert_replays(f, dualad.grad), dualad.grad(f), [np.full(5, 1e300)])


@pytest.mark.parametrize(
    "f, awkward", [(np.min, [np.nan, 1, 2, 3, 4]), (np.median, [np.inf, np.inf, np.inf, np.inf, 0])]
)
def test_extremes_that_are_not_finite(f, awkward):
    quick = assert_replays(lambda x: f(x), dualad.grad)
    assert_agrees(quick, dualad.grad(f), [np.array(awkward)])


def test_scipy_still_warns_of_an_ill_conditioned_matrix():
    quick = assert_replays(lambda x: linalg.solve(np.diag(x) + np.eye(5, k=1), x))
    with pytest.warns(linalg.LinAlgWarning):
        quick(np.array([1, 1, 1, 1, 1e-20]))


def test_a_solver_withholds_only_what_is_not_used():
    def f(x):
        return optimize.minimize(lambda u: np.sum((u - x) ** 2 + u**4), np.zeros(5)).x.sum()

    assert_replays(f, dualad.grad, rtol=1e-6)


def test_a_result_whose_class_needs_arguments():
    def f(x):
        return optimize.root_scalar(lambda t: t**3 + t - x[0], bracket=(-9, 9)).root

    assert_replays(f, dualad.grad, rtol=1e-6)


def test_a_python_complex_times_an_entry_and_arrays_of_truths():
    assert_replays(lambda x: (1j * x[0], x[0] * 1j, np.tril(np.diag(x > 0))))


SHORTCUTS = {
    "branch": lambda k, t: 1.0 if k * t == 0 else np.expm1(k * t) / (k * t),
    "where": lambda k, t: np.where(k * t == 0, 0.0, np.sin(k * t)),
    "threshold": lambda k, t: np.where(abs(k * t) < 1e-8, 0.0, np.sin(k * t)),
    "differences": lambda k, t: np.where((y := (k - 1) * (t - 1)) == 0, 0.0, np.sin(y)),
}


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("f", SHORTCUTS.values(), ids=SHORTCUTS)
def test_a_tie_that_stays_put_does_not_vouch_for_one_that_moves(f, dtype):
    grid = np.meshgrid(np.arange(2, -2, -0.5), np.arange(5, dtype=dtype))
    rates, times = (np.tile(x.ravel(), 2) for x in grid)
    g = dualad.grad(f)
    assert_agrees(dualad.jit(g), g, [*zip(rates, times)], 1e-6)
    assert_agrees(dualad.vmap(g), lambda *xs: np.stack([*map(g, *xs)]), [(rates, times)] * 2, 1e-6)


def test_nor_does_it_if_one_array_holds_both_factors():
    def g(row):
        return dualad.grad(SHORTCUTS["where"])(*row)

    assert_agrees(dualad.jit(g), g, [*points(shape=2), *np.eye(2)], 1e-6)


def test_data_that_is_zero_stays_compiled():
    def f(k, t):
        return np.sum(SHORTCUTS["where"](k[0], t))

    assert_replays(f, dualad.grad, [(k, np.arange(5) * k[1]) for k in points()])
    mapped, samples = dualad.vmap(dualad.grad(f)), (np.ones((999, 1)), np.arange(999.0) % 2)
    assert runs_of(f, lambda: mapped(*samples)) < 20


def test_an_infinity_does_not_vouch_for_a_tie():
    def f(x):
        return np.sum(np.where(x == 0, 0, np.tanh(x)))

    quick = assert_replays(f, dualad.grad, points(shape=2))
    assert_agrees(quick, dualad.grad(f), [np.array([np.inf, 1]), np.array([0.0, 1])], 1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_result_that_is_all_rounding_errors_is_compiled(seed):
    def f(x):
        return np.sum(x - x.mean(0), 0)

    quick, (x,) = dualad.jit(f), points(1, (300, 17), seed)
    assert all(abs(quick(x)).max() < 1e-12 for _ in range(4))
    assert not runs_of(f, lambda: quick(x))
