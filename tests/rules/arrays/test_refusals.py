import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib import recfunctions
from numpy.testing import assert_array_equal

import dualad

STRINGS_DISPATCH = pytest.mark.skipif(
    type(np.strings.mod) is not type(np.sum), reason="this NumPy does not dispatch np.strings"
)


@pytest.mark.parametrize(
    "call, advice",
    [
        (lambda x: np.save(io.BytesIO(), x), "stop_gradient"),
        (lambda x: np.savez(io.BytesIO(), a=x), "stop_gradient"),
        (lambda x: np.savetxt(io.StringIO(), x), "stop_gradient"),
        (lambda x: np.unravel_index(x, (2, 2)), "astype"),
        pytest.param(lambda x: np.strings.mod("%f", x), "format", marks=STRINGS_DISPATCH),
        (lambda x: recfunctions.unstructured_to_structured(x), "dict"),
        (lambda x: x.byteswap(), "bytes"),
        (lambda x: x.dumps(), "pickle"),
    ],
)
def test_a_refusal_gives_the_way_out(call, advice):
    with pytest.raises(dualad.DerivativeLostError, match=advice):
        call(dualad.Dual(np.ones(2), np.ones(2)))


def test_values_and_constants_can_be_saved():
    x = dualad.Dual(np.ones(2), np.ones(2))
    for saved in dualad.stop_gradient(x), np.ones_like(x):
        np.save(file := io.BytesIO(), saved)
        assert_array_equal(np.load(io.BytesIO(file.getvalue())), [1, 1])


def test_importing_dualad_loads_no_submodule_in_order_to_refuse_it():
    code = (
        "import sys, numpy; before = set(sys.modules); import dualad; "
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dualad" in loaded
    assert not {"numpy.ma", "numpy.char", "numpy.strings", "numpy.lib.recfunctions"} & set(loaded)
