import abc
import cmath
import math
import numbers
import pickle

import numpy as np
import pytest
from oracle import assert_matches_numpy

import dualad

PRELUDE = "import math, cmath, numbers, pickle, typing, numpy as np\nfrom numpy import float64\n"
UNARY = "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp sqrt log log10"
REAL = f"{UNARY} cbrt degrees radians exp2 expm1 fabs log1p log2 erf erfc gamma lgamma modf frexp"
BINARY = "atan2 copysign fmod pow hypot log remainder nextafter isclose"
DISCRETE = "floor ceil trunc isnan isinf isfinite"
EXPRESSIONS = [
    *(f"math.{name}(a)" for name in REAL.split()),
    *(f"math.{name}(b, a)" for name in BINARY.split()),
    *(f"math.{name}(b) * a" for name in DISCRETE.split()),
    *(f"cmath.{name}(complex(a, b))" for name in f"{UNARY} acosh phase polar".split()),
    *("math.acosh(b)", "math.ldexp(a, 3)", "math.hypot(a, 1, b)", "math.hypot(-a)"),
    *("math.dist([a, 1], (2, b))", "math.fsum(v * v for v in (a, b, 1))", "math.prod([a, b])"),
    *("cmath.sqrt(-a)", "cmath.rect(a, b)", "cmath.log(a, b)", "complex(a)", "complex(1, imag=b)"),
    *("float(a) * float('2')", "float(np.asarray(a))", "float64(a) + np.float64(b)"),
    *("math.sin(np.array(a))", "min(a, b) + max(a, 1) + sum([a, b]) + round(b) + abs(-a)"),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(library, expression):
    module = library(f"{PRELUDE}f = lambda a, b: {expression}")
    before = module.f(0.4, 1.7)
    with dualad.adopt(module):
        assert_matches_numpy(module.f, 0.4, 1.7, storages=("default",))
        after = module.f(0.4, 1.7)
    assert type(after) is type(before) and after == before


def test_all_of_math_is_accounted_for():
    from dualad._adopt import scalars

    integers = {"comb", "factorial", "gcd", "isqrt", "lcm", "perm"}
    for module in math, cmath:
        known = {*scalars.FORMULAS[module.__name__], *scalars._NO_DERIVATIVE, *scalars._GENERIC}
        names = {name for name, x in vars(module).items() if callable(x) and name[0] != "_"}
        assert names <= known | integers


@pytest.mark.parametrize(
    ("expression", "error"),
    [("math.sqrt(-a)", ValueError), ("math.exp(1e4 * a)", OverflowError)]
    + [("math.sin(1j * a * np.ones(2))", TypeError), ("float(np.array([a, a]))", TypeError)],
)
def test_errors_are_those_of_the_plain_call(library, expression, error):
    module = library(f"{PRELUDE}f = lambda a: {expression}")
    with dualad.adopt(module), pytest.raises(error) as caught:
        dualad.grad(module.f)(1.0)
    assert caught.type is error


QUESTIONS = """
isinstance(a, float) and isinstance(a, (str, np.floating)) and isinstance(a, int | float)
isinstance(a, numbers.Real) and np.isscalar(a) and not isinstance(a, np.ndarray | int)
isinstance(x, np.ndarray) and type(x) is np.ndarray and not isinstance(x, float)
type(a) == np.float64 and type(1.0) == float and type(1.0) in (int, float) and type(int) is type
hasattr(x, "__iter__") and not hasattr(a, "__iter__") and not hasattr(a, "__len__")
issubclass(type(a), float) and issubclass(float, numbers.Real) and not issubclass(int, float)
x.dtype == float and x.dtype == np.float64 and x.dtype == float64 and np.dtype(complex).kind == "c"
np.issubdtype(x.dtype, float) and np.issubdtype(float64, np.floating) and np.can_cast(int, float)
np.finfo(float).eps == np.finfo(x.dtype).eps == np.finfo(float64).eps == 2**-52
np.arange(2).astype(float).dtype.type == float64 and np.result_type(float, "f4") == "f8"
float.fromhex("0x1p1") == 2 and float.__name__ == "float" and repr(float) == "<class 'float'>"
{1.0.__class__: 1}[float] and typing.get_args(float | None)[0] == float and type[int] is not None
pickle.loads(pickle.dumps(float)) is 1.0.__class__
type("A", (), {}).__module__ == "library" and isinstance(float, type) and float() == 0
""".strip().splitlines()


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_dual_passes_for_its_primal(library, question):
    module = library(f"{PRELUDE}def f(x):\n a = x[0]\n assert {question}\n return a")
    module.f(np.ones(1))
    with dualad.adopt(module):
        module.f(np.ones(1))
        assert dualad.grad(module.f)(np.ones(1)) == 1


def test_classes_serve_as_bases_and_patterns(library):
    module = library(f"""{PRELUDE}
def classes(abc):
    class Metres(float, abc.ABC):
        def __new__(cls, value):
            return super().__new__(cls, value)
    class Meta(type):
        pass
    return Metres, Meta

def f(a):
    match a:
        case float(value):
            return 2 * value
""")
    with dualad.adopt(module):
        metres, meta = module.classes(abc)
        assert dualad.grad(module.f)(1.0) == module.f(1.0) == 2
        assert pickle.loads(pickle.dumps(module.float64)) is np.float64
    assert metres.__bases__[0] is float and type(metres) is abc.ABCMeta
    assert type(metres(2)) is metres and isinstance(metres(2), numbers.Real)
    assert meta.__bases__[0] is type and type(meta("A", (), {})) is meta


@pytest.mark.parametrize(
    "expression",
    [
        "a * ((float(a) > 0) + (math.exp(a) > -1))",
        "a * ((float(a) > 0) - (float(a) < 0))",
        "a * (1 + ((2 * float(a) == float(a) + float(a)) is True))",
        "a * (1 + (type(float(a) * a) is float) + 2 * isinstance(float(a), np.generic))",
        "a * (1 + (type(abs(-math.sin(a)) ** 2 / 3) in (int, float)))",
        "abs((float(a) - 5) ** 0.5) + abs((-2) ** float(a))",
        "guarded(lambda: 1 / math.sin(a - a), 7 * a) + guarded(lambda: float(a) % 0, a)",
        "guarded(lambda: (float(a) + 9) ** 1e5, a * a) + min(1e308 * math.exp(a + 5), a)",
        "a * round(0 * float(a) + 2.675, 2) + round(float(a) + 2)",
        "sum(divmod(float(a) + 7, 2)) + np.sum(float(a) * x) + np.sum(x / float(a))",
        "np.array([float(a), 2 - math.cos(a)]) @ np.float64(math.sin(a)).repeat(2)",
        "float(Length(a)) ** 2",
    ],
)
def test_float_and_math_give_what_acts_as_a_python_float(library, expression):
    module = library(f"""
        import math, numpy as np
        class Length:
            def __init__(self, v): self.v = v
            def __float__(self): return float(self.v)
        def guarded(attempt, otherwise):
            try:
                return attempt()
            except ArithmeticError:
                return otherwise
        def f(x):
            a = x[0]
            return np.float64({expression})
    """)
    with dualad.adopt(module):
        assert_matches_numpy(module.f, np.array([0.3, 1.1]))


@pytest.mark.parametrize(
    "expression",
    [
        "sparse.eye_array(2) + np.eye(2)",
        "np.ones((2, 2)) - sparse.eye_array(2)",
        "np.ma.array([1.0, 2], mask=[0, 1]).filled(3) * (np.ones(2) / np.ma.array([4.0, 2])).data",
    ],
)
def test_a_constant_buffer_meets_other_kinds_of_array(library, expression):
    module = library(
        f"import numpy as np\nfrom scipy import sparse\ndef f(x): return x * ({expression})"
    )
    with dualad.adopt(module):
        assert_matches_numpy(module.f, np.array([0.3, 1.1]))


def test_identity_tests_of_types_hold_inside_a_transform(library):
    tests = (
        "type(float(a)) is float, type(a) is np.float64, type(a) is float64, type(1j) is complex"
    )
    module = library(f"{PRELUDE}def f(a): return a * sum([{tests}, type(a) is float])")
    with dualad.adopt(module):
        assert dualad.grad(module.f)(1.0) == 4


@pytest.mark.parametrize(
    "expression",
    [
        "1.0 if float(x) == 0 else math.expm1(x) / x",
        "1.0 if math.fabs(x) < 1e-12 else math.expm1(x) / x",
        "1.0 if math.isclose(x, 0, abs_tol=1e-9) else math.expm1(x) / x",
        "math.floor(x) + (x - math.floor(x)) * (math.ceil(x) - math.floor(x))",
    ],
)
def test_a_shortcut_in_pythons_own_terms_is_settled(library, expression):
    module = library(f"import math\ndef f(x): return {expression}")
    with dualad.adopt(module):
        assert dualad.grad(module.f)(0.0) == pytest.approx(1 if "floor" in expression else 0.5)
