import functools
import multiprocessing

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import dualad
from dualad.scipy import optimize
from dualad.scipy.optimize import minimize, minimize_scalar

P = np.array([2.0, 0.7])
START = [0.4, 0.1]


def bowl(x, p):
    """Least at log(p)."""
    return np.sum(np.exp(x) - p * x)


def slope(x, p):
    return np.exp(x) - p


def flat(*parts):
    return np.concatenate([np.ravel(part) for part in parts])


def both(result):
    return flat(result.x, result.fun)


def at(x, p):
    return flat(x, bowl(x, p))


FREE = {
    "default": lambda p: both(minimize(bowl, START, p)),
    "closure": lambda p: both(minimize(lambda x: bowl(x, p), p / 4, method="Nelder-Mead")),
    "jac=True": lambda p: both(
        minimize(lambda x: (bowl(x, p), slope(x, p)), START, jac=True, method="L-BFGS-B")
    ),
    "hess": lambda p: both(
        minimize(bowl, START, (p,), "trust-exact", slope, lambda x, _: np.diag(slope(x, p) + p))
    ),
    "slack bounds": lambda p: both(minimize(bowl, START, p, bounds=zip(-p, [None, 0.5]))),
    "fmin": lambda p: flat(*optimize.fmin(bowl, START, (p,), full_output=True, disp=False)[:2]),
    "fmin_bfgs": lambda p: at(
        optimize.fmin_bfgs(bowl, START, slope, (p,), 1e-9, disp=False, retall=True)[0], p
    ),
    "differential_evolution": lambda p: both(
        optimize.differential_evolution(bowl, [(-1, 1)] * 2, [p], popsize=3, tol=0.1, rng=1)
    ),
}


@pytest.mark.parametrize("name", FREE)
def test_a_free_minimum_has_exact_derivatives_at_default_tolerances(name, agrees):
    agrees(FREE[name], lambda p: at(np.log(p), p), P)


def on_a_bound(p):
    return at(np.stack([p[1] ** 2, np.log(p[1])]), p)


@pytest.mark.parametrize("method", ["L-BFGS-B", "Powell"])
def test_a_bound_that_varies(method, agrees):
    def f(p):
        return both(minimize(bowl, START, p, method, bounds=[(None, p[1] ** 2), (-1, 1)]))

    agrees(f, on_a_bound, P)


def test_an_interior_method_stops_beside_the_bound():
    def f(p):
        return both(minimize(bowl, START, p, "trust-constr", bounds=Bounds(-1, [p[1] ** 2, 1])))

    assert_allclose(dualad.jacobian(f)(P), dualad.jacobian(on_a_bound)(P), atol=1e-7)


CAPS = {
    "Bounds": lambda p: {"bounds": Bounds(-1, [p[1] ** 2, 1])},
    "array": lambda p: {"bounds": np.stack([-p, np.stack([p[1] ** 2, p[0]])], axis=1)},
    "equal bounds": lambda p: {"bounds": [(p[1] ** 2, p[1] ** 2), (-1, 1)]},
    "eq": lambda p: {"constraints": {"type": "eq", "fun": lambda x: x[0] - p[1] ** 2}},
    "ineq": lambda p: {
        "constraints": [
            {"type": "ineq", "fun": lambda x, p: [p[1] ** 2 - x[0], 3 - x @ x], "args": [p]},
            {"type": "ineq", "fun": lambda x: p @ x + 9, "jac": lambda x: p},
        ]
    },
    "linear": lambda p: {"constraints": LinearConstraint(p[1] * np.eye(2), -1, p[1] ** 3)},
    "lists": lambda p: {"constraints": optimize.LinearConstraint([[p[1], 0]], ub=[p[1] ** 3])},
    "nonlinear": lambda p: {
        "constraints": NonlinearConstraint(
            lambda x: np.exp(-x / p[1]),
            np.exp(-p[1]),
            9,
            lambda x: np.diag(-np.exp(-x / p[1]) / p[1]),
        )
    },
}


@pytest.mark.parametrize("name", CAPS)
def test_each_form_of_a_constraint(name, agrees):
    agrees(lambda p: both(minimize(bowl, START, p, **CAPS[name](p))), on_a_bound, P)


def test_the_curvature_of_a_constraint_counts(agrees):
    def f(p):
        disc = {"type": "ineq", "fun": lambda x: p[0] ** 2 - x @ x}
        return minimize(lambda x: -p @ x, START, constraints=disc).x

    agrees(f, lambda p: p[0] * p / np.linalg.norm(p), P)


def test_a_vertex_of_a_linear_program(agrees):
    def f(p):
        budget = {"type": "ineq", "fun": lambda x: p[0] ** 2 - np.sum(x)}
        return minimize(lambda x: -p @ x, START, bounds=[(p[1], None)] * 2, constraints=budget).x

    agrees(f, lambda p: np.stack([p[0] ** 2 - p[1], p[1]]), P)


