"""Random programs must get the same derivatives from every storage, `jit` and differences.

The suite always runs the same programs. To try 2,000 fresh ones of each kind:

    DUALAD_FRESH_PROGRAMS=2000 pytest tests/test_random_programs.py
"""

import math
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import STORAGES, assert_matches_numpy, difference, storage
from replays import HAS_COMPILER, assert_replays

import dualad
from dualad._dual.observers import Notes

N = 12


compiling = pytest.mark.skipif(not HAS_COMPILER, reason="needs llvmlite")


def examples(count):
    fresh = int(os.environ.get("DUALAD_FRESH_PROGRAMS", 0))
    return settings(max_examples=fresh or count, derandomize=not fresh)


def overwrite(a, b, r):
    a[r.integers(N, size=5)] = b[:5]
    return a


def write_through_view(a, b, r):
    view = a.reshape(3, 4).T[::-1]
    view[r.integers(4)] *= np.sin(b[2:5])
    view[1:3, 0] = b[r.integers(N)]
    return a


def write_elements(a, b, r):
    out = np.zeros_like(a)
    for i in r.integers(N, size=8):
        out[i] = out[i - 1] + np.sin(a[i] * b[r.integers(N)])
    out[r.integers(N)] = 0.5
    return out


def write_and_read_slices(a, b, r):
    out = np.ones_like(a)
    for i in range(1, N, 2):
        out[i : i + 2] = np.tanh(np.sum(out[:i] * b[:i]) + a[i : i + 2])
    return out


def running_sum(a, b, r):
    total = 0.0
    for x, y in zip(a, b):
        total = 0.7 * total + x * y - x / (2 + y**2)
    return np.sin(total) * a


def shift_in_place(a, b, r):
    a[1:] += 0.5 * a[:-1]
    a[:2] = 1.0
    return a


def overlap(a, b, r):
    mask, source = r.random(N) < 0.6, a[:: r.choice([1, -1])]
    match r.integers(4):
        case 0:
            a[mask] = source[: mask.sum()]
        case 1:
            a.flat[2:] = source[:-2]
        case 2:
            np.place(a, mask, source[3:])
        case 3:
            np.concatenate([source[5:], b[:2], source[:3]], out=a)
    return a


def complex_parts(a, b, r):
    z = (a + 1j * b) * np.exp(1j * np.sum(a)) + np.sum(1j * b + a) / N
    z.imag[::2] = a[1::2]
    return np.tanh((z * z[::-1].conj()).imag + (r.normal(size=(N, N)) @ z).real / N)


def scatter(a, b, r):
    np.add.at(a, r.integers(N, size=2 * N), 0.3 * np.concatenate([b, np.sin(b)]))
    return a


def sparse_product(a, b, r):
    from scipy.sparse import random_array

    return random_array((N, N), density=0.2, random_state=r).tocsr() @ a


STEPS = [
    lambda a, b, r: np.sin(a) * b,
    lambda a, b, r: 2 * a - b,
    lambda a, b, r: a / (1.5 + b**2),
    lambda a, b, r: np.tanh(a * r.normal(size=N)) + 1,
    lambda a, b, r: np.where(r.random(N) < 0.5, a, b),
    lambda a, b, r: a[r.integers(N, size=N)],
    lambda a, b, r: a[::-1],
    lambda a, b, r: a.reshape(3, 4)[:, r.integers(4, size=4)].T.ravel(),
    lambda a, b, r: (
        a.reshape(2, 3, 2)[r.integers(2, size=2), :, [1, 0]] * b[:2, None, None]
    ).ravel(),
    lambda a, b, r: a - np.sum(b) / N,
    lambda a, b, r: a * np.cos(np.sum(a * b)),
    lambda a, b, r: np.tanh(a.reshape(3, 4) * b.reshape(3, 4).sum(1, keepdims=True)).ravel(),
    lambda a, b, r: np.sin(a[:, None] - b).sum(r.integers(2)) / N,
    lambda a, b, r: np.sin(a[:3, None] * b[None, 4:8]).ravel(),
    lambda a, b, r: np.tanh(r.normal(size=(N, N)) @ a / 3),
    lambda a, b, r: np.tanh(a[:9].reshape(3, 3) @ b.reshape(3, 4)).ravel(),
    lambda a, b, r: np.tanh(a.reshape(3, 2, 2) @ b.reshape(3, 2, 2)).ravel(),
    lambda a, b, r: np.sin(np.sin(a[:, None] * b) @ a / N),
    lambda a, b, r: np.concatenate([a[7:], np.ones(2), b[:5]]),
    lambda a, b, r: np.stack([a[i] * b[0] if i % 3 else 1.0 for i in range(N)]),
    lambda a, b, r: a[r.integers(N)] * r.normal(size=N),
    lambda a, b, r: np.cumsum(a) / N,
    lambda a, b, r: np.fft.irfft(np.fft.rfft(a.reshape(3, 4)) * b[:3]).ravel() / 2,
    overwrite,
    write_through_view,
    write_elements,
    write_and_read_slices,
    running_sum,
    shift_in_place,
    overlap,
    complex_parts,
    scatter,
    sparse_product,
]


