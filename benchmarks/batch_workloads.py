"""Derivatives at many points. A builder returns a function of one sample, and n rows of samples."""

from types import ModuleType

import numpy
from gradient_workloads import fold
from workloads import Built, Workload, rng


def either(np, condition, then, otherwise):
    """A Python `if`, except in JAX, which needs `cond`."""
    if np.__name__ == "jax.numpy":
        from jax.lax import cond

        return cond(condition, then, otherwise)
    return then() if condition else otherwise()


def repeat_while(np, condition, step, state):
    """A Python `while`, except in JAX, which needs `while_loop`."""
    if np.__name__ == "jax.numpy":
        from jax.lax import while_loop

        return while_loop(condition, step, state)
    while condition(state):
        state = step(state)
    return state


def satellite_fixes(np: ModuleType, n: int = 10_000) -> Built:
    """Ranges to six satellites, in a receiver's latitude, longitude, height and clock error."""
    r = rng()
    satellites = np.asarray(r.normal(0, 3, (6, 3)))

    def f(x):
        latitude, longitude, height, clock = x
        normal = 1 / np.sqrt(1 - 0.0067 * np.sin(latitude) ** 2)
        across, up = (normal + height) * np.cos(latitude), 0.9933 * normal + height
        place = [across * np.cos(longitude), across * np.sin(longitude), up * np.sin(latitude)]
        return np.linalg.norm(satellites - np.stack(place), axis=1) + clock

    return f, r.uniform(-1, 1, (n, 4)) * [1.5, 3, 0.01, 0.01]


def membrane_patches(np: ModuleType, n: int = 5000) -> Built:
    """Energy of a stretched triangle, in the nine coordinates of its corners."""

    def f(x):
        corners = x.reshape(3, 3)
        edges = corners[1:] - corners[0]
        metric = edges @ edges.T
        return np.trace(metric) - np.log(np.linalg.det(metric))

    return f, numpy.eye(3, k=-1).ravel() + rng().normal(0, 0.05, (n, 9))


def transistors(np: ModuleType, n: int = 20_000) -> Built:
    """Current of a transistor that is off, linear or saturated by an `if`, in four voltages."""

    def f(voltages):
        gate, drain, source, body = voltages
        drive, drop = gate - source - 0.4 * np.sqrt(0.7 + source - body), drain - source

        def conducting():
            return either(np, drop < drive, lambda: (2 * drive - drop) * drop, lambda: drive**2)

        return either(np, drive > 0, conducting, lambda: 0.0) * (1 + 0.05 * drop) + 1e-6 * drop

    return f, rng().uniform([0, 0.3, 0, -0.5], [2, 2, 0.3, 0], (n, 4))


def pipe_friction(np: ModuleType, n: int = 10_000) -> Built:
    """Colebrook's friction factor by a `while` loop, in log Reynolds number and log roughness."""

    def f(logs):
        viscous, rough = 2.51 * np.exp(-logs[0]), np.exp(logs[1]) / 3.7

        def newton(state):
            x, _ = state
            inner = rough + viscous * x
            change = (x + 2 * np.log10(inner)) / (1 + 2 * viscous / (inner * np.log(10)))
            return x - change, change

        return repeat_while(np, lambda state: abs(state[1]) > 1e-10, newton, (7.0, 1.0))[0] ** -2

    return f, rng().uniform([8, -12], [16, -4], (n, 2))


def golf_shots(np: ModuleType, n: int = 1000) -> Built:
    """Where a ball is after 50 steps with drag and lift, in its speed, angle and spin."""

    def f(launch):
        speed, angle, spin = launch

        def step(state, _):
            x, y, u, v = state
            air = 0.005 * np.sqrt(u * u + v * v)
            du, dv = -air * (u + spin * v), -air * (v - spin * u) - 9.81
            return x + 0.1 * u, y + 0.1 * v, u + 0.1 * du, v + 0.1 * dv

        start = 0.0, 0.0, speed * np.cos(angle), speed * np.sin(angle)
        return np.stack(fold(np, step, start, range(50))[:2])

    return f, rng().uniform([40, 0.2, 0.5], [70, 0.5, 1], (n, 3))


BATCH_WORKLOADS = [
    Workload("jacobian", satellite_fixes, ("jax",), tenfold=100_000, is_batch=True),
    Workload("hessian", membrane_patches, ("jax",), tenfold=50_000, is_batch=True),
    Workload("grad", transistors, ("jax",), tenfold=200_000, is_batch=True),
    Workload("jacobian", pipe_friction, ("jax",), tenfold=100_000, is_batch=True),
    Workload("jacobian", golf_shots, ("jax",), tenfold=10_000, is_batch=True),
]
