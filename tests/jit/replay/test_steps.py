"""A compiled function inside a transform."""

import numpy as np
import pytest
from compiling import assert_agrees, assert_same, points, runs_of

import dualad
from dualad import grad, hessian, jacobian, jit


def advance(state, rate, label):
    position, speed = state
    return {"next": (position + 0.1 * speed, speed - rate * np.sin(position)), "label": label}


def energy(step):
    def f(x):
        state = x, np.zeros(5)
        for _ in range(8):
            state = step(state, x[0] ** 2, "a")["next"]
        return np.sum(state[0] * state[1])

    return f


TRANSFORMS = {
    "reverse": lambda f: grad(f, mode="reverse"),
    "forward": lambda f: grad(f, mode="forward"),
    "hessian": hessian,
    "third": lambda f: jacobian(hessian(f)),
    "sparse": lambda f: hessian(f, sparse=True),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_it_is_one_step(transform):
    quick = transform(energy(jit(advance)))
    assert_agrees(quick, transform(energy(advance)), points(4))
    assert not runs_of(advance, lambda: quick(points(5)[4]))


@pytest.mark.parametrize("transform, reduce", [(jacobian, np.ravel), (hessian, np.sum)])
def test_a_sparse_tangent_is_not_made_dense(transform, reduce):
    def stencil(u):
        return np.roll(u, 1) * u - u**3

    def derivative(step):  # a dense tangent would pass the bound, and warn
        return transform(lambda x: reduce(step(2 * x)), sparse=True, max_memory=4_000_000)

    quick, x = derivative(jit(stencil)), np.linspace(1, 2, 2000)
    for _ in range(4):
        assert abs(quick(x) - derivative(stencil)(x)).max() < 1e-12


@pytest.mark.parametrize(
    "transform",
    [dualad.laplacian, lambda f: lambda x: dualad.taylor(lambda t: f(t * x), 5)(1.0)],
)
def test_other_interpreters_see_inside(transform):
    assert_agrees(transform(energy(jit(advance))), transform(energy(advance)), points(3))


def test_it_writes_to_its_arguments():
    def relax(u, rate):
        u[1:] += rate * u[:-1] ** 2

    def total(step):
        def f(x):
            u = x.copy()
            for _ in range(6):
                step(u[1:], 0.1 * x[0])
            return u @ u

        return grad(f)

    quick = total(jit(relax))
    assert_agrees(quick, total(relax), points())
    assert not runs_of(relax, lambda: quick(points()[0]))


def test_a_later_change_of_state_or_data_does_not_reach_its_pullback():
    def total(wrap):
        def f(x):
            table, data = np.ones(5), np.ones(5)
            step = wrap(lambda u, data: np.sin(table * u * data))
            for k in range(8):
                x = step(x, data)
                data += 0.1
                table *= 1 + (k == 5)
            return x.sum()

        return grad(f)

    assert_agrees(total(jit), total(lambda f: f), points())


def test_a_closure_that_varies():
    def body(u, x):
        return np.sin(u) * x

    def total(wrap):
        def f(x):
            step, u = wrap(lambda u: body(u, x)), x
            for _ in range(20):
                u = step(u)
            return u.sum()

        return grad(f)

    assert_agrees(total(jit), total(lambda f: f), points(3))
    assert runs_of(body, lambda: total(jit)(points()[0])) == 1


def test_what_is_doubted_only_across_steps_is_still_settled():
    root, part = jit(np.cbrt), jit(lambda u: np.maximum(u, 0))
    g = grad(lambda t: root(t**3) + part(t) - part(-t) + part(t) ** 2 / (1 + part(t)) * 0)
    for t in 1.0, 2.0, 3.0, 4.0, 0.0:
        assert_same(g(t), np.float64(2), 1e-6)


def test_a_hand_made_dual():
    quick = jit(lambda u: u * np.sin(u))
    for t in 1.0, 2.0, 3.0, 4.0:
        assert_same(quick(dualad.Dual(t, 1.0)).tangent, np.sin(t) + t * np.cos(t))


@pytest.mark.parametrize(
    "options",
    [{"mode": "reverse", "max_memory": 40_000}, {"mode": "forward", "chunk_size": 20}],
    ids=["windows", "chunks"],
)
@pytest.mark.parametrize("wrap", [jit, dualad.vmap])
def test_every_run_of_a_job_takes_the_steps_of_the_first(options, wrap):
    def chaotic(u):
        return 3.9 * np.sin(u) * np.exp(-u) if np.sum(u) > 0.5 else np.cos(u)

    def total(step):
        def f(u):
            for _ in range(30):
                u = step(u) * np.linspace(1, 2, 50)
            return u @ u

        return f

    x, plain = (
        np.linspace(0.1, 0.9, 50),
        chaotic if wrap is jit else lambda u: np.stack([*map(chaotic, u)]),
    )
    assert_same(grad(total(wrap(chaotic)), **options)(x), grad(total(plain))(x), 1e-5)


def _damped_twice(step, x):
    u = x * 1
    for _ in range(6):
        v = step(u)
        v *= 0.9
    return u @ u


def test_a_step_that_returns_its_argument_returns_that_very_array():
    def step(u):
        u[1:] += np.sin(u[:-1])
        return u

    x = np.arange(4.0)
    got, expected = (dualad.grad(_damped_twice, 1)(f, x) for f in (dualad.jit(step), step))
    np.testing.assert_allclose(got, expected)


def test_a_step_that_returns_a_view_runs_as_it_is():
    def step(u):
        return u[1:]

    x = np.arange(4.0)
    with pytest.warns(dualad.JitFallbackWarning, match="view"):
        got = dualad.grad(_damped_twice, 1)(dualad.jit(step), x)
    np.testing.assert_allclose(got, dualad.grad(_damped_twice, 1)(step, x))
