import builtins
import itertools
import math
import sys
import threading
from unittest import mock

import numpy as np
import pytest
from oracle import assert_matches_numpy

import dualad
from dualad._adopt import adoption, places

X = np.array([0.3, 1.1])
SOURCE = """
import functools, math as m, numpy, numpy.linalg as la
from math import *
from numpy import array as make, linalg, r_

as_floats = functools.partial(numpy.asarray, dtype=float)
cube = numpy.vectorize(lambda v: v**3, otypes=[float])
real = float

def enclosed(xp):
    return lambda x: xp.array([x[0], 1], dtype=float)
pair = enclosed(numpy)

def defaults(a, root=m.sqrt, *, kind=float):
    return root(kind(a))

class Base:
    cosine, eye = m.cos, staticmethod(numpy.eye)

class Model(Base):
    def turn(self, a):
        out = super().eye(2)
        out[0, 1] = self.cosine(a)
        return out.ravel()

def f(x):
    a, b = as_floats(x)
    norms = la.norm([a, b]) * linalg.norm(make([a, 1]))
    return r_[sin(real(a)), m.exp(b), norms, cube(x), pair(x), defaults(b), Model().turn(a)]
"""


def snapshot(module):
    return [(name, id(places.read(x, name))) for x, name in places.places([vars(module)])]


def works(module):
    try:
        dualad.jacobian(module.f)(X)
    except dualad.DerivativeLostError:
        return False
    return True


def test_names_bound_in_every_way(library):
    module = library(SOURCE)
    before, shared = snapshot(module), [dict(vars(x)) for x in (math, builtins, np.linalg)]
    with dualad.adopt(module):
        assert_matches_numpy(module.f, X)
        assert all(vars(x)[k] is v for x, d in zip((math, builtins), shared) for k, v in d.items())
    assert snapshot(module) == before and not works(module)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_adoptions_end_in_any_order(library, order):
    module = library(SOURCE)
    before = snapshot(module)
    adoptions = [dualad.adopt(module), dualad.adopt(module, module), dualad.adopt(module)]
    for i in order:
        assert works(module)
        with adoptions[i]:
            pass
        adoptions[i].__exit__()  # a second time changes nothing
    assert snapshot(module) == before
    with adoptions[0]:
        assert works(module)
    assert snapshot(module) == before


def test_an_exception_undoes_it(library):
    module = library(SOURCE)
    before = snapshot(module)
    with pytest.raises(KeyError), dualad.adopt(module):
        raise KeyError
    count = itertools.count()

    def write(*args):
        if next(count) == 9:
            raise KeyboardInterrupt
        places.write(*args)

    with mock.patch.object(adoption, "write", write), pytest.raises(KeyboardInterrupt):
        dualad.adopt(module)
    assert snapshot(module) == before


def test_what_the_module_defines_or_rebinds_is_kept(library):
    module = library("from math import sin, cos\ndef float(x): return 'own'")
    with dualad.adopt(module):
        assert module.float(1) == "own"
        module.sin = "new"
    assert module.sin == "new" and module.cos is math.cos and module.float(1) == "own"


def test_submodules_but_not_namesakes(library):
    package, part, other = (library(SOURCE, n) for n in ("pack", "pack.part", "package"))
    with dualad.adopt(package):
        with dualad.adopt(part):
            pass
        assert works(part) and not works(other)
        late = library("from pack.part import *", "pack.late")
    assert late.sin is math.sin and late.numpy is np and "float" not in vars(late)


@pytest.mark.parametrize("base", ["types.ModuleType", "object"])
def test_a_package_that_replaces_itself_with_a_proxy(library, base):
    module = library(f"""{SOURCE}
import sys, types
class Proxy({base}):
    def __getattr__(self, name):
        if name not in globals():
            raise AttributeError(name)
        return globals()[name]
sys.modules[__name__] = Proxy(*[__name__][: Proxy.__base__ is not object])
""")
    proxy, before = sys.modules["library"], snapshot(module)
    with dualad.adopt(proxy):
        assert works(proxy)
    assert snapshot(module) == before


