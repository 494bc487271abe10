"""Sparse derivatives through `vmap` stay sparse."""

import numpy as np
import pytest
from compiling import runs_of
from numpy.testing import assert_allclose

from dualad import grad, hessian, jacobian, vmap
from dualad._tangents import thresholds


def element(nodes, stiffness, label):
    stretch = np.diff(nodes)
    energy = stiffness * np.sum(np.sqrt(1 + stretch**2)) if nodes[0] > 0 else nodes[1] ** 4
    return {"energy": energy, "forces": label * np.outer(np.sin(nodes), stretch)}


def looped(f, in_axes):
    def over(nodes, stiffness, labels):
        rows = [f(x, stiffness, label) for x, label in zip(nodes, labels)]
        return {key: np.stack([row[key] for row in rows]) for key in rows[0]}

    return over


def residuals(mapper, n, width=3):
    over, cells = mapper(element, (0, None, 0)), (np.arange(n)[:, None] + np.arange(width)) % n

    def f(x):
        found = over(x[cells], x[0] ** 2, np.arange(n) % 3)
        return found["energy"] + np.sum(found["forces"] ** 2, (1, 2))

    return f


def total(f):
    return lambda x: np.sum(f(x))


SPARSE = {
    "jacobian": lambda f, **options: jacobian(f, sparse=True, **options),
    "hessian": lambda f, **options: hessian(total(f), sparse=True, **options),
}


@pytest.mark.parametrize("transform", SPARSE.values(), ids=SPARSE)
def test_elements_keep_their_own_columns(transform, rng):
    quick = transform(residuals(vmap, 1000), max_memory=6_000_000)  # too little for a dense tangent
    for x in rng.normal(size=(2, 1000)):
        got = quick(x)
    assert_allclose(got.toarray(), transform(residuals(looped, 1000))(x).toarray(), atol=1e-11)
    assert runs_of(element, lambda: quick(x)) < 10


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jacobian(f, mode="forward"),
        lambda f: jacobian(grad(total(f), mode="reverse"), mode="forward"),
        lambda f: grad(total(grad(total(f), mode="forward")), mode="reverse"),
        lambda f: jacobian(hessian(total(f)), mode="forward"),
    ],
    ids=["first", "over-reverse", "under-reverse", "third"],
)
def test_small_jacobians_nest(transform, rng, monkeypatch):
    for name in "FEW", "SMALL", "COMPRESSED", "LOCAL":
        monkeypatch.setattr(thresholds, name, 0)
    x = rng.normal(size=24)
    got, expected = (transform(residuals(mapper, 24))(x) for mapper in (vmap, looped))
    assert_allclose(got, expected, atol=1e-10)


def test_samples_that_index_one_large_dual_stay_sparse(rng):
    def f(x):
        return vmap(lambda i: x[i] * np.sin(x[i - 1]))(np.arange(1200))

    x = rng.normal(size=1200)
    expected = jacobian(lambda x: x * np.sin(np.roll(x, 1)))(x)
    assert_allclose(jacobian(f, sparse=True, max_memory=2_000_000)(x).toarray(), expected)
