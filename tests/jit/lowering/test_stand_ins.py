"""What adopted modules call in place of `math` and `float`."""

import types

import pytest
from lowerings import assert_compiles

import dualad

SOURCE = """
import math
def f(s, t):
    return {}
"""


@pytest.mark.parametrize(
    "expression",
    [
        "math.sqrt(s), math.sin(t), float(s) * 2",
        "math.exp(s), math.atan2(s, t), math.hypot(s, t)",
        "math.log(s, t)",
        "math.pow(s, t)",
        "math.floor(9 * s) * t, math.fsum(x * x for x in (s, t))",
    ],
)
def test_math_raises_where_python_does(expression):
    module = types.ModuleType("library")
    exec(SOURCE.format(expression), vars(module))
    with dualad.adopt(module):
        assert_compiles("library.f(n, s)", library=module, native="fsum" not in expression)