def test_a_thread_with_no_transform_gets_plain_results(library):
    module, seen = library(SOURCE), []

    def f(x):
        thread = threading.Thread(target=lambda: seen.append(module.Model().turn(1.0)))
        thread.start()
        thread.join()
        return module.f(x)

    with dualad.adopt(module):
        dualad.jacobian(f)(X)
    assert type(seen[0]) is np.ndarray


@pytest.mark.parametrize(
    ("bad", "error"),
    [("scipy", TypeError), (np.sum, TypeError), (np, ValueError), (np.linalg, ValueError)]
    + [(math, ValueError), (builtins, ValueError), (dualad, ValueError)],
)
def test_bad_arguments_change_nothing(library, bad, error):
    module = library(SOURCE)
    before = snapshot(module)
    with pytest.raises(error, match="adopt"):
        dualad.adopt(module, bad)
    assert snapshot(module) == before


TRAPS = {
    "bytes": ("cache.setdefault(x.tobytes(), x**2)", "tobytes"),
    "hash": ("functools.cache(np.sin)(x[0])", "cannot be a key"),
    "kept": ("cache.setdefault(0, x) * x", "ended"),
    "compiled": ("lapack.dgetrf(np.diag(x))[0]", "compiled"),
    "working array": ("work.__setitem__(..., x) or work", "made before the call"),
    "import": ("__import__('math').sin(x[0])", "line 5 of library, in f, which is adopted"),
    "other package": ("other.f(x)", r"not adopted.*dualad.adopt\(other\)"),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_traps_raise_with_the_way_out(library, trap):
    expression, advice = TRAPS[trap]
    library(SOURCE, "other")
    module = library(f"""
        import functools, other, numpy as np
        from scipy.linalg import lapack
        cache, work = {{}}, np.zeros(2)
        def f(x): return {expression}
    """)
    with dualad.adopt(module), pytest.raises(dualad.DerivativeLostError, match=advice):
        for _ in range(2):
            dualad.jacobian(module.f)(X)


@pytest.mark.parametrize(
    "source",
    [
        "import numpy as np\nf = lambda t, y: np.polynomial.Chebyshev.fit(t, y, 2)(0.3)",
        "from numpy.polynomial.legendre import legfit\nf = lambda t, y: legfit(t, y, 2, w=y)",
    ],
)
def test_numpys_polynomials_are_adopted_with_their_user(library, source):
    module, t = library(source), np.linspace(0, 1, 5)
    before = snapshot(np.polynomial.polyutils)
    with dualad.adopt(module):
        assert_matches_numpy(lambda x: module.f(x[0] * t, np.exp(x[1] * t)), X)
    assert snapshot(np.polynomial.polyutils) == before
    with pytest.raises(dualad.DerivativeLostError, match=r"adopt\(numpy.polynomial\)"):
        dualad.jacobian(lambda x: module.f(t, x[0] * t))(X)


@pytest.mark.parametrize("made", ["super().__new__(cls, q.shape, float, q)", "q.view(cls)"])
def test_a_subclass_of_ndarray_holds_only_constants(library, made):
    module = library(f"""
        import numpy as np
        class Quaternion(np.ndarray):
            def __new__(cls, q):
                q = np.array(q, dtype=float)
                return {made}
    """)
    with dualad.adopt(module):
        assert dualad.grad(lambda x: x * module.Quaternion([1, 2])[1])(1.0) == 2
        with pytest.raises(dualad.DerivativeLostError, match="subclass of ndarray.*attribute"):
            dualad.jacobian(module.Quaternion)(X)


@pytest.mark.parametrize(
    "made",
    [
        "np.ndarray(3)",
        "np.ndarray((len(x),), dtype=float)",
        "np.ndarray(shape=3, dtype=np.float64, order='F')",
        "np.ndarray(*[3], **{})",
        "np.ndarray(3).view(np.ndarray)",
    ],
)
def test_the_array_class_itself_makes_a_buffer(library, made):
    module = library(f"""
        import numpy as np
        def f(x):
            assert np.arange(2).__class__ is np.ndarray is type(np.ndarray.view(np.arange(2)))
            out = {made}
            out[:] = 2 * x
            return out
    """)
    with dualad.adopt(module):
        assert (dualad.jacobian(module.f)(np.ones(3)) == 2 * np.eye(3)).all()
