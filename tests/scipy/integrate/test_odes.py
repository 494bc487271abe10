import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import dualad
from dualad.scipy.integrate import odeint, solve_ivp

T = np.linspace(0, 2, 4)
TIGHT = {"rtol": 1e-8, "atol": 1e-10}
P = np.array([0.8, 0.3])


def logistic(t, y, k):
    return k * y * (1 - y)


def exact(t, k, y0, t0=0.0):
    return 1 / (1 + (1 / y0 - 1) * np.exp(-k * (t - t0)))


def assert_same_derivatives(f, g, x, tolerance=1e-6, order=1):
    for transform, mode in [(dualad.jacobian, "reverse"), (dualad.hessian, "forward")][:order]:
        assert_allclose(transform(f, mode=mode)(x), transform(g)(x), tolerance, tolerance)


@pytest.mark.parametrize("method", ["RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA"])
def test_every_method(method):
    def f(p, solve=solve_ivp):
        return solve(logistic, (0, 2), p[1:], method, T, args=(p[0],), rtol=1e-6, atol=1e-8).y[0]

    assert_array_equal(dualad.value_and_jacobian(f)(P)[0], f(P, scipy.integrate.solve_ivp))
    assert_same_derivatives(f, lambda p: exact(T, *p), P, 1e-4, order=2)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("way", ["t_eval", "end", "dense", "odeint"])
def test_varying_times(way, direction):
    def rate(t, y, k):  # logistic in the time t**2
        return 2 * t * logistic(t, y, k)

    def f(p):
        k, y0, t0, t1 = p
        if way == "odeint":
            return odeint(rate, y0, [t0, t1], (k,), tfirst=True, **TIGHT)[-1, 0]
        span = (t0, t1) if way == "end" else (t0, 1 + direction)
        t_eval = [t1] if way == "t_eval" else None
        result = solve_ivp(rate, span, [y0], "DOP853", t_eval, way == "dense", args=[k], **TIGHT)
        return result.sol(t1)[0] if way == "dense" else result.y[0, -1]

    p = np.array([0.8, 0.3, 1.0, 1 + direction / 2])
    assert_same_derivatives(f, lambda p: exact(p[3] ** 2, p[0], p[1], p[2] ** 2), p, 1e-5, order=2)


def test_third_derivative_in_the_end_time():
    def f(t):
        return solve_ivp(logistic, (0, t), [0.3], "DOP853", args=(t,), **TIGHT).y[0, -1]

    expected = dualad.derivative(lambda t: exact(t, t, 0.3), 3)(1.2)
    assert_allclose(dualad.derivative(f, 3)(1.2), expected, 1e-6)


def test_the_times_and_states_of_a_result_move_together():
    def f(span):
        result = solve_ivp(logistic, span, [0.3], dense_output=True, args=(0.8,), **TIGHT)
        ends = np.stack([result.t[0], result.t[-1], result.sol.t_min, result.sol.t_max])
        return result.y[0] - exact(result.t, 0.8, 0.3, span[0]), ends

    gap, ends = dualad.jacobian(f)(np.array([0.5, 2.0]))
    assert_allclose(gap, 0, atol=1e-7)
    assert_array_equal(ends, np.vstack([np.eye(2)] * 2))


@pytest.mark.parametrize("size", [1e-25, 1e25])
@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_error_control_whatever_the_size_of_the_tangent(method, size):
    def f(k):  # the value is constant, so it asks for no steps
        return solve_ivp(lambda t, y: k * np.cos(9 * t) * y, (0, 2), [1.0], method, **TIGHT).y[
            0, -1
        ]

    assert_allclose(dualad.jvp(f, (0.0,), (size,))[1] / size, np.sin(18) / 9, 1e-5)