@pytest.mark.parametrize("method", ["brent", "golden", "bounded"])
def test_a_scalar(method, agrees):
    bounds = (-1, 3) if method == "bounded" else None
    agrees(
        lambda a: both(minimize_scalar(bowl, None, bounds, a, method)),
        lambda a: at(np.log(a), a),
        2.0,
    )


def test_a_scalar_at_its_bound(agrees):
    agrees(lambda a: minimize_scalar(bowl, None, (a**2, 9), a).fun, lambda a: bowl(a**2, a), 2.0)
    agrees(lambda a: optimize.fminbound(bowl, -1, 1 / a, (a,)), lambda a: 1 / a, 2.0)


def test_many_unknowns_with_bounds():
    def f(p):
        def chain(x):
            return np.sum((x - p) ** 2) + np.sum(np.diff(x) ** 2) / 100

        return minimize(chain, p * 0, jac=dualad.grad(chain), bounds=Bounds(0, np.inf)).x

    p = np.tile([1.0, -1.0], 100)
    slopes = dualad.jacobian(f)(p)
    assert_allclose(
        slopes, np.diag(np.where(p > 0, 1 / 1.02, 0) + np.eye(200)[0] / 103.02), atol=1e-9
    )


def test_units_do_not_matter():
    units = np.array([1e9, 1e-9])

    def f(p):
        def found(fun, x0, **_):
            return scipy.optimize.OptimizeResult(x=x0, fun=fun(x0, *_["args"]))

        start = np.log([2.0, 3.0]) * units * (1 + 1e-5)
        return minimize(lambda x, p: bowl(x / units, p), start, p, found, bounds=[(0, None)] * 2).x

    assert_allclose(
        dualad.jacobian(f)(np.array([2.0, 3.0])) / units[:, None], np.diag([1 / 2, 1 / 3])
    )


def test_what_a_method_ignores_does_not_bind():
    with pytest.warns(RuntimeWarning, match="cannot handle bounds"):
        got = dualad.grad(lambda a: minimize(bowl, [0.0], a, "BFGS", bounds=[(0, a / 9)]).x[0])(2.0)
    assert_allclose(got, 1 / 2)


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda a: minimize(bowl, START, a, options={"maxiter": 1}).x, "did not converge"),
        (lambda a: optimize.fmin(bowl, START, (a,), maxiter=3, disp=False), "did not converge"),
        (lambda a: optimize.golden(bowl, (a,), maxiter=3), "did not converge"),
        (lambda a: minimize_scalar(lambda x: (x - a) ** 4).x, "singular"),
        (lambda a: minimize_scalar(lambda x: abs(x - a)).x, "singular"),
        (lambda a: minimize_scalar(lambda x: (x - a) ** 2 + 9 * abs(x)).x, "smooth minimum"),
        (lambda a: minimize(lambda x: (x[0] + x[1] - a) ** 2, START).x, "singular"),
        (lambda a: minimize(lambda x: np.cos(x[0] - a), [2.0], method="CG").x, "maximum"),
    ],
)
def test_no_derivative_without_a_strict_smooth_minimum(f, text):
    with pytest.raises(RuntimeError, match=text):
        dualad.jacobian(f)(2.0)


def test_a_saddle_among_many_unknowns():
    signs = np.where(np.arange(99) == 40, -1, 1)

    def f(a):
        return minimize(lambda x: signs @ (x - a) ** 2, np.ones(99), bounds=[(0, 2)]).x

    with pytest.raises(RuntimeError, match="saddle"):
        dualad.jacobian(f)(1.0)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": [(0, 1)]},
        {"bounds": [(0, 1)], "method": "trust-constr"},
        {"constraints": {"type": "ineq", "fun": lambda x: x}},
    ],
)
def test_a_weakly_active_constraint_warns(options):
    with pytest.warns(dualad.NonsmoothWarning, match="weakly active"):
        dualad.grad(lambda a: minimize(bowl, [0.5], a, **options).x[0])(1.0)


