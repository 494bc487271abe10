from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from dualad.scipy._shared import systems

RNG = np.random.default_rng(0)
A, U, V = RNG.normal(size=(3, 3, 3)) + 1j * RNG.normal(size=(3, 3, 3))
SYSTEMS = {
    "general": systems.General,
    "stacked": systems.Stacked,
    "positive": lambda a: systems.Positive(a @ a.conj().T),
    "triangular": lambda a: systems.Triangular(np.tril(a), True),
    "banded": lambda a: systems.Banded(a, 1, 1),
    "sparse": lambda a: systems.Sparse(scipy.sparse.csc_array(a)),
    "sylvester": lambda a: systems.Sylvester(a, False),
    "lyapunov": lambda a: systems.Sylvester(a, True),
}


@pytest.mark.parametrize("a", [A.real, A], ids=["real", "complex"])
@pytest.mark.parametrize("name", SYSTEMS)
def test_a_solve_has_its_adjoint(name, a):
    tangent = mock.Mock(ndim=2, shape=(3, 3))
    systems.solved_tangent(None, tangent, SYSTEMS[name](a))
    (step,) = tangent.mT.apply.call_args.args
    assert_allclose(np.vdot(step.apply(U[None]), V), np.vdot(U, step.adjoint(V[None])))
    assert step.nbytes >= a.nbytes
