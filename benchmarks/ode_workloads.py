"""Derivatives through an adaptive ODE solver, written as those in `workloads.py`."""

from types import ModuleType

import numpy
from workloads import Built, Workload, rng

from dualad.scipy.integrate import solve_ivp

RTOL, ATOL = 1e-7, 1e-9


def path(np, rates, start, times, is_stiff=False, many_inputs=False):
    """The state at each time after 0, in rows: by `solve_ivp`, or in JAX by Diffrax."""
    if np.__name__ != "jax.numpy":
        method = "Radau" if is_stiff else "RK45"
        return solve_ivp(rates, (0, times[-1]), start, method, times, rtol=RTOL, atol=ATOL).y.T
    import diffrax

    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, _: np.asarray(rates(t, y))),
        diffrax.Kvaerno5() if is_stiff else diffrax.Tsit5(),
        t0=0,
        t1=times[-1],
        dt0=None,
        y0=np.asarray(start),
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(RTOL, ATOL),
        adjoint=diffrax.RecursiveCheckpointAdjoint(256) if many_inputs else diffrax.ForwardMode(),
    ).ys


def spiking_neuron(np: ModuleType, n: int = 20) -> Built:
    """A FitzHugh-Nagumo neuron's voltage at n times, in three constants. The steps grow with n."""
    times = numpy.arange(1.0, n + 1)

    def f(constants):
        a, b, c = constants

        def rates(t, y):
            voltage, recovery = y
            return [c * (voltage - voltage**3 / 3 + recovery), (a - voltage - b * recovery) / c]

        return path(np, rates, [-1.0, 1.0], times)[:, 0]

    return f, numpy.array([0.2, 0.2, 3.0])


def power_ring(np: ModuleType, n: int = 50) -> Built:
    """Swings of a ring of n generators, in the power of each. There are 2 n states."""
    times = numpy.linspace(1.0, 10.0, 10)

    def f(power):
        def rates(t, y):
            angle, speed = y[:n], y[n:]
            flow = np.sin(np.roll(angle, -1) - angle)
            return np.concatenate([speed, power - 0.3 * speed + flow - np.roll(flow, 1)])

        return np.sum(path(np, rates, numpy.zeros(2 * n), times, many_inputs=True)[:, n:] ** 2)

    return f, rng().normal(0, 0.2, n)


def stiff_cascade(np: ModuleType, n: int = 4) -> Built:
    """A chain of n species whose rates span five decades, in three constants of their kinetics."""
    speeds, times = np.asarray(numpy.logspace(5, 0, n)), numpy.linspace(0.5, 5.0, 10)

    def f(constants):
        feed, saturation, inhibition = constants

        def rates(t, y):
            flow = speeds * y / (1 + saturation * y)
            return np.concatenate([feed / (1 + inhibition * y[-1:]), flow[:-1]]) - flow

        return path(np, rates, numpy.ones(n) / n, times, is_stiff=True)[:, -1]

    return f, numpy.array([1.0, 0.5, 2.0])


def comet_orbits(np: ModuleType, n: int = 100) -> Built:
    """Where each of n comets ends, in its first place and velocity. Each takes its own steps."""
    times = numpy.array([5.0])

    def rates(t, y):
        return np.concatenate([y[2:], -y[:2] / np.sum(y[:2] ** 2) ** 1.5])

    starts = rng().uniform([0.9, -0.1, -0.1, 0.7], [1.1, 0.1, 0.1, 1.3], (n, 4))
    return lambda start: path(np, rates, start, times)[0], starts


ODE_WORKLOADS = [
    Workload("jacobian", spiking_neuron, ("jax",), tenfold=200, is_ode=True),
    Workload("grad", power_ring, ("jax",), tenfold=500, is_ode=True),
    Workload("jacobian", stiff_cascade, ("jax",), tenfold=40, is_ode=True),
    Workload("jacobian", comet_orbits, ("jax",), tenfold=1000, is_batch=True, is_ode=True),
]