@pytest.mark.parametrize(("a", "expected"), [(1 + 1e-5, 1), (1 - 1e-5, 0)])
def test_close_to_a_weak_bound_the_side_is_found(a, expected):
    gradient = dualad.grad(lambda a: minimize_scalar(bowl, None, (0, 1), a).x)
    assert_allclose(gradient(a), expected, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_weak_constraints_that_never_bite_say_nothing():
    def corner(p):
        whole = {"type": "eq", "fun": lambda x: np.sum(x) - 1}
        return minimize(lambda x: p @ x, START, bounds=[(0, 1)] * 2, constraints=whole).fun

    def repeated(b, other):
        again = {"type": "ineq", "fun": lambda x: x[0] - other(b)}
        return minimize(lambda x: x @ x, [2.0], bounds=[(b, None)], constraints=again).x[0]

    def idle(a):
        return minimize(lambda x: (x[0] - a) ** 2 + x[1] ** 2, [1, 1], bounds=[(0, 9)] * 2).x

    assert_allclose(dualad.grad(corner)(P), [0, 1], atol=1e-12)
    assert_allclose(dualad.grad(repeated)(1.0, lambda b: b), 1)
    assert_allclose(dualad.jacobian(idle)(2.0), [1, 0], atol=1e-12)
    with pytest.warns(dualad.NonsmoothWarning, match="weakly active"):
        dualad.grad(repeated)(1.0, lambda b: 2 - b)


def test_a_solver_that_stops_short_raises():
    with pytest.raises(dualad.DerivativeLostError, match="short of the solution"):
        dualad.grad(lambda a: minimize(lambda x: 1e-9 * (x[0] - a) ** 2, [0.0]).x[0])(2.0)


@pytest.mark.parametrize("name", ["golden", "brent"])
def test_maxiter_counts_steps(name):
    def cost(x, a=0.1):
        return np.cosh(x - a)

    def best(a, maxiter):
        return getattr(dualad.scipy.optimize, name)(cost, (a,), maxiter=maxiter)

    steps = scipy.optimize.minimize_scalar(cost, method=name).nit
    assert_allclose(dualad.grad(best)(0.1, steps), 1)
    with pytest.raises(RuntimeError, match="ran out of steps"):
        dualad.grad(best)(0.1, steps - 1)


TARGET = {}


def distance(x, target=None):
    return (x[0] - (TARGET["x"] if target is None else target)) ** 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("is_global", [False, True])
def test_a_search_on_worker_processes(is_global, monkeypatch):
    def best(target):
        monkeypatch.setitem(TARGET, "x", target)
        cost = distance if is_global else functools.partial(distance, target=target)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            options = {"atol": 1e-9, "updating": "deferred", "workers": pool.map}
            return dualad.scipy.optimize.differential_evolution(cost, [(-2, 2)], **options).x[0]

    assert_allclose(dualad.grad(best)(0.5), 1)


@pytest.mark.parametrize("part", ["jac", "hess_inv"])
def test_what_comes_from_the_steps_is_withheld(part):
    with pytest.raises(dualad.DerivativeLostError, match=f"`{part}` of minimize"):
        dualad.jacobian(lambda p: minimize(bowl, START, p)[part] @ p)(P)


def test_a_callback_keeps_its_signature_and_the_callers_objects_stay():
    def f(p):
        def note(intermediate_result):
            seen.append(intermediate_result.fun)

        bounds = Bounds(-1, p)
        result = minimize(bowl, START, p, bounds=bounds, callback=note)
        assert isinstance(bounds.ub, dualad.Dual) and result.success and result.nit == len(seen)
        return result.fun

    seen = []
    assert_array_equal(dualad.value_and_grad(f)(P)[0], seen[-1])


def test_integer_unknowns_are_refused_by_name():
    def f(a):
        return optimize.differential_evolution(bowl, [(0, 3)], (a,), integrality=True, rng=0).x

    with pytest.raises(dualad.DerivativeLostError, match="integrality"):
        dualad.jacobian(f)(2.0)


REFUSED = {
    "fmin_l_bfgs_b": lambda f, a: f(bowl, [0.0], slope, (a,))[0],
    "fmin_slsqp": lambda f, a: f(lambda x: bowl(x, 2), [0.0], [lambda x: x[0] - a], iprint=0),
    "brute": lambda f, a: f(lambda x: bowl(x, a), [(0, 1)], Ns=3),
    "milp": lambda f, a: f([1], bounds=Bounds(a, 9)).x,
    "linprog": lambda f, a: f([1], bounds=(a, None)).x,
    "bracket": lambda f, a: f(lambda x: bowl(x, a))[0],
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_other_searches_take_plain_problems_only(name):
    call = REFUSED[name]
    assert_array_equal(call(getattr(optimize, name), 2.0), call(getattr(scipy.optimize, name), 2.0))
    with pytest.raises(dualad.DerivativeLostError, match=f"{name} has no derivative.*minimize"):
        dualad.jacobian(lambda a: call(getattr(optimize, name), a))(2.0)


def test_under_adopt():
    def f(p):
        cap = scipy.optimize.LinearConstraint(np.eye(2), -1, p[1] ** 2)
        box = scipy.optimize.Bounds([-1, -1], [1, p[0]])
        x = scipy.optimize.minimize(bowl, START, p, bounds=box, constraints=cap).x
        return flat(x, scipy.optimize.golden(bowl, (p[0],)))

    with dualad.adopt(scipy):
        assert_allclose(dualad.jacobian(f)(P), [[0, 1.4], [0, 1 / 0.7], [0.5, 0]], atol=1e-7)