@pytest.mark.parametrize("mass", [1e-27, 0.7, 3e9])
def test_a_parameter_that_cancels_costs_no_more(mass):
    calls = []

    def f(p):
        def rate(t, y):
            calls.append(t)
            assert len(calls) < 5000
            return [y[1], -p[0] * p[1] * np.sin(y[0]) / p[0]]

        return solve_ivp(rate, (0, 2), [1.0, 0.0], **TIGHT).y[0, -1]

    assert abs(dualad.grad(f)(np.array([mass, 9.8]))[0] * mass) < 1e-12
    assert abs(dualad.grad(lambda m: f([m, 9.8]), mode="reverse")(mass) * mass) < 1e-12


def test_a_closure_that_appears_late():
    def f(dose):
        def rate(t, y):
            return -y + (dose * (t - 1.5) if t > 1.5 else 0)

        return solve_ivp(rate, (0, 2), [1.0], **TIGHT).y[0, -1]

    assert_allclose(dualad.grad(f)(1.0), np.exp(-0.5) - 0.5, 1e-6)


def test_a_pulse_that_the_value_finds_by_luck():
    def f(dose):
        def rate(t, y, dose):
            return [dose * (t - 45) if 45 < t < 85 else 0.0]

        return solve_ivp(rate, (0, 1000), [0.0], first_step=60, args=(dose,), **TIGHT).y[0, -1]

    assert_allclose(dualad.value_and_grad(f)(1.0), 800, 1e-5)


def test_closures_of_older_and_newer_tags():
    def through(solve):
        def closure_older(k):
            return dualad.grad(lambda y0: solve(k, y0))(0.3)

        def closure_newer(y0):
            return dualad.grad(lambda k: solve(k, y0))(0.8)

        def only_in_a_tangent(v):
            return dualad.jvp(lambda k: solve(k, 0.3), (0.8,), (v**2,))[1]

        return [dualad.grad(f)(0.5) for f in (closure_older, closure_newer, only_in_a_tangent)]

    def solve(k, y0):
        return odeint(lambda y, t: logistic(t, y, k), y0, T)[-1, 0]

    assert_allclose(through(solve), through(lambda k, y0: exact(2, k, y0)), 1e-5)


def test_a_struct_and_a_buffer():
    @dualad.differentiable
    class Growth:
        rate: float

        def __call__(self, t, y):
            out = np.zeros_like(y)
            out[0] = logistic(t, y[0], self.rate)
            return out

    expected = dualad.grad(lambda k: exact(2, k, 0.3))(0.8)
    for f in (
        lambda g: solve_ivp(g, (0, 2), [0.3], **TIGHT),
        lambda g: solve_ivp(lambda t, y, gs: gs[0](t, y), (0, 2), [0.3], args=([g],), **TIGHT),
    ):
        assert_allclose(dualad.grad(lambda g, f=f: f(g).y[0, -1])(Growth(0.8)).rate, expected, 1e-6)


def test_hand_made_duals_in_a_closure():
    k = dualad.Dual(0.8, 1.0)
    y = solve_ivp(lambda t, y: logistic(t, y, k), (0, 2), [0.3], **TIGHT).y[0, -1]
    assert_allclose(y.tangent, exact(2, k, 0.3).tangent, 1e-6)


def test_a_stiff_system_takes_about_the_steps_of_its_value():
    calls = []

    def rate(t, y, k):
        calls.append(isinstance(y, dualad.Dual))
        a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return [c - a, a - b - c, b]

    def f(k, t=1e4):
        options = {"rtol": 1e-4, "atol": [1e-6, 1e-12, 1e-6]}
        return solve_ivp(rate, (0, t), [1, 0, 0], "BDF", args=(k,), **options).y[:, -1]

    k = np.array([0.04, 3e7, 1e4])
    slopes = dualad.jacobian(f)(k)
    assert sum(calls) < 3 * calls.count(False)
    end = scipy.integrate.solve_ivp(
        rate, (0, 1e4), [1, 0, 0], "Radau", args=(k,), rtol=1e-9, atol=1e-16
    ).y[:, -1]
    speed = np.array(rate(1e4, end, k))
    # Speeding every reaction up is the same as waiting longer.
    assert_allclose(slopes @ k, 1e4 * speed, 5e-4)
    # The rate of the fast species is a small difference of large terms.
    error = dualad.jacobian(f, argnums=1)(k, 1e4) / speed - 1
    assert np.all(abs(error) < [1e-4, 1e-3, 1e-4])


