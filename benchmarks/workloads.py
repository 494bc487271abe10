"""Jobs that people differentiate, each written once against a NumPy-like namespace.

A builder takes the namespace and returns the function and a point (a plain ndarray).
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy

Built = tuple[Callable[[Any], Any], numpy.ndarray]


class Workload(NamedTuple):
    task: str  # "jacobian", "grad", "hvp", "hessian", "sparse_jacobian" or "sparse_hessian"
    build: Callable[..., Built]
    peers: tuple[str, ...] = ("autograd", "torch", "jax")  # those that can run it in useful time
    tenfold: int | None = None  # the builder's size for ten times the inputs or the data
    longer: int | None = None  # its `steps` for a loop that is ten times as long
    scipy_name: str = ""  # of a job whose namespace is like SciPy, and not like NumPy
    is_batch: bool = False  # the function takes one row of the point
    is_ode: bool = False  # it calls `solve_ivp`, or Diffrax

    @property
    def name(self) -> str:
        return self.scipy_name or self.build.__name__

    def built(self, namespace: ModuleType, size: str | int) -> Built:
        """The job at the size "usual", "tenfold" or "longer", or at a given size."""
        if size == "usual":
            return self.build(namespace)
        if size == "longer":
            return self.build(namespace, steps=self.longer)
        return self.build(namespace, self.tenfold if size == "tenfold" else size)


def rng() -> numpy.random.Generator:
    return numpy.random.default_rng(0)


def scalar_ode(np: ModuleType) -> Built:
    """Predator and prey by 200 midpoint steps on scalars: pure call overhead."""

    def f(p):
        a, b, c, d = p[0], p[1], p[2], p[3]
        u, v, h = 1.0, 0.5, 0.01
        for _ in range(200):
            um = u + 0.5 * h * (a * u - b * u * v)
            vm = v + 0.5 * h * (d * u * v - c * v)
            u, v = u + h * (a * um - b * um * vm), v + h * (d * um * vm - c * vm)
        return np.stack([u, v])

    return f, numpy.array([1.5, 1.0, 3.0, 1.0])


def vector_ode(np: ModuleType) -> Built:
    """A ring of 40 Lorenz-96 cells by 25 RK4 steps: sensitivity to the start."""
    ahead, behind, behind2 = ((numpy.arange(40) + s) % 40 for s in (1, -1, -2))

    def rate(x):
        return (x[ahead] - x[behind2]) * x[behind] - x + 8.0

    def f(x):
        h = 0.01
        for _ in range(25):
            k1 = rate(x)
            k2 = rate(x + 0.5 * h * k1)
            k3 = rate(x + 0.5 * h * k2)
            k4 = rate(x + h * k3)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return x

    return f, 8.0 + rng().normal(size=40)


def element_loop(np: ModuleType, n: int = 10_000) -> Built:
    """Reads, writes and a running sum over 10,000 elements of a much longer array."""

    def f(x):
        out, total = np.zeros_like(x), 0.0
        for i in range(1, n):
            out[i] = x[i - 1] * x[i]
            total += out[i] ** 2
        return total

    return f, rng().normal(size=20 * n)


def curve_fit(np: ModuleType, n: int = 20_000) -> Built:
    """Residuals of two peaks on a decay: 8 parameters, 20,000 samples."""
    t = np.asarray(numpy.linspace(1.0, 250.0, n))
    y = np.asarray(rng().normal(size=n))

    def f(b):
        first = b[2] * np.exp(-((t - b[3]) ** 2) / b[4] ** 2)
        second = b[5] * np.exp(-((t - b[6]) ** 2) / b[7] ** 2)
        return b[0] * np.exp(-b[1] * t) + first + second - y

    return f, numpy.array([97.0, 0.009, 100.0, 65.0, 20.0, 70.0, 178.0, 16.5])


def dense_layers(np: ModuleType) -> Built:
    """Four dense layers of width 400: bound by matrix products."""
    weights = [np.asarray(w) for w in rng().normal(size=(4, 400, 400)) / 20]

    def f(x):
        for w in weights:
            x = np.tanh(w @ x)
        return x

    return f, rng().normal(size=400)


def gaussian_process(np: ModuleType) -> Built:
    """Log marginal likelihood of 300 points in 3 hyperparameters."""
    t = rng().uniform(0, 10, 300)
    distance2 = np.asarray((t[:, None] - t) ** 2)
    y, eye = np.asarray(numpy.sin(t)), np.asarray(numpy.eye(300))

    def f(p):
        k = np.exp(p[0]) * np.exp(-distance2 / np.exp(p[1])) + np.exp(p[2]) * eye
        return 0.5 * np.sum(y * np.linalg.solve(k, y)) + 0.5 * np.linalg.slogdet(k)[1]

    return f, numpy.array([0.1, 0.5, -2.0])


def cluster_hessian(np: ModuleType) -> Built:
    """Lennard-Jones energy of 20 atoms: a dense 60 by 60 Hessian."""
    i, j = numpy.triu_indices(20, 1)
    grid = numpy.indices((2, 2, 5)).reshape(3, -1).T * 1.1

    def f(x):
        r = x.reshape(20, 3)
        inverse6 = np.sum((r[i] - r[j]) ** 2, axis=1) ** -3
        return 4 * np.sum(inverse6**2 - inverse6)

    return f, (grid + 0.03 * rng().normal(size=grid.shape)).ravel()


def rosenbrock(np: ModuleType, n: int = 1_000_000) -> Built:
    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return f, rng().uniform(-1, 1, n)


def entropy(np: ModuleType, n: int = 1_000_000) -> Built:
    """Entropy of a softmax: every entry depends on every input, through one sum."""

    def f(x):
        e = np.exp(x - np.max(x))
        p = e / np.sum(e)
        return -np.sum(p * np.log(p))

    return f, rng().normal(size=n)


def logistic(np: ModuleType, n: int = 20_000) -> Built:
    """Ridge logistic regression: 20,000 rows, 500 weights."""
    features = np.asarray(rng().normal(size=(n, 500)))
    labels = np.asarray(rng().choice([-1.0, 1.0], n))

    def f(w):
        return np.mean(np.log1p(np.exp(-labels * (features @ w)))) + 0.1 * np.sum(w * w)

    return f, rng().normal(size=500) / 20


def reaction_diffusion(np: ModuleType, n: int = 300) -> Built:
    """Residual of the Bratu equation on an n by n grid: five entries a row."""

    def f(x):
        u = x.reshape(n, n)
        inner = u[1:-1, 1:-1]
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner
        return (laplacian + 6.0 / n**2 * np.exp(inner)).reshape(-1)

    return f, rng().uniform(0, 1, n * n)


def bundle_adjustment(np: ModuleType, seen: int = 50_000) -> Built:
    """Reprojection errors of 50 cameras (9 numbers each) and seen / 5 points."""
    cameras, points = 50, seen // 5
    r = rng()
    which_camera, which_point = r.integers(cameras, size=seen), numpy.arange(seen) // 5
    observed = np.asarray(r.normal(size=(seen, 2)))
    nxt, prv = numpy.array([1, 2, 0]), numpy.array([2, 0, 1])

    def f(x):
        cam = x[: 9 * cameras].reshape(cameras, 9)[which_camera]
        p = x[9 * cameras :].reshape(points, 3)[which_point]
        angle = np.sqrt(np.sum(cam[:, :3] ** 2, axis=1, keepdims=True))
        w, cos = cam[:, :3] / angle, np.cos(angle)
        cross = w[:, nxt] * p[:, prv] - w[:, prv] * p[:, nxt]
        along = np.sum(w * p, axis=1, keepdims=True)
        q = cos * p + np.sin(angle) * cross + along * (1 - cos) * w + cam[:, 3:6]
        xy = -q[:, :2] / q[:, 2:]
        r2 = np.sum(xy**2, axis=1, keepdims=True)
        scale = cam[:, 6:7] * (1 + cam[:, 7:8] * r2 + cam[:, 8:9] * r2**2)
        return (xy * scale - observed).reshape(-1)

    start = r.normal(size=(cameras, 9)) * 0.1 + numpy.array([0.3, 0, 0, 0, 0, -8, 1, 0, 0])
    return f, numpy.concatenate([start.ravel(), r.normal(size=3 * points)])


def rosenbrock_hessian(np: ModuleType, n: int = 100_000) -> Built:
    return rosenbrock(np, n)


WORKLOADS = [
    Workload("jacobian", scalar_ode, ("autograd", "torch")),
    Workload("jacobian", vector_ode, ("autograd", "torch")),
    Workload("grad", element_loop, (), tenfold=100_000),
    Workload("jacobian", curve_fit, tenfold=200_000),
    Workload("jacobian", dense_layers),
    Workload("grad", gaussian_process),
    Workload("hessian", cluster_hessian),
    Workload("grad", rosenbrock, tenfold=10_000_000),
    Workload("grad", entropy, tenfold=10_000_000),
    Workload("grad", logistic, tenfold=200_000),
    Workload("sparse_jacobian", reaction_diffusion, ("jax",), tenfold=949),
    Workload("sparse_jacobian", bundle_adjustment, ("jax",), tenfold=500_000),
    Workload("sparse_hessian", rosenbrock_hessian, ("jax",), tenfold=1_000_000),
]