def programs(steps):
    choice = st.integers(0, 99)
    return st.lists(
        st.tuples(st.integers(0, len(steps) - 1), choice, choice), min_size=1, max_size=10
    )


def compile_program(program, steps, seed, reduce):
    def f(x, s):
        random = np.random.default_rng(seed)
        values = [x, x * s]
        for step, i, j in program:
            a, b = values[-1 - i % len(values)], values[-1 - j % len(values)]
            values.append(steps[step](a, b, random))
        result = values[-1] + values[len(values) // 2]
        return np.sum(result * x) if reduce else result

    return f


@examples(25)
@given(programs(STEPS), st.integers(0, 2**16), st.booleans())
def test_storages_and_differences_agree_to_second_order(program, seed, reduce):
    f = compile_program(program, STEPS, seed, reduce)
    x = np.random.default_rng(seed).uniform(-1, 1, N)
    assert_matches_numpy(f, x, 0.7, storages=STORAGES, tolerance=1e-5, compiled_one_in=1)
    assert_allclose(
        dualad.jacobian(f, chunk_size=5)(x, 0.7), dualad.jacobian(f)(x, 0.7), atol=1e-12
    )


@examples(40)
@given(programs(STEPS), st.integers(0, 2**16), st.sampled_from([None, 5000]))
def test_both_ends_agree_in_windows_too(program, seed, max_memory):
    f, loss = (compile_program(program, STEPS, seed, reduce) for reduce in (False, True))
    x, v = np.random.default_rng(seed).uniform(-1, 1, (2, N))
    jacobian = dualad.jacobian(f, mode="forward")(x, 0.7)
    gradient = dualad.grad(loss, (0, 1), mode="forward")(x, 0.7)
    product = dualad.hvp(loss, mode="forward")(x, v, 0.7)
    backward = {"mode": "reverse", "max_memory": max_memory}

    def close(got, wanted):
        assert_allclose(dualad.ravel(got)[0], dualad.ravel(wanted)[0], 1e-9, 1e-11)

    close(dualad.grad(loss, (0, 1), **backward)(x, 0.7), gradient)
    close(dualad.hvp(loss, **backward)(x, v, 0.7), product)
    close(dualad.grad(lambda x: dualad.grad(loss, **backward)(x, 0.7) @ v)(x), product)
    for options in {"mode": "forward"}, backward:
        close(dualad.vjp(f, x, 0.7, **options)[1](v)[0], v @ jacobian)
    with storage("recorded"):
        close(dualad.jacobian(f)(x, 0.7), jacobian)


def pick(r, *choices):
    return choices[r.integers(len(choices))]


def any_index(a, r):
    """Slices, integers, lists and masks, which pick at least one entry."""
    if a.ndim and r.random() < 0.15:
        mask = r.random(a.shape) < 0.5
        mask.flat[0] = True
        return mask
    key, listed = [], r.integers(2 * a.ndim + 1)
    for axis, n in enumerate(a.shape):
        i = int(r.integers(n))
        basic = pick(r, slice(None), slice(i, None), slice(i + 1), slice(i, None, -2), i, i - n)
        key.append(r.integers(-n, n, size=3) if axis == listed else basic)
    return tuple(key)


def fitted(b, shape, r):
    """Something made of b that broadcasts to the shape."""
    shape = pick(r, shape, shape, shape[1:], (), tuple(pick(r, 1, n) for n in shape))
    size, flat = math.prod(shape), np.ravel(b)
    part = flat[flat.size - size :] if size <= flat.size else flat[np.arange(size) % flat.size]
    return part.reshape(shape)[()]


def written(a, b, r):
    """Writes into one of the earlier values, and so into all of its views."""
    if not a.ndim:
        a = np.zeros_like(b, a.dtype, shape=(2, 3)) + a * r.integers(2)
    key = any_index(a, r)
    new = pick(r, 0.0, *[fitted(b if np.iscomplexobj(a) else b.real, a[key].shape, r)] * 3)
    match r.integers(5):
        case 0:
            a[key] -= 0.5 * new
        case 1:
            a[key] *= np.cos(np.real(new))
        case 2 if a.ndim:
            np.add.at(a, key, 0.5 * new)
        case _:
            a[key] = new
    return a


def solved(a, b, r):
    matrix = np.sin(fitted(a, (3, 3), r).real) + 4 * np.eye(3)
    return np.linalg.solve(matrix, fitted(b, (3,), r) + np.ones(3))


def any_axis(a, r):
    return int(r.integers(a.ndim)) if a.ndim else None


SHAPED_STEPS = [
    *[written] * 6,
    *[lambda a, b, r: a[any_index(a, r)]] * 3,
    *[lambda a, b, r: pick(r, 2.0, -1.0, 0.5, 0.0, 1.0) * a] * 3,
    lambda a, b, r: a + fitted(b, a.shape, r),
    lambda a, b, r: fitted(b, a.shape, r) - a,
    lambda a, b, r: a * np.cos(fitted(b, a.shape, r).real),
    lambda a, b, r: a / (2 + np.sin(fitted(b, a.shape, r).real)),
    lambda a, b, r: np.sin(a.real) - a.imag,
    lambda a, b, r: a * np.exp(1j * fitted(b, a.shape, r).real),
    lambda a, b, r: np.conj(a),
    lambda a, b, r: np.where(r.random(a.shape) < 0.5, a, fitted(b, a.shape, r)),
    lambda a, b, r: a.T,
    lambda a, b, r: a.copy(),
    lambda a, b, r: a.reshape(pick(r, *[n for n in (1, 2, 3, 4) if not a.size % n]), -1),
    lambda a, b, r: a.mean(any_axis(a, r), keepdims=bool(r.integers(2))),
    lambda a, b, r: np.cumsum(a, any_axis(a, r)) / 3,
    lambda a, b, r: np.prod(np.cos(a.real), any_axis(a, r)),
    lambda a, b, r: np.roll(a, r.integers(-3, 4), any_axis(a, r)),
    lambda a, b, r: np.concatenate([np.ravel(a)[:9], [1.0], np.ravel(b)[-5:]]),
    lambda a, b, r: np.stack([a.sum(), 1.0, np.ravel(b)[0], -np.ravel(a)[-1]]) / 3,
    lambda a, b, r: np.outer(np.ravel(a)[:4], np.cos(np.ravel(b)[:5].real)),
    lambda a, b, r: np.atleast_1d(a) @ r.normal(size=(np.atleast_1d(a).shape[-1], 3)) / 3,
    lambda a, b, r: np.atleast_2d(a).mT @ np.sin(np.atleast_2d(a).real) / 3,
    solved,
]


def shaped_program(length, seed):
    """Its values have many shapes, and some are complex. Each of them may reach the result."""

    def f(x):
        r = np.random.default_rng(seed)
        values = [x[: len(x) // 2].reshape(2, -1), x[1:], x[0], x]
        for _ in range(length):
            a, b = pick(r, *values, *values[-3:] * 3), pick(r, *values)
            values.append(pick(r, *SHAPED_STEPS)(a, b, r))
        sums = [pick(r, np.sum, np.mean)(pick(r, y, y * r.normal(size=y.shape))) for y in values]
        return np.stack([pick(r, y.real, y.imag + np.arctan(y.real)) for y in sums])

    return f


@examples(60)
@given(st.integers(5, 40), st.integers(0, 2**32), st.sampled_from([8, 12, 80]))
def test_long_programs_of_many_shapes(length, seed, size):
    f = shaped_program(length, seed)
    x, v = np.random.default_rng(seed).uniform(-1, 1, (2, size))
    weights = np.random.default_rng(seed).choice([0.0, 1.0, -0.7], length + 4)

    def loss(x):
        return f(x) @ weights

    def close(got, wanted, tolerance=1e-9):
        assert_allclose(got, wanted, 0, tolerance * (1 + abs(wanted).max()))

    value, jacobian = dualad.value_and_jacobian(f, mode="forward")(x)
    close(value, f(x.copy()))
    close(jacobian @ v, difference(f, x, v, 2.0**-18), 1e-5)
    close(dualad.jacobian(f, mode="reverse")(x), jacobian)
    for max_memory in None, 20_000:
        close(dualad.grad(loss, mode="reverse", max_memory=max_memory)(x), weights @ jacobian)
    product = dualad.hvp(loss, mode="forward")(x, v)
    close(dualad.hvp(loss, mode="reverse")(x, v), product)
    close(dualad.vjp(dualad.grad(loss, mode="reverse"), x)[1](v)[0], product)
    with storage([*STORAGES, "recorded"][seed % (len(STORAGES) + 1)]):
        close(dualad.jacobian(f)(x), jacobian)
        close(dualad.jacobian(f, sparse=True)(x).toarray(), jacobian)


@compiling
@examples(25)
@given(st.integers(5, 25), st.integers(0, 2**32), st.sampled_from([8, 12, 80]))
def test_long_programs_replay_far_from_where_they_were_captured(length, seed, size):
    f = shaped_program(length, seed)
    first, x, v = np.random.default_rng(seed).uniform(-1, 1, (3, size))
    weights = np.random.default_rng(seed).choice([0.0, 1.0, -0.7], length + 4)

    def loss(x):
        return f(x) @ weights

    ways = [
        lambda x: [f(x), x],
        lambda x: dualad.jvp(f, (x,), (v,)),
        dualad.value_and_jacobian(f),
        dualad.value_and_grad(loss, mode="reverse"),
        lambda x: [dualad.jacobian(f, sparse=True)(x) @ v],
        lambda x: [dualad.hvp(loss)(x, v)],
    ]
    assert assert_replays(ways[seed % len(ways)], first, x, 3 * v).has_program


def test_scaled_arrays_of_different_lengths_are_written_to():
    def f(x):
        a, b = 2 * x, 3 * x[1:]
        a[:2] = b[:2] = 0
        return a.sum() + b.sum()

    assert_allclose(dualad.grad(f, mode="reverse")(np.ones(5)), [0, 0, 2, 5, 5])


SINGULAR_STEPS = [
    lambda a, b, r: np.sqrt(a),
    lambda a, b, r: np.where(np.isfinite(np.sqrt(a)) & (a > 0), np.sqrt(a), b),
    lambda a, b, r: np.where(r.random(N) < 0.5, a, b),
    lambda a, b, r: np.sqrt(a - a[r.integers(N, size=N)]),
    lambda a, b, r: a * r.integers(2, size=N),
    lambda a, b, r: a[r.integers(N, size=N)],
    lambda a, b, r: np.concatenate([a[5:], b[:5]]),
    lambda a, b, r: np.stack([np.sqrt(a[i] - a[0]) for i in range(N)]),
    lambda a, b, r: a + 2 * np.sum(b[:4]),
    overwrite,
]


@examples(100)
@given(programs(SINGULAR_STEPS), st.integers(0, 2**16))
def test_storages_agree_on_what_is_finite_after_infinite_slopes(program, seed):
    f = compile_program(program, SINGULAR_STEPS, seed, reduce=False)
    x = np.random.default_rng(seed).integers(0, 3, N) ** 2.0
    results = {}
    for name in STORAGES:
        with storage(name), np.errstate(all="ignore"), Notes():  # which settle nothing
            value, jacobian = dualad.value_and_jacobian(f)(x, 2.0)
            results[name] = jacobian[np.isfinite(value)]
    with np.errstate(all="ignore"), Notes():
        backward = dualad.jacobian(f, mode="reverse")(x, 2.0)[np.isfinite(value)]
    dense = results["dense"]
    finite = np.isfinite(dense).all(1)  # in the other rows, an infinite cotangent may cancel to NaN
    assert_allclose(backward[finite], dense[finite], atol=1e-12)
    assert not np.isfinite(backward[np.isinf(dense)]).any()
    for result in results.values():  # an infinite tangent minus itself may be 0 or NaN
        assert_allclose(result[np.isfinite(dense)], dense[np.isfinite(dense)], atol=1e-12)
        assert not np.isfinite(result[np.isinf(dense)]).any()


@compiling
@examples(15)
@given(programs(SINGULAR_STEPS), st.integers(0, 2**16), st.sampled_from(["forward", "reverse"]))
def test_programs_meet_infinite_slopes_as_the_interpreter_does(program, seed, mode):
    f = compile_program(program, SINGULAR_STEPS, seed, reduce=False)
    random = np.random.default_rng(seed)
    first, x = random.uniform(1, 2, N), random.integers(0, 3, N) ** 2.0

    def finite_rows(x):
        value, jacobian = dualad.value_and_jacobian(f, mode=mode)(x, 2.0)
        return value, np.where(np.isfinite(value)[:, None], jacobian, 0)

    with np.errstate(all="ignore"):
        assert_replays(finite_rows, first, x, x[::-1])
