"""Jobs in which many inputs mix more than once, written as those in `workloads.py`.

A builder's `n` sets the number of inputs, and `steps` the length of its loop.
"""

import itertools
from types import ModuleType

import numpy
from workloads import Built, Workload, rng


def fold(np, step, state, items):
    """A Python loop, except in JAX, whose users write `scan` so that it compiles in good time."""
    if np.__name__ == "jax.numpy":
        from jax.lax import scan

        return scan(lambda state, item: (step(state, item), None), state, np.asarray(items))[0]
    for item in items:
        state = step(state, item)
    return state


def classifier(np: ModuleType, n: int = 256) -> Built:
    """Cross entropy of 128 samples of n features, in the weights of three layers."""
    r = rng()
    samples = np.asarray(r.normal(size=(128, n)))
    is_label = np.asarray(1.0 * (r.integers(10, size=(128, 1)) == numpy.arange(10)))
    shapes = [(n, 128), (128, n // 4), (n // 4, 10)]
    ends = list(itertools.accumulate((rows * columns for rows, columns in shapes), initial=0))

    def f(weights):
        scores = samples
        for shape, start, stop in zip(shapes, ends, ends[1:]):
            scores = np.tanh(scores @ weights[start:stop].reshape(shape))
        return np.sum(np.log(np.sum(np.exp(scores), axis=1))) - np.sum(scores * is_label)

    return f, numpy.concatenate([r.normal(0, shape[0] ** -0.5, shape).ravel() for shape in shapes])


def classifier_hvp(np: ModuleType, n: int = 256) -> Built:
    return classifier(np, n)


def phase_field(np: ModuleType, n: int = 64, steps: int = 100) -> Built:
    """Distance from a pattern after Allen-Cahn steps on an n by n torus, in the first field."""
    r = rng()
    pattern = np.asarray(r.choice([-1.0, 1.0], (n, n)))

    def step(u, _):
        vertical, level = np.roll(u, 1, 0) + np.roll(u, -1, 0), np.roll(u, 1, 1) + np.roll(u, -1, 1)
        return u + 0.1 * (vertical + level - 4 * u) + 0.05 * u * (1 - u * u)

    def f(x):
        return np.sum((fold(np, step, x.reshape(n, n), range(steps)) - pattern) ** 2)

    return f, r.normal(0, 0.5, n * n)


def pulse_shaping(np: ModuleType, n: int = 2048, steps: int = 50) -> Built:
    """Power of a light pulse after split steps along a fibre, in its n first amplitudes."""
    r = rng()
    spreading = np.asarray(numpy.exp(-0.5j * (2 * numpy.pi * numpy.fft.fftfreq(n)) ** 2))
    wanted = np.asarray(r.uniform(size=n))

    def power(field):
        return np.real(field) ** 2 + np.imag(field) ** 2

    def step(field, _):
        return np.fft.ifft(np.fft.fft(np.exp(0.02j * power(field)) * field) * spreading)

    def f(amplitudes):
        return np.sum((power(fold(np, step, amplitudes + 0j, range(steps))) - wanted) ** 2)

    return f, r.normal(0, 0.5, n)


def gated_memory(np: ModuleType, n: int = 24, steps: int = 80) -> Built:
    """Error of a gated recurrent cell of n units that predicts a series, in its weights."""
    r = rng()
    series = np.asarray(r.normal(size=(steps + 1, n)))

    def f(x):
        weights = x.reshape(2, n, 2 * n)
        to_gate, to_update = weights[0], weights[1]

        def step(carried, t):
            memory, error = carried
            seen = np.concatenate([memory, series[t]])
            gate = 1 / (1 + np.exp(-(to_gate @ seen)))
            memory = gate * memory + (1 - gate) * np.tanh(to_update @ seen)
            return memory, error + np.sum((memory - series[t + 1]) ** 2)

        return fold(np, step, (series[0], 0.0), range(steps))[1]

    return f, r.normal(0, 0.5 / n**0.5, 4 * n * n)


def swing_up(np: ModuleType, n: int = 1000) -> Built:
    """Cost of steering a pendulum upright, in the torque at each of n steps on scalars."""
    hanging = np.asarray(0.1), 0.0, 0.0

    def step(state, torque):
        angle, rate, cost = state
        rate = rate + 0.01 * (torque - 0.1 * rate - 9.81 * np.sin(angle))
        angle = angle + 0.01 * rate
        return angle, rate, cost + 0.1 * torque * torque + (angle - numpy.pi) ** 2

    return lambda torques: fold(np, step, hanging, torques)[2], rng().normal(size=n)


def attention(np: ModuleType, n: int = 200) -> Built:
    """Two layers of self-attention, in the 32 features of each of n tokens."""
    r = rng()
    wanted = np.asarray(r.normal(size=(n, 32)))

    def f(x):
        tokens = x.reshape(n, 32)
        for _ in range(2):
            affinity = np.exp(np.einsum("ak,bk->ab", tokens, tokens) / 32)
            tokens = tokens + (affinity / np.sum(affinity, axis=1, keepdims=True)) @ tokens
        return np.sum((tokens - wanted) ** 2)

    return f, r.normal(size=32 * n)


def latent_process(np: ModuleType, n: int = 200) -> Built:
    """Likelihood of 12 draws of a Gaussian process, in its n hidden points in space."""
    r = rng()
    draws, noise = np.asarray(r.normal(size=(n, 12))), np.asarray(0.1 * numpy.eye(n))

    def f(x):
        points = x.reshape(n, 3)
        covariance = np.exp(-np.sum((points[:, None] - points) ** 2, axis=2)) + noise
        factor = np.linalg.cholesky(covariance)
        whitened = np.linalg.solve(factor, draws)
        return 0.5 * np.sum(whitened**2) + 12 * np.sum(np.log(np.diag(factor)))

    return f, r.normal(size=3 * n)


def mean_field(np: ModuleType, n: int = 100, steps: int = 5) -> Built:
    """Energy of electrons on a chain after self-consistent eigenproblems, in n site energies."""
    sites, filled = np.asarray(numpy.eye(n)), 3 * n // 10
    bonds = np.asarray(numpy.eye(n, k=1) + numpy.eye(n, k=-1))
    empty = np.asarray(numpy.zeros(n)), 0.0

    def f(potential):
        def step(state, _):
            levels, orbitals = np.linalg.eigh(sites * (potential + 0.5 * state[0]) - bonds)
            return np.sum(orbitals[:, :filled] ** 2, axis=1), np.sum(levels[:filled])

        density, energy = fold(np, step, empty, range(steps))
        return energy + np.sum(density**2)

    return f, rng().normal(0, 0.5, n)


def deep_hessian(np: ModuleType, n: int = 300) -> Built:
    """Squared output of four dense layers of width 300, in n inputs."""
    r = rng()
    layers = [np.asarray(r.normal(0, m**-0.5, (300, m))) for m in (n, 300, 300, 300)]

    def f(x):
        for layer in layers:
            x = np.tanh(layer @ x)
        return np.sum(x**2)

    return f, r.normal(size=n)


def three_sensors(np: ModuleType, n: int = 20_000, steps: int = 40) -> Built:
    """Three weighted sums of a field after nonlinear diffusion, in its n first values."""
    r = rng()
    weights = np.asarray(r.normal(size=(3, n)))

    def step(u, _):
        return u + 0.2 * np.tanh(np.roll(u, -1) + np.roll(u, 1) - 2 * u)

    return lambda u: weights @ fold(np, step, u, range(steps)), r.normal(size=n)


def wave_inversion(np: ModuleType, n: int = 100, steps: int = 300) -> Built:
    """Energy of the echoes along one side, in n by n wave speeds. It reuses three buffers."""
    pulse = numpy.exp(-((numpy.arange(steps) / 6 - 3) ** 2)).tolist()

    def f(x):
        speed = x.reshape(n, n)
        stiffness, energy = speed[1:-1, 1:-1] ** 2, 0.0
        before, now, after = (np.zeros_like(speed) for _ in range(3))
        for push in pulse:
            centre = now[1:-1, 1:-1]
            around = now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:]
            after[1:-1, 1:-1] = stiffness * (around - 4 * centre) + 2 * centre - before[1:-1, 1:-1]
            after[3, n // 2] += push
            energy = energy + np.sum((after[2] - after[1]) ** 2)
            before, now, after = now, after, before
        return energy

    return f, rng().uniform(0.4, 0.5, n * n)


def spring_network(np: ModuleType, n: int = 20_000, steps: int = 30) -> Built:
    """Loaded nodes that relax by `np.add.at`, in the stiffnesses of n springs between them."""
    r = rng()
    left, right = r.integers(n // 4, size=(2, n))
    start = r.normal(size=n // 4)
    load = 0.05 * start

    def f(stiffness):
        position = start + np.zeros_like(stiffness, shape=start.shape)
        for _ in range(steps):
            tension = 0.05 * stiffness * np.tanh(position[right] - position[left])
            np.add.at(position, left, tension)
            np.subtract.at(position, right, tension)
            position += load
        return np.sum(position**2)

    return f, r.uniform(0.5, 1.5, n)


def tridiagonal_sweeps(np: ModuleType, n: int = 3000) -> Built:
    """A tridiagonal solve by loops over elements, in the n entries of the diagonal."""

    def f(diagonal):
        ratio, solution = np.zeros_like(diagonal), np.zeros_like(diagonal)
        for i in range(n):  # the first row reads the last entries, which are still zero
            pivot = diagonal[i] - ratio[i - 1]
            ratio[i] = 1 / pivot
            solution[i] = (solution[i - 1] + 1) / pivot
        for i in reversed(range(n - 1)):
            solution[i] += ratio[i] * solution[i + 1]
        return np.sum(solution**2)

    return f, rng().uniform(2.1, 3, n)


def elastic_solid(np: ModuleType, n: int = 12) -> Built:
    """Neo-Hookean energy of n by 12 by 12 cubes of six tetrahedra, in the nodes' displacements."""
    nodes = numpy.arange((n + 1) * 13 * 13).reshape(n + 1, 13, 13)
    rest = numpy.indices(nodes.shape, float).reshape(3, -1).T
    # Each order of the three axes is a path across a cube, and the corners of one tetrahedron.
    paths = numpy.cumsum([(0, *order) for order in itertools.permutations([13 * 13, 13, 1])], 1)
    corners = (nodes[:-1, :-1, :-1].reshape(-1, 1, 1) + paths).reshape(-1, 4)
    to_unit = np.asarray(numpy.linalg.inv(numpy.diff(rest[corners], axis=1)))

    def f(x):
        moved = (x.reshape(-1, 3) + rest)[corners]
        deformation = to_unit @ (moved[:, 1:] - moved[:, :-1])
        swelling = np.log(np.linalg.det(deformation))
        return np.sum(np.sum(deformation**2, axis=(1, 2)) / 2 + swelling**2 - swelling)

    return f, rng().normal(0, 0.01, rest.size)


GRADIENT_WORKLOADS = [
    Workload("grad", classifier, tenfold=2560),
    Workload("grad", phase_field, tenfold=202, longer=1000),
    Workload("grad", pulse_shaping, tenfold=20_480, longer=500),
    Workload("grad", gated_memory, tenfold=76, longer=800),
    Workload("grad", swing_up, tenfold=10_000, longer=None),  # it has a step for each input
    Workload("grad", attention, tenfold=2000),
    Workload("grad", latent_process, tenfold=2000),
    Workload("grad", mean_field, tenfold=1000, longer=50),
    Workload("hvp", classifier_hvp, tenfold=2560),
    Workload("hessian", deep_hessian, tenfold=3000),
    Workload("jacobian", three_sensors, tenfold=200_000, longer=400),
    Workload("grad", wave_inversion, ("torch",), tenfold=316, longer=3000),
    Workload("grad", spring_network, (), tenfold=200_000, longer=300),
    Workload("grad", tridiagonal_sweeps, (), tenfold=30_000, longer=None),  # so has this one
    Workload("sparse_hessian", elastic_solid, ("jax",), tenfold=129),
]
