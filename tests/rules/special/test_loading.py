"""The tables load on first use, whatever is going on by then."""

import subprocess
import sys
from pathlib import Path

import pytest

import dualad

PROGRAMS = {
    "scipy is left alone, then used in the middle of a nested transform": """
import sys, dualad, numpy as np
dualad.grad(np.sin)(1.0)
assert "scipy" not in sys.modules
def f(x):
    import scipy.special
    return scipy.special.i0(x)
assert dualad.derivative(f, order=2)(0.0) == 0.5
""",
    "scipy comes first, and threads race to use it": """
import scipy.special as s, dualad, threading
from concurrent.futures import ThreadPoolExecutor
start = threading.Barrier(4)
def slope(f):
    start.wait()
    return dualad.grad(f)(0.0)
with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(slope, [s.expit, s.j1, s.exprel, s.dawsn])) == [0.25, 0.5, 0.5, 1]
""",
    "scipy follows the array API": """
import os
os.environ["SCIPY_ARRAY_API"] = "1"
import scipy.special, dualad, dualad.scipy.special, numpy as np
asks_the_namespace = np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"
for s in [dualad.scipy.special, scipy.special][: 1 + asks_the_namespace]:
    assert np.allclose(dualad.jacobian(s.gammaln)(np.ones(1)), -np.euler_gamma)
    assert np.isclose(dualad.grad(s.gammainc, argnums=1)(1, 2.0), np.exp(-2))
    assert np.isclose(dualad.grad(s.polygamma, argnums=1)(0, 1.0), np.pi**2 / 6)
    assert np.isclose(dualad.grad(s.zeta)(0.0), -np.log(2 * np.pi) / 2)
    assert np.isclose(dualad.grad(s.sinc)(1.0), -1)
    assert np.allclose(dualad.grad(s.logsumexp)(np.log([1, 3])), [0.25, 0.75])
""",
    "scipy is adopted": """
import scipy.special, dualad, numpy as np
with dualad.adopt(scipy):
    assert np.isclose(dualad.derivative(scipy.special.gammaln, order=2)(1.0), np.pi**2 / 6)
    assert np.isclose(dualad.grad(lambda x: scipy.special.polygamma(0, x))(1.0), np.pi**2 / 6)
    assert np.isclose(dualad.grad(lambda x: scipy.special.spherical_jn(1, x))(0.0), 1 / 3)
    assert list(dualad.grad(scipy.special.logsumexp)(np.zeros(2))) == [0.5, 0.5]
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_first_use(name):
    command = [sys.executable, "-W", "error", "-c", PROGRAMS[name]]
    root = Path(dualad.__file__).parents[1]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
