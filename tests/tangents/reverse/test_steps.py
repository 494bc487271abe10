"""Every linear map has an adjoint: Re <A u, v> = Re <u, A* v>, from either end of a record."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracle import storage

import dualad
from dualad._tangents.reverse import steps
from dualad.scipy.integrate import solve_ivp

RANDOM = np.random.default_rng(0)
N = 44  # large enough for a solve to keep its factors
A = RANDOM.normal(size=(N, N)) + 9 * np.eye(N)
C = A + 1j * RANDOM.normal(size=(N, N))
SPARSE = scipy.sparse.csr_array(C * (abs(C) > 2))
AT = RANDOM.integers(-N, N, size=(7, 3))


def written(x):
    y = x.copy()
    y[AT[:, 0], 3], y[2, 5] = x[:7, 1], x[0, 0]
    y[::2, 1:4] = 2 * y[1::2, :3]
    y[4, 4] = y[2, 5] + y[4, 4]
    return 3 * y


def scattered(x):
    y = np.zeros_like(x[0])
    np.add.at(y, AT, x[:7, :3])
    return y


def hermitian(x):
    return x @ x.conj().T


def flowed(x):
    return solve_ivp(lambda t, y: 1j * y / 99, (0, 1), x[0] + 0j).y[:, -1]


MAPS = {
    "stages": flowed,
    "scale": lambda x: C * x - x / A[0] + 2j * x,
    "mask": lambda x: np.where(A > 0, x, 0),
    "parts": lambda x: x.real + 2 * x.imag + 3j * x.conj(),
    "views": lambda x: x.T[::-2, None, 3:9].reshape(11, 12).T + x.reshape(4, -1)[1, 5:16],
    "elements": lambda x: np.stack([x[1, 2] * x.T[3][4], x[:, 2][5], 2 * x[0, 0] - x[0, 1]]),
    "gathers": lambda x: x[AT[:, 0]] + x[AT[:, 1], AT[:, 2], None] + x.T.ravel()[AT[:, :1]],
    "joins": lambda x: np.concatenate([np.roll(x, 3, 1), A, -x[:2]]),
    "sums": lambda x: x.sum(0) + x.sum(1, keepdims=True) + x.sum(),
    "written": written,
    "scattered": scattered,
    "products": lambda x: C @ x + x @ A + C[0] @ x + x @ C[1] + x[0] @ C + A @ x[1] + x[2] @ A[2],
    "stacks": lambda x: np.einsum("bij,bjk->ibk", x.reshape(4, 11, N), C.reshape(4, N, 11)),
    "sparse": lambda x: SPARSE @ x + x[0] @ SPARSE,
    "scans": lambda x: np.cumsum(x, 0) + np.cumprod(x / 9, 1),
    "convolve": lambda x: np.convolve(x[0], C[0, :9], "same") + np.correlate(C[1], x[1], "same"),
    "solve": lambda x: np.linalg.solve(x, C[:, :2]) + np.linalg.solve(A, x[0])[:, None],
    "inv": np.linalg.inv,
    "pinv": lambda x: np.linalg.pinv(x[:5, :3]),
    "lstsq": lambda x: np.linalg.lstsq(x[:6, :3], x[:6, 4])[0],
    "cholesky": lambda x: np.linalg.cholesky(hermitian(x[:5, :5])),
    "eigh": lambda x: np.linalg.eigh(x[:5, :5])[1],
    "eig": lambda x: np.linalg.eig(x[:5, :5])[1],
    "svd": lambda x: np.linalg.svd(x[:5, :4])[0],
    "qr": lambda x: np.concatenate(np.linalg.qr(x[:5, :3])),
    "slogdet": lambda x: np.stack(np.linalg.slogdet(x)),
}
for name in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    for n, norm in (None, None), (7, "ortho"), (50, "forward"), (51, "backward"):
        MAPS[f"{name}-{n}"] = lambda x, name=name, n=n, norm=norm: getattr(np.fft, name)(
            x[:, :3].real if name in ("rfft", "ihfft") else x[:, :3], n, 0, norm
        )


def like(x):
    return RANDOM.normal(size=x.shape) + (
        1j * RANDOM.normal(size=x.shape) if np.iscomplexobj(x) else 0
    )


@pytest.mark.parametrize("point", [A, C], ids=["real", "complex"])
@pytest.mark.parametrize("name", MAPS)
def test_adjoint(name, point):
    u = like(point)
    value, moved = dualad.jvp(MAPS[name], (point,), (u,))
    v = like(value)
    (pulled,) = dualad.vjp(MAPS[name], point)[1](v)
    assert_allclose(np.vdot(u, pulled).real, np.vdot(moved, v).real, 1e-9)


@pytest.mark.parametrize("name", MAPS)
def test_many_rows_at_once_and_a_replay_from_the_seeds(name):
    directions = like(np.stack([A] * 3))

    def f(s):
        return MAPS[name](A + np.tensordot(s, directions, 1)).ravel()[:40]

    expected = dualad.jacobian(f, mode="forward")(np.zeros(3))
    assert_allclose(dualad.jacobian(f, mode="reverse")(np.zeros(3)), expected, 1e-8, 1e-11)
    with storage("recorded"):
        assert_allclose(dualad.jacobian(f)(np.zeros(3)), expected, 1e-8, 1e-11)


def test_the_table_reaches_every_kind_of_step(monkeypatch):
    seen = set()
    for kind in steps.Step.__subclasses__():

        def pull(self, *args, original=kind.pull):
            seen.add(type(self))
            original(self, *args)

        monkeypatch.setattr(kind, "pull", pull)
    for f in MAPS.values():
        value, pullback = dualad.vjp(f, C)
        pullback(value)
    assert seen == set(steps.Step.__subclasses__())