N = 40
HEAT = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(N, N)).tocsc() * N**2
BANDS = np.array([[1.0], [-2.0], [1.0]]) * np.ones(N) * N**2


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("BDF", {}),
        ("BDF", {"jac": lambda t, y, k: k * HEAT}),
        ("BDF", {"jac": HEAT}),
        ("Radau", {"jac_sparsity": HEAT, "vectorized": True}),
        ("LSODA", {"lband": 1, "uband": 1}),
        ("odeint", {"ml": 1, "mu": 1, "Dfun": lambda t, y, k: k * BANDS, "tfirst": True}),
    ],
)
def test_jacobian_options(method, options):
    y0, tolerances = np.sin(np.arange(N) / 9), {"rtol": 1e-5, "atol": 1e-6}

    def rate(t, y, k):
        return k * (HEAT @ y)

    def f(p):
        if method == "odeint":
            return odeint(rate, y0, [0, 0.1], (p.sum(),), **options, **tolerances)[-1]
        return solve_ivp(rate, (0, 0.1), y0, method, args=(p.sum(),), **options, **tolerances).y[
            :, -1
        ]

    expected = 0.1 * HEAT @ scipy.linalg.expm(0.1 * HEAT.toarray()) @ y0
    assert_allclose(dualad.jacobian(f)(np.full(8, 1 / 8))[:, 3], expected, atol=1e-4)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_a_complex_state(method):
    def f(w):
        return solve_ivp(lambda t, y: 1j * w * y, (0, 1), [1 + 0j], method, **TIGHT).y[0, -1]

    assert_allclose(dualad.derivative(f)(2.0), 1j * np.exp(2j), 1e-6)


@pytest.mark.parametrize("options", [{}, {"chunk_size": 25}, {"sparse": True}])
def test_many_directions(options):
    def f(k):
        return solve_ivp(logistic, (0, 2), np.full(60, 0.3), args=(k,), rtol=1e-6).y[:, -1]

    k = np.linspace(0.5, 2, 60)
    slopes = scipy.sparse.csr_array(dualad.jacobian(f, **options)(k)).toarray()
    assert_allclose(slopes, dualad.jacobian(lambda k: exact(2, k, 0.3))(k), atol=1e-5)


def test_empty_spans_and_repeated_times():
    def f(p):
        instant = solve_ivp(logistic, (0, p[0] - 0.8), p[1:], args=(2.0,)).y[0, -1]
        return instant, odeint(logistic, p[1], [0, 0, 1, 1], (p[0],), tcrit=[0.5, 1], tfirst=True)

    instant, repeated = dualad.jacobian(f)(P)
    assert_allclose(instant, [logistic(0, 0.3, 2.0), 1])
    expected = dualad.jacobian(lambda p: exact(np.array([0, 0, 1, 1]), *p))(P)
    assert_allclose(repeated[:, 0], expected, atol=1e-6)


def test_an_infinite_sensitivity_raises():
    with pytest.raises(RuntimeError, match="sensitivity equations, did not converge"):
        dualad.grad(lambda k: solve_ivp(lambda t, y: np.sqrt(k) - y, (0, 1), [1.0]).y[0, -1])(0.0)


