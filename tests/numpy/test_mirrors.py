import importlib
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import dualad
import dualad.numpy as xp


def test_every_name_of_numpy_is_there():
    scope = {}
    exec("from dualad.numpy import *", scope)
    assert set(np.__all__) <= scope.keys() and set(np.__all__) <= set(dir(xp))
    mirrored = {"linalg", "fft", "emath", "lib", "random"}
    for name in set(np.__all__) - mirrored - {"nan"}:
        assert scope[name] == getattr(np, name), name
    with pytest.raises(AttributeError, match="float64"):
        xp.float_  # noqa: B018


@pytest.mark.parametrize(
    "path",
    ["linalg.norm", "fft.rfft", "lib.scimath.sqrt", "lib.stride_tricks.as_strided"]
    + ["random.default_rng", "typing.NDArray", "polynomial.chebyshev.chebval", "ma.masked_array"],
)
def test_submodules_import_as_numpy_s_do(path):
    module, _, name = path.rpartition(".")
    ours, theirs = (importlib.import_module(f"{n}.{module}") for n in ("dualad.numpy", "numpy"))
    assert getattr(ours, name) == getattr(theirs, name) == eval(f"xp.{path}")


def test_classes_are_numpy_s_own_outside_a_transform():
    assert xp.ndarray is np.ndarray and xp.float64 is np.float64 and xp.floating is np.floating
    assert xp.ma is np.ma and xp.linalg.LinAlgError is np.linalg.LinAlgError


def test_imported_classes_serve_inside_a_transform():
    from dualad.numpy import float64, floating, ndarray

    def f(x):
        assert isinstance(x, ndarray) and isinstance(x, xp.ndarray)
        assert isinstance(x[0], floating | str) and not isinstance(x[0], ndarray)
        return float64(x[0]) * xp.float64(x[1])

    assert dualad.grad(f)(np.array([2.0, 3.0])).tolist() == [3, 2]


def test_it_is_the_array_api_namespace():
    x = dualad.Dual(np.ones(2), np.arange(2.0))
    assert x.__array_namespace__() is xp and xp.asarray(x) is x
    assert xp.__array_api_version__ == np.__array_api_version__
    assert xp.__array_namespace_info__().default_device() == "cpu"


def test_importing_changes_nothing_and_loads_no_scipy():
    code = (
        "import sys, numpy; before = dict(vars(numpy)); import dualad.numpy.linalg\n"
        "assert all(vars(numpy)[k] is v for k, v in before.items()) and 'scipy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_closure_over_imported_names_can_go_to_a_worker():
    from dualad.numpy import float64, ndarray, zeros

    def f(x: ndarray):
        out = zeros(2, dtype=float64)
        out[0] = x[1]
        return out

    sent = pickle.loads(cloudpickle.dumps(f))
    assert dualad.jacobian(sent)(zeros(2)).tolist() == [[0, 1], [0, 0]]


def test_a_function_that_uses_the_module_can_go_to_another_process():
    scope = {"__name__": "__main__"}
    exec(
        "import dualad.numpy as np\nfrom dualad.numpy import linalg, random\n"
        "def f(x): return linalg.norm(np.r_[x, random.default_rng(0).normal(4, 0 * x)])",
        scope,
    )
    code = "import pickle, sys, dualad; print(dualad.grad(pickle.load(sys.stdin.buffer))(3.0))"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=cloudpickle.dumps(scope["f"])
    )
    assert float(printed) == pytest.approx(0.6)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", [n for n in ("row_stack", "concat") if n in vars(np)])
def test_an_alias_takes_arrays_of_different_shapes(name):
    def f(x):
        return getattr(xp, name)([x, x[:1] ** 2]).sum()

    assert dualad.grad(f)(np.ones((2, 1))).tolist() == [[3], [1]]
