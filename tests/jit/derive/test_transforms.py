"""Every transform of a program against the interpreter's."""

import numpy as np
import pytest
import scipy.special
from compiling import assert_agrees, assert_replays, only_path, points, program_of

import dualad
from dualad import grad, hessian, jacobian
from dualad._jit.derive.patterns import colours, pattern
from dualad._jit.program import whole

V = np.cos(np.arange(5.0))


def field(x):
    y = np.zeros_like(x)
    for _ in range(2):
        y[1:] += np.tanh(x[1:] * y[:-1] + x[:-1])
        y[0] = y[2] / (2 + x[0] ** 2)
    return np.cumsum(y) + np.linalg.solve(np.outer(x, x) + np.eye(5), y)


def waves(x):
    return np.fft.irfft(np.fft.rfft(x) * np.exp(1j * x[:3]), 5)


def called(x):
    return np.linalg.eigvalsh(
        np.outer(x, V) + np.outer(V, x) + np.diag(np.arange(5.0))
    ) * scipy.special.jv(1, x)


def total(f):
    return lambda x: f(x) @ np.sin(x)


TRANSFORMS = {
    "grad": lambda f: dualad.value_and_grad(total(f)),
    "jacobian": jacobian,
    "wide-jacobian": lambda f: jacobian(lambda x: f(x)[:2]),
    "hessian": lambda f: hessian(total(f)),
    "sparse": lambda f: jacobian(f, sparse=True),
    "hvp": lambda f: lambda x: dualad.hvp(total(f))(x, x[::-1]),
    "pushforward": lambda f: lambda x: dualad.pushforward(f, (x,), (np.outer(x[:2], V),)),
    "vjp": lambda f: lambda x: [*map(dualad.vjp(f, x)[1], (x, V))],
    "laplacian": dualad.laplacian,
    "taylor": lambda f: lambda x: dualad.taylor(lambda t: f(x + t * V), 3)(0.1),
    "reverse-over-forward": lambda f: grad(lambda x: np.sum(jacobian(f)(x) ** 2)),
    "reverse-over-reverse": lambda f: grad(lambda x: np.sum(grad(total(f))(x) ** 2)),
    "stopped": lambda f: grad(lambda x: dualad.stop_gradient(f(x)) @ f(x)),
}


@pytest.mark.parametrize("f", [field, waves, called])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_agrees_with_the_interpreter(f, transform):
    assert_replays(f, transform, points(4), 1e-8)


def test_a_pullback_keeps_what_is_overwritten_before_it_is_called():
    def f(x):
        weights = 2 * x
        _, pullback = dualad.vjp(lambda y: weights * y * y, x)
        weights[:] = 0
        return pullback(x)

    assert_replays(f)


def test_a_zero_beats_an_infinite_slope_where_the_interpreter_lets_it():
    def f(x):
        distances = np.sqrt((x[:, None] - x) ** 2)
        return np.sum(np.where(np.eye(5, dtype=bool), 0.0, distances))

    assert_replays(f, grad)


def bands(x):
    return x[1:-1] * np.sin(x[2:] - x[:-2])


def test_a_pattern_and_its_colours():
    program = program_of(bands, np.ones(9))
    found = pattern(
        program.steps, [*map(whole, program.inputs)], [*map(whole, program.outputs)], 100
    )
    assert np.array_equal(found.toarray(), sum(np.eye(7, 9, k) for k in range(3)))
    assert colours(found).tolist() == [0, 1, 2] * 3


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jacobian(f, sparse=True),
        lambda f: hessian(lambda x: np.sum(f(x) ** 2), sparse=True),
        lambda f: dualad.laplacian(lambda x: np.sum(f(x) ** 2)),
    ],
)
def test_a_sparse_derivative_takes_few_directions(transform):
    quick = assert_replays(bands, transform, points(4, 2000))
    assert only_path(quick).executable.size < 200 * 8 * 2000


def test_a_sparse_result_drops_the_entries_that_are_zero():
    g = jacobian(lambda x: x[1:] * x[:-1], sparse=True)
    quick, x = dualad.jit(g), np.array([1.0, 0, 2, 3, 4])
    assert_agrees(quick, g, points(3))
    assert quick(x).nnz == g(x).nnz
