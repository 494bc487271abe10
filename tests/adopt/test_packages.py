"""Real packages, as they are installed."""

import contextlib
import doctest
import importlib
import io
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pymap3d
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.spatial
import scipy.special
import scipy.stats
import transforms3d
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy, storage

import dualad

X = np.array([0.3, 1.1, -0.7])
S = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 5]])


def run_examples(name):
    """What each docstring example of a module prints, or raises."""
    outputs = []
    for test in doctest.DocTestFinder().find(importlib.import_module(name), extraglobs={"np": np}):
        np.random.seed(0)
        for example in test.examples:
            if "plt" in example.source:
                continue
            with contextlib.redirect_stdout(io.StringIO()) as text, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    exec(compile(example.source, test.name, "single"), test.globs)
                except Exception as error:
                    print(repr(error))
            outputs.append((example.source, text.getvalue()))
    return outputs


@pytest.mark.parametrize(
    ("package", "parts"),
    [
        (transforms3d, "affines axangles euler quaternions shears taitbryan zooms"),
        (np.polynomial, "chebyshev hermite laguerre legendre polynomial polyutils"),
    ],
)
def test_a_package_s_own_examples_print_what_they_did(package, parts, monkeypatch):
    seeded = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=0: seeded(seed))
    names = [f"{package.__name__}.{part}" for part in parts.split()]
    before = [line for name in names for line in run_examples(name)]
    with dualad.adopt(package):
        after = [line for name in names for line in run_examples(name)]
    assert after == before and sum(bool(text) for _, text in before) > 50


CALLS = [
    (transforms3d, lambda x: transforms3d.euler.euler2mat(*x)),
    (transforms3d, lambda x: transforms3d.euler.mat2euler(transforms3d.euler.euler2mat(*x))),
    (transforms3d, lambda x: transforms3d.quaternions.axangle2quat(x, x[0])),
    (transforms3d, lambda x: transforms3d.affines.compose(x, S, x)),
    (pymap3d, lambda x: pymap3d.aer2enu(x[0], x[2], x[1])),
    (pymap3d, lambda x: pymap3d.geodetic2ecef(*x)[2] / 1e5),
    (np.polynomial, lambda x: np.polynomial.Chebyshev(x).deriv()(x)),
    (np.polynomial, lambda x: np.polynomial.legendre.legmul(x, x[:2])),
    (scipy, lambda x: scipy.optimize.rosen_hess(x)),
    (scipy, lambda x: scipy.stats.norm.logpdf(x, loc=x[0], scale=x[1])),
    (scipy, lambda x: scipy.stats.skew(x)),
    (scipy, lambda x: scipy.linalg.toeplitz(x)),
    (scipy, lambda x: scipy.linalg.solve(S + np.diag(x), x)),
    (scipy, lambda x: scipy.spatial.distance.cosine(x, S[0])),
    (scipy, lambda x: scipy.interpolate.CubicSpline([0, 1, 2], x)(x[0])),
]


@pytest.mark.parametrize(("package", "f"), CALLS)
def test_derivatives(package, f):
    with dualad.adopt(package):
        assert_matches_numpy(f, X, storages=("default",))


def test_scipy_without_derivatives_runs_as_ever():
    def f(x):
        tree = scipy.spatial.KDTree(S)
        turn = scipy.spatial.transform.Rotation.from_rotvec(X)
        fit = scipy.optimize.least_squares(lambda p: S @ p - 1, X)
        spline = scipy.interpolate.CubicSpline([0, 1, 2], X)
        assert pickle.loads(pickle.dumps(spline))(0.5) == spline(0.5)
        weights = turn.apply(fit.x) + tree.query(X)[0] + scipy.linalg.schur(S)[0][0]
        return weights * (scipy.sparse.csr_array(S) @ np.sin(x))

    expected = dualad.jacobian(f)(X)
    with dualad.adopt(scipy), storage("collapsing"):
        assert_allclose(dualad.jacobian(f, sparse=True)(X).toarray(), expected)


@pytest.mark.parametrize(
    "expression",
    ["scipy.linalg.solve(m, x)", "divide(m, x)", "la.expm(m / 9)", "la.inv(m, check_finite=False)"]
    + ["scipy.fft.fftn(m, 2, axes=1).imag + scipy.fft.fftn(m, axes=0).real[:, :2]"]
    + ["la.det(m) * la.pinv(m[:2]) * la.norm(x, 1)", "scipy.fft.irfft(scipy.fft.rfft(x, 4) ** 2)"]
    + ["scipy.optimize.brentq(lambda v: v**3 - x[1], 0, 2)", "erf([x[0], 1])", "special.softmax(x)"]
    + ["CubicSpline([0, 1, 2], x)(0.5)", "x * lapack.dgetrf(np.eye(3) * 2)[0]"],
)
def test_what_a_module_took_from_scipy(library, expression):
    module = library(f"""
        import numpy as np, scipy, scipy.linalg as la
        from scipy import special
        from scipy.interpolate import CubicSpline
        from scipy.linalg import lapack, solve as divide
        from scipy.special import erf
        def f(x):
            m = np.diag(x) + {S.tolist()}
            return {expression}
    """)
    original = scipy.linalg.solve
    with dualad.adopt(module):
        assert_matches_numpy(module.f, X, storages=("default",))
        assert scipy.linalg.solve is original
    assert module.divide is original


def test_adopting_imports_no_more_of_scipy():
    code = """if True:
        import sys, dualad, scipy.special
        public = lambda: {n.split(".")[1] for n in sys.modules if n.startswith("scipy.")}
        before = public()
        dualad.adopt(scipy)
        assert public() - before <= {"sparse"}, public() - before  # which our solves use
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_compiled_code_that_refuses_with_its_own_error_gets_the_way_out():
    with dualad.adopt(scipy), pytest.raises((TypeError, ValueError)) as caught:
        dualad.jacobian(scipy.linalg.schur)(S)
    (note,) = caught.value.__notes__
    assert "scipy.linalg" in note and "custom_derivative" in note


def test_a_fused_cython_function_can_still_be_indexed():
    density = scipy.stats.gaussian_kde(X)
    expected = density(1.0)
    with dualad.adopt(scipy):
        assert density(1.0) == expected
        assert dualad.grad(lambda a: a * density(1.0)[0])(2.0) == expected
