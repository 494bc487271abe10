import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose
from operators import assert_adjoint, assert_differentiable, noise

import dualad
from dualad.scipy import signal
from dualad.scipy.signal._filters import causal

B, A = np.array([0.4, -0.3]), np.array([1.5, -0.6, 0.2])
SOS = scipy.signal.butter(3, 0.3, output="sos")


@pytest.mark.parametrize(
    ("b", "a", "x", "zi"),
    [
        (B, A, noise((5, 2)), noise((2, 1))),
        (B * 1j, A + 0.1j, noise(4), noise(2)),
        (noise(4), 2.0, noise(2), noise(3)),
        (B, A, noise(1), noise(2)),
        (0.5, 2.0, noise(2), noise(0)),
    ],
    ids=["broadcast-state", "complex", "no-poles", "one-sample", "no-state"],
)
def test_lfilter(b, a, x, zi):
    assert_differentiable(lambda b, a, x, zi: signal.lfilter(b, a, x, 0, zi), b, a, x, zi)


@pytest.mark.parametrize("name", ["b", "a", "x", "zi"])
def test_lfilter_in_one_argument(name):
    given = {"b": B, "a": A, "x": np.arange(4), "zi": noise(2)}
    assert_differentiable(lambda p: signal.lfilter(**given | {name: p}), given[name])


def test_the_third_derivative_of_a_geometric_series():
    slopes = dualad.derivative(lambda r: signal.lfilter(1, [1, -r], np.eye(6)[0]), 3)(0.5)
    assert_allclose(slopes, [0, 0, 0, 6, 12, 15], atol=1e-12)


def test_sosfilt():
    def f(sos, x, zi=None):
        return signal.sosfilt(np.where(np.arange(6) == 3, 1, sos), x, 0, zi)

    assert_differentiable(f, SOS, noise((3, 2)), noise((2, 2, 2)))
    assert_differentiable(f, SOS[0], noise(3))
    assert_differentiable(lambda x: f(SOS, x), noise((3, 2), complex))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padtype": "even", "padlen": 2},
        {"padtype": "constant", "padlen": 2},
        {"padtype": None},
        {"method": "gust"},
        {"method": "gust", "irlen": 4},
    ],
    ids=str,
)
def test_filtfilt(options):
    def f(b, a, x):
        return signal.filtfilt(b, a, x, 0, **options)[::4]

    assert_differentiable(f, B, A, noise((10, 2)))


@pytest.mark.parametrize(
    ("b", "a", "options"),
    [
        (B, A, {"worN": 3, "include_nyquist": True}),
        (B * 1j, 2.0, {"worN": 3, "whole": True}),
        (noise(5), A, {"worN": 2}),
        (noise((3, 2, 1)), A, {"worN": 3}),
    ],
)
def test_freqz(b, a, options):
    assert_differentiable(lambda b, a, fs: signal.freqz(b, a, fs=fs, **options), b, a, 8.0)


def test_freqz_at_varying_frequencies():
    assert_differentiable(lambda b, w, fs: signal.freqz(b, A, w, fs=fs), B, noise(3), 8.0)


def test_adjoints():
    assert_adjoint(causal(scipy.signal.sosfilt, SOS, 7))
    assert_adjoint(causal(lambda a, x: scipy.signal.lfilter(1, a, x), A + 0.1j, 7))


def test_single_precision_stays():
    x = noise(12).astype(np.float32)
    b, a = B.astype(np.float32), A.astype(np.float32)
    for result in dualad.jvp(lambda x: signal.filtfilt(b, a, x), (x,), (x,)):
        assert_allclose(result, scipy.signal.filtfilt(b, a, x), atol=1e-5, strict=True)


def test_errors_are_scipys():
    with pytest.raises(ValueError, match="padlen"):
        dualad.jacobian(lambda x: signal.filtfilt(B, A, x))(np.ones(3))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")  # SciPy's
@pytest.mark.parametrize("irlen", [None, 4])
def test_gustafssons_method_with_complex_coefficients(irlen):
    def f(x):
        return signal.filtfilt(B + [0.3j, 0], A + [0, 0.2j, 0], x, method="gust", irlen=irlen)

    x = np.cos(np.arange(12.0))
    assert_allclose(dualad.jacobian(f)(x) @ x, f(x))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")  # SciPy's
def test_complex_frequencies_are_read_as_scipy_reads_them():
    def f(b):
        return signal.freqz(b, A, np.array([0.3 + 0.1j]))[1]

    assert_allclose(dualad.jacobian(f)(B) @ B, f(B))
