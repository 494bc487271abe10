"""What holds for all of np.linalg: shapes, dtypes, storage, borrowed memory and cost."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import linalg
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy, difference, storage

import dualad

SQUARE = {
    "solve": lambda a: linalg.solve(a, a[..., :2] ** 2),
    "inv": linalg.inv,
    "det": linalg.det,
    "slogdet": linalg.slogdet,
    "cholesky": linalg.cholesky,
    "upper cholesky": lambda a: linalg.cholesky(a, upper=True),
    "eigh": linalg.eigh,
    "upper eigh": lambda a: linalg.eigh(a, "U"),
    "eigvalsh": lambda a: linalg.eigvalsh(a, "u"),
    "eig": linalg.eig,
    "eigvals": linalg.eigvals,
    "hermitian svd": lambda a: linalg.svd(a, hermitian=True),
    "hermitian svdvals": lambda a: linalg.svd(a, compute_uv=False, hermitian=True),
    "hermitian pinv": lambda a: linalg.pinv(a, hermitian=True),
}
ANY_SHAPE = {
    "svd": lambda a: linalg.svd(a, full_matrices=False),
    "svdvals": linalg.svdvals,
    "qr": linalg.qr,
    "qr r": lambda a: linalg.qr(a, "r"),
    "pinv": linalg.pinv,
}
ALL = SQUARE | ANY_SHAPE


def matrix(*shape):
    """Definite whichever triangle is read, with values that keep apart."""
    noise = np.random.default_rng(1).uniform(0.1, 0.5, shape)
    return noise + np.eye(*shape[-2:]) * (2 + 1.5 * np.arange(shape[-1]))


def flat(f):
    def g(a):
        y = f(a)
        return np.concatenate([np.ravel(x) for x in (y if isinstance(y, tuple) else [y])])

    return g


@pytest.mark.parametrize("name", ALL)
@settings(max_examples=6)
@given(
    st.sampled_from([(), (2,), (0,), (1, 2)]), st.integers(0, 4), st.integers(0, 4), st.booleans()
)
def test_shapes_and_batches(name, batch, m, n, is_complex):
    a = matrix(*batch, m, m if name in SQUARE else n)
    twist = np.exp(0.7j * np.tri(*a.shape[-2:], -1)) if is_complex else 1
    assert_matches_numpy(lambda a: ALL[name](a * twist), a, order=1)


@pytest.mark.parametrize("name", ALL)
def test_complex_second_derivatives_with_numpys_own_phases(name):
    assert_matches_numpy(lambda a: ALL[name](a + 0.2j * np.sin(9 * a.T)), matrix(3, 3))


@pytest.mark.parametrize("name", ALL)
def test_float32(name):
    a, v = matrix(3, 3), np.cos(np.arange(9.0)).reshape(3, 3)
    f = flat(ALL[name])
    value, tangent = dualad.jvp(f, (np.float32(a),), (np.float32(v),))
    assert_allclose(value, f(np.float32(a)), strict=True)
    assert_allclose(tangent, difference(f, a, v).astype(value.dtype), 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize(
    "name, shape",
    [(name, (3, 3)) for name in ALL] + [(name, s) for name in ANY_SHAPE for s in [(4, 2), (2, 4)]],
)
def test_a_gradient_passes_backwards_and_survives_later_writes(name, shape):
    def f(a):
        ys = ALL[name](a)
        total = 0
        for y in ys if isinstance(ys, tuple) else [ys]:
            total += np.sum(np.sin(y))
            if y.ndim:
                later = np.cos(y)
                y[...] = a[...] = 7.0
                total += np.sum(later)
        return total.real

    a = matrix(*shape)
    with storage("dense"):
        expected = dualad.jvp(dualad.grad(f), (a,), (np.sin(a),))
    with storage("factored"):
        assert_allclose(dualad.jvp(dualad.grad(f), (a,), (np.sin(a),)), expected, 1e-9, 1e-12)


@pytest.mark.parametrize("name", ["solve", "inv", "slogdet", "cholesky", "eigh", "svd", "qr"])
def test_the_gradient_in_a_large_matrix_takes_one_pass(name, rng):
    a, v, calls = matrix(100, 100) + 50 * np.eye(100), rng.normal(size=(100, 100)), []

    def f(a):
        ys = ALL[name](a)
        return sum(np.sum(np.sin(y)) for y in (ys if isinstance(ys, tuple) else [ys]))

    gradient = dualad.grad(lambda a: calls.append(1) or f(a), max_memory=2**25)(a)
    assert_allclose(np.sum(gradient * v), dualad.jvp(f, (a,), (v,))[1])
    assert len(calls) == 1


@pytest.mark.parametrize(
    "f",
    [
        *[ALL[name] for name in ("solve", "inv", "det", "cholesky", "eigh", "svd", "qr", "pinv")],
        lambda a: np.einsum("nij,njk,nk->ni", a, a, a[:, 0]),
        lambda a: np.cross(a[:, 0], a[:, 1]),
        lambda a: linalg.norm(a, axis=1),
        lambda a: np.fft.rfft(a, axis=1).real,
        lambda a: np.convolve([1, 2, 3], a.ravel()),
        lambda a: np.correlate(a.ravel(), a[0, 0]),
    ],
)
def test_many_small_blocks_stay_sparse(f, rng):
    a, v, calls = matrix(3000, 3, 3), rng.normal(size=(3000, 3, 3)), []
    tracemalloc.start()
    jacobian = dualad.jacobian(lambda a: calls.append(1) or f(a), sparse=True)(a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(jacobian @ v.ravel(), dualad.jvp(flat(f), (a,), (v,))[1], atol=1e-10)
    assert len(calls) == 1 and peak < 50e6


@pytest.mark.parametrize("name", ALL)
def test_errors_are_numpys(name):
    with pytest.raises((linalg.LinAlgError, ValueError), match="dimensional|unpack"):
        ALL[name](dualad.Dual(np.ones(3), np.ones(3)))
