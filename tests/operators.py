"""Quick checks for functions of whole signals and images, which have too many inputs to seed."""

import numpy as np
from numpy.testing import assert_allclose
from oracle import assert_matches_numpy


def noise(shape, kind=float, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, *np.atleast_1d(shape).astype(int)))
    return parts[0] + 1j * parts[1] if kind is complex else parts[0]


def assert_differentiable(f, *args, storages=("default",), **options):
    """f has the derivatives that differences give, when all of `args` move in a random plane."""
    args = [np.asarray(x) for x in args]
    planes = [
        noise((2, *x.shape), complex if x.dtype.kind == "c" else float, i + 1) / 4
        for i, x in enumerate(args)
    ]

    def moved(p):
        return f(*[x + p[0] * u + p[1] * v for x, (u, v) in zip(args, planes)])

    assert_matches_numpy(moved, np.zeros(2), storages=storages, **options)


def assert_adjoint(operator):
    """<A u, v> = <u, A* v>, for a stack of complex vectors, and neither is written to."""
    u, v = noise((3, *operator.source), complex), noise((3, *operator.target), complex, 1)
    u.flags.writeable = v.flags.writeable = False
    there, back = operator.on_values(u), operator.transposed().on_values(v)
    assert_allclose(np.vdot(there, v), np.vdot(u, back), rtol=1e-12)
