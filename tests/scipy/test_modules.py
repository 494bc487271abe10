"""What holds for the whole table: signatures, other names, adoption, and SciPy's own functions."""

import importlib
import inspect
import pickle
import pkgutil
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import dualad
import dualad.numpy
import dualad.scipy

PATHS = [
    found.name.removeprefix("dualad.scipy.")
    for found in pkgutil.walk_packages(dualad.scipy.__path__, "dualad.scipy.")
    if "._" not in found.name
]
OURS = {path: importlib.import_module(f"dualad.scipy.{path}") for path in PATHS}
THEIRS = {path: importlib.import_module(f"scipy.{path}") for path in PATHS}
NAMES = [
    (path, name)
    for path in PATHS
    for name in getattr(OURS[path], "__all__", ())
    if f"{path}.{name}" not in PATHS
]
A = np.array([[3.0, 1.0], [1.0, 2.0]])
X, T = np.array([0.7, 1.3]), np.linspace(0, 1, 4)
# A sample of the names. Each module's own tests go through all of them.
CALLS = {
    "solve": lambda f, x: f(A, x),
    "solve_triangular": lambda f, x: f(A * x, x),
    "solve_banded": lambda f, x: f((0, 1), A * x, X),
    "cholesky": lambda f, x: f(A * x),
    "cho_factor": lambda f, x: f(A * x)[0],
    "cho_solve": lambda f, x: f((A, True), x),
    "lu_factor": lambda f, x: f(A * x)[0],
    "lu_solve": lambda f, x: f((A, np.array([1, 1], np.int32)), x),
    "ldl": lambda f, x: f(A * x)[1],
    "eigh": lambda f, x: f(A * x)[0],
    "expm": lambda f, x: f(A * x),
    "sqrtm": lambda f, x: f(A * x),
    "block_diag": lambda f, x: f(A, x**2),
    "solve_continuous_lyapunov": lambda f, x: f(A * x, A),
    "spsolve": lambda f, x: f(scipy.sparse.csc_array(A), x),
    "solve_ivp": lambda f, x: f(lambda t, y: -x * y, (0, 1), X, "BDF").y[:, -1],
    "odeint": lambda f, x: f(lambda y, t: -y, x, T),
    "quad": lambda f, x: f(lambda t: np.exp(x[0] * t), 0, 1)[0],
    "simpson": lambda f, x: f(T, x=x[0] * T),
    "cumulative_trapezoid": lambda f, x: f(x**2, x),
    "root": lambda f, x: f(lambda y: y**3 - x, X).x,
    "fsolve": lambda f, x: f(lambda y: y**3 - x, X),
    "brentq": lambda f, x: f(lambda y: y**3 - x[0], 0, 2),
    "CubicSpline": lambda f, x: f(T, np.exp(x[0] * T))(x),
}
HOMES = {name: path for path, name in reversed(NAMES) if name in CALLS}


def differentiated(name, modules):
    function = getattr(modules[HOMES[name]], name)
    return dualad.value_and_jacobian(lambda x: CALLS[name](function, x))(X)


def parameters(f):
    """None for compiled code that does not say what it takes."""
    try:
        signature = inspect.signature(f.__init__ if isinstance(f, type) else f)
    except ValueError:
        return None
    return [(p.name, p.kind, str(p.default)) for p in signature.parameters.values()]


@pytest.mark.parametrize(("path", "name"), NAMES)
def test_every_name_has_scipys_signature_and_an_example_and_pickles(path, name):
    ours, theirs = getattr(OURS[path], name), getattr(THEIRS[path], name)
    if ours is theirs:
        return
    compiled = isinstance(theirs, type) and not inspect.isfunction(theirs.__init__)
    if not compiled and parameters(theirs) is not None:
        assert parameters(ours) == parameters(theirs)
    assert ">>>" in ours.__doc__
    copy = pickle.loads(pickle.dumps(ours))
    assert copy is ours if inspect.isroutine(ours) else type(copy) is type(ours)


@pytest.mark.parametrize("name", HOMES)
def test_the_plain_result_is_scipys(name):
    got, wanted = (CALLS[name](getattr(each[HOMES[name]], name), X) for each in (OURS, THEIRS))
    assert type(got) is type(wanted) and np.array_equal(got, wanted)


@pytest.mark.parametrize("name", HOMES)
def test_scipys_own_function_names_the_way_out_or_is_right(name):
    try:
        slopes = differentiated(name, THEIRS)[1]
    except Exception as error:
        assert "dualad.scipy" in str(error)
    else:
        assert_allclose(slopes, differentiated(name, OURS)[1])


def test_an_error_in_a_callback_does_not_blame_scipy():
    with pytest.raises(dualad.DerivativeLostError) as caught:
        dualad.grad(lambda k: dualad.scipy.optimize.brentq(lambda y: y - float(k), 0, 2))(1.0)
    assert "dualad.scipy" not in str(caught.value)


def test_adopting_scipy_rebinds_the_table():
    expected = {name: differentiated(name, OURS) for name in HOMES}
    with dualad.adopt(scipy):
        for name in HOMES:
            for modules in OURS, THEIRS:
                assert_allclose(differentiated(name, modules)[1], expected[name][1], err_msg=name)


def test_a_callback_runs_in_the_state_of_its_caller():
    def f(k):
        def rate(t, y):
            out = dualad.numpy.zeros(1)
            out[0] = k
            return out

        return dualad.scipy.integrate.solve_ivp(rate, (0, 2), [0.0]).y[0, -1]

    assert_allclose(dualad.grad(f)(1.0), 2)


def test_other_names_are_scipys():
    assert dualad.scipy.linalg.hilbert is scipy.linalg.hilbert
    assert dualad.scipy.sparse.save_npz is scipy.sparse.save_npz
    assert dualad.scipy.sparse.linalg.ArpackError is scipy.sparse.linalg.ArpackError
    assert dualad.scipy.constants.pi == np.pi
    assert not hasattr(dualad.scipy.optimize, "maximize")


def test_the_example_finds_the_late_power_laws(monkeypatch, capsys, tmp_path):
    example = Path(__file__).parents[2] / "examples/stiff_kinetics.py"
    monkeypatch.setattr(sys, "argv", [example.name, "--plot", str(tmp_path / "plot.png")])
    runpy.run_path(str(example), run_name="__main__")
    late = [line.split()[3:] for line in capsys.readouterr().out.splitlines()[-3:]]
    # In the end A = k3**2 / (k1**2 k2 t) and B = k1 A / k3.
    assert_allclose(np.array(late, float), [[-2, -1, 2], [-1, -1, 1], [0, 0, 0]], atol=0.02)
    assert (tmp_path / "plot.png").exists()
