"""Arguments that share memory may be read, and a write to one is refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualad

TRANSFORMS = {
    "forward": lambda f, x: dualad.grad(f, mode="forward")(x),
    "reverse": lambda f, x: dualad.grad(f, mode="reverse")(x),
    "chunks": lambda f, x: dualad.jacobian(f, chunk_size=1)(x),
    "hessian": lambda f, x: dualad.hessian(f)(x),
    "hvp": lambda f, x: dualad.hvp(f)(x, x),
    "jvp": lambda f, x: dualad.jvp(f, (x,), (x,)),
    "half a jvp": lambda f, x: dualad.jvp(f, (x,), ([None, x[1]],)),
    "vjp": dualad.vjp,
    "laplacian": lambda f, x: dualad.laplacian(f)(x),
    "sparsity": lambda f, x: dualad.sparsity(f)(x),
}


def doubled(pair):
    pair[0] *= 2
    return np.sum(pair[0]) * np.sum(pair[1])


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("dtype", [float, int])
def test_a_write_is_refused_only_if_entries_are_shared(transform, dtype):
    u = np.arange(1, 5, dtype=dtype)
    for pair in [u, u], [u[1:], u], [u[:2], u[1:]]:
        with pytest.raises(dualad.DerivativeLostError, match="shares memory"):
            transform(doubled, pair)
        transform(lambda pair: np.sum(pair[0]) * np.sum(pair[1]), pair)
    transform(doubled, [u[::2], u[1::2]])
    transform(doubled, [u, u.copy()])
    assert_array_equal(u, [1, 2, 3, 4])


@pytest.mark.parametrize("order", [1, -1])
def test_an_argument_that_is_not_differentiated_counts_too(order):
    def f(x, options):
        return doubled([x, options["start"]][::order])

    u = np.ones(3)
    with pytest.raises(dualad.DerivativeLostError, match="shares memory"):
        dualad.grad(f)(u, options={"start": u[1:]})
    u = np.ones(3)
    assert_array_equal(dualad.grad(f)(u, {"start": u[1:].copy()}), 4)
