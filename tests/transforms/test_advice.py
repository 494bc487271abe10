import traceback

import numpy as np
import pytest
import scipy.signal
import scipy.sparse
import scipy.stats

import dualad

X = np.array([0.7, 1.3, 0.4])


def failure(f):
    with pytest.raises(Exception) as caught:
        dualad.jacobian(f)(X)
    return "\n".join([str(caught.value), *getattr(caught.value, "__notes__", [])]), caught.tb


@pytest.mark.parametrize(
    ("f", "module"),
    [
        (lambda x: scipy.stats.gamma.cdf(x, 2.0), "stats"),
        (lambda x: scipy.stats.gamma(x[0]).logpdf(1.5), "stats"),
        (lambda x: scipy.signal.sosfilt(np.ones((1, 6)), x.astype(complex)), "signal"),
        (lambda x: scipy.signal.lfilter(x, np.stack([x[1], -x[2]]), np.ones(4)), "signal"),
    ],
)
def test_an_error_from_scipy_names_our_module(f, module):
    assert f"dualad.scipy.{module}" in failure(f)[0]


def test_scipys_complaint_about_constants_is_left_alone():
    assert "dualad" not in failure(lambda x: x * scipy.signal.lfilter([1], [0], X))[0]


@pytest.mark.parametrize(
    "f", [lambda x: scipy.sparse.lil_array(np.diag(x)), lambda x: scipy.linalg.schur(np.diag(x))]
)
def test_what_is_adopted_is_not_advised(f):
    with dualad.adopt(scipy):
        assert "dualad.adopt(" not in failure(f)[0]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: float(x[0]),
        lambda x: np.linalg.inv(np.array([[x[0]]])),
        lambda x: scipy.stats.gamma.cdf(x, 2.0),
        lambda x: dualad.grad(lambda y: float(y))(x[0]),
    ],
)
def test_a_refusal_ends_at_the_users_line(f):
    files = [entry.filename for entry in traceback.extract_tb(failure(f)[1])]
    assert files[-1] == __file__
    assert set(files[files.index(__file__, 1) :]) == {__file__}