def test_a_failed_solve_gives_no_derivative():
    with pytest.raises(RuntimeError, match="solve_ivp did not converge"):
        dualad.grad(lambda k: solve_ivp(lambda t, y: k * y**2, (0, 2), [1.0]).y[0, -1])(1.0)
    with pytest.raises(RuntimeError, match="odeint did not converge"):
        dualad.grad(lambda k: odeint(lambda y, t: k * y, [1.0], [0, 9], mxstep=3)[-1, 0])(1.0)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_an_adjoint_calls_the_rates_no_more_for_more_parameters(method):
    def gradient(n, **options):
        calls, k = [], np.full(n, 0.8)

        def f(k):
            def rate(t, y):
                calls.append(t)
                return logistic(t, y, k)

            return solve_ivp(rate, (0, 2), np.full(n, 0.3), method, **options).y[:, -1].sum()

        assert_allclose(dualad.grad(f)(k), dualad.grad(lambda k: exact(2, k, 0.3))(0.8), 1e-3)
        return len(calls)

    def counted(n):
        return gradient(
            n, **({"jac_sparsity": scipy.sparse.eye_array(n)} if method == "BDF" else {})
        )

    assert counted(4000) < 1.5 * counted(40)


def test_an_adjoint_in_windows():
    runs, k = [], np.linspace(0.5, 2, 50)

    def f(k):
        runs.append(1)
        return odeint(lambda y, t: logistic(t, y, k), np.full(50, 0.3), T, rtol=1e-5)[-1].sum()

    slopes = dualad.grad(f, max_memory=200_000)(k)
    assert_allclose(slopes, dualad.grad(lambda k: exact(2, k, 0.3).sum())(k), 1e-4)
    assert len(runs) > 1


def test_reverse_mode_controls_a_derivative_that_alone_is_rough():
    def f(p):
        return solve_ivp(lambda t, y: p[0] * p[1] * np.cos(9 * t) * y, (0, 2), [1.0], rtol=1e-5).y[
            0, -1
        ]

    assert_allclose(dualad.hessian(f, mode="reverse")(np.zeros(2))[0, 1], np.sin(18) / 9, 1e-4)


def test_a_state_at_rest_whose_derivative_is_stiff():
    assert_allclose(
        dualad.grad(lambda a: odeint(lambda y, t: 1e6 * (a - y), 1, [0, 5])[1, 0])(1.0), 1
    )


def test_adopted_scipy_solves_with_events_and_boundaries():
    def f(a):
        x, module = np.linspace(0, 1, 9), scipy.integrate
        fall = module.solve_ivp(
            lambda t, y: -y, (0, 1), [1.0], events=lambda t, y: y[0] - a, **TIGHT
        )
        rise = module.solve_bvp(lambda x, y: a * y, lambda u, v: u - 1, x, np.ones((1, 9)))
        return np.stack([fall.t_events[0][0], rise.sol(1.0)[0]])

    with dualad.adopt(scipy):
        assert_allclose(dualad.jacobian(f, mode="reverse")(0.5), [-2, np.exp(0.5)], 1e-5)


def test_times_from_a_filtered_series():
    times = pytest.importorskip("pandas").Series([-1.0, 0.0, 1.0, 2.0])[1:]
    slopes = dualad.jacobian(lambda k: odeint(lambda y, t: -k * y, 1.0, times)[:, 0])(0.7)
    assert_allclose(slopes, -times * np.exp(-0.7 * times), atol=1e-6)


@pytest.mark.parametrize("end", [1, -1])
def test_a_dense_output_is_refused_beyond_its_span(end):
    def f(k, t):
        return solve_ivp(lambda t, y: -k * y, (0, end), [1.0], dense_output=True).sol(t)[0]

    assert_allclose(dualad.grad(f)(1.0, end + 1e-12 * end), -end * np.exp(-end), 1e-2)
    for t in 3 * end, -end:
        with pytest.raises(RuntimeError, match="outside the span"):
            dualad.grad(f)(1.0, t)


def test_a_start_that_is_given_as_flat():
    def final(x):
        return solve_ivp(lambda t, y: -y, (0, 1), x.flat, **TIGHT).y[0, -1]

    assert_allclose(dualad.grad(final)(P), [np.exp(-1), 0], 1e-6)
