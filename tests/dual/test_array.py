"""Views and writes, where the tangent must follow whatever NumPy did with the memory."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_allclose, assert_array_equal
from oracle import STORAGES, assert_matches_numpy

import dualad

A = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4))
PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


@program
def view_taken_while_constant(a):
    out = np.zeros_like(a)
    view = out.T[::-1]
    out[1] = a[0] ** 2
    view[0] += a[:, 1]
    return out, view * a.T


@program
def overlapping_write(a):
    a[1:] = a[:-1]
    a[:, ::-1] = a
    a[0] *= a[0, ::-1]
    return a


@program
def earlier_results_do_not_change(a):
    results = np.exp(a), a + 0, a * a, a[[0, 1]], a.copy(), a[0, 0]
    products = results[0] * a
    results[0][...] = 3
    a[...] = 0
    return *results, products


@program
def repeated_indices(a):
    a[[0, 0, 2]] += a**2
    a[[1, 1], [2, 2]] = a[0, :2]
    return a


@program
def reshape_is_a_view_or_a_copy(a):
    view, copy = a.reshape(2, 6), a.T.reshape(2, 6)
    view[0] *= copy[1]
    copy[0] = 5
    a.T.ravel("F")[3] = a[2, 2] ** 2
    return a, copy, a.T.ravel("K"), a.reshape((6, 2), order="F")


@program
def fortran_order(a):
    b = a.copy("F")
    b[1, 1:3] = a[0, :2] ** 2
    b.T[::2][1, ::-1] *= 2 * a[:, 0]
    return b, b.reshape(-1, order="A"), b[::-1][0, 2]


@program
def deep_views(a):
    view = a.ravel()
    for _ in range(9):
        view = view[1:]
        view[0] = view[0] * view[1]
    return a, view


@program
def complex_parts(a):
    z = a + 1j * a**2
    real = z.real
    z.imag[0] = a[1] * a[2]
    real[1, 1] = z.imag[2, 2] ** 2
    z[2, 0] = a[0, 0]
    z.real *= a
    return z, real, z.imag[[0, 1], 1]


@program
def zero_dimensional(a):
    total = np.zeros_like(a[0, 0])
    alias = total
    total += a[0, 1]
    total *= a[1, 1]
    a[1, 2, ...][()] = total
    return alias, a


@program
def scalars_are_immutable(a):
    s = a[0, 0]
    t = s
    t *= s
    a[0, 0] = 1
    return s, t


@program
def writes_broadcast_and_take_lists(a):
    a[0] = a[None, None, 1] ** 2
    a[1:, :2] = [a[0, 0], 2.0]
    a[2] = np.array([a[0, 1], 1, 2, a[0, 2] ** 2])
    a[a > 1.2] = a[0, 3]
    a[:0] = a[0]
    a[True, 0, 1] = a[1, 3] ** 2
    return a, a[True], a[np.array(1)], a[np.int64(1), np.int8(2)]


@program
def shape_and_flat(a):
    b = a**2
    row = b[1]
    b.shape = (2, 6)
    b.flat[::5] = a[0, :2]
    return b, row, b.flat[3], b.T.flat[1:4]


@program
def keywords(a):
    out = np.ones_like(a)
    np.multiply(a, a[0], out=out, where=A > 1)
    np.sin(out, out=out)
    np.add(a[0, 0], 1, out=a[1])
    return out, a


@pytest.mark.filterwarnings("ignore:Setting the shape")  # deprecated in NumPy 2.5
@pytest.mark.parametrize("f", PROGRAMS)
def test_program(f):
    assert_matches_numpy(f, A, storages=STORAGES)


@given(npst.basic_indices(A.shape), st.data())
def test_a_write_through_any_view(key, data):
    key = (*(key if type(key) is tuple else (key,)), *([] if "Ellipsis" in repr(key) else [...]))
    inner = data.draw(npst.basic_indices(A[key].shape))

    def f(a):
        b = np.sin(a)
        b[key][inner] = a[key][inner] * a[0, 0]
        return b, b[key]

    assert_matches_numpy(f, A, order=1, storages=STORAGES)


def test_the_callers_array_is_left_alone():
    x = A.copy()
    dualad.jacobian(overlapping_write)(x)
    dualad.jvp(overlapping_write, (x,), (x,))
    assert_array_equal(x, A)


def test_a_failed_write_changes_nothing():
    def f(x):
        for key, value in (9, x[0]), (..., x[:2]):
            with pytest.raises((IndexError, ValueError)):
                x[key] = value
        with pytest.raises(ValueError, match="read-only"):
            np.broadcast_to(x, (2, 3))[0, 0] = x[1]
        with pytest.raises(TypeError, match="cast"):
            x *= 1j
        return x

    assert_array_equal(dualad.jacobian(f)(np.ones(3)), np.eye(3))


def test_an_outer_dual_and_an_inner_one_share_a_buffer():
    def inner_gradient(a):
        def inner(b):
            buffer = np.zeros_like(b)
            buffer[1] = a[1] * b[0]
            buffer[0] = a[0] * a[1]
            return buffer @ b

        return dualad.grad(inner)(np.array([1.0, 2.0]))

    assert_allclose(dualad.jacobian(inner_gradient)(np.array([3.0, 5.0])), [[5, 5], [0, 1]])


def strided_overlap(y):
    y[::2] = y[:6]
    y[10:1:-3] = y[4:7]
    return y


def repeats_out_of_order(x):
    y, index = np.zeros_like(x), np.array([[0, 1], [1, 2]])
    y[index.T] = x[:4].reshape(2, 2).T
    y[np.array([5, 6, 5, 6])[::-1]] = x[8:][::-1]
    return y


@pytest.mark.parametrize(
    "move",
    [
        strided_overlap,
        repeats_out_of_order,
        lambda x: x.reshape(3, 4).T[::2].ravel("A"),
        lambda x: x.reshape(3, 4).T[::-1].flatten("K"),
        lambda x: np.broadcast_to(x, (2, 12)).ravel("K"),
        lambda x: pickle.loads(pickle.dumps(x.reshape(3, 4).T, 0)).ravel("K"),
        lambda x: np.where(x.flat > 2.5, 0, x),
    ],
)
def test_the_tangent_moves_as_numpy_happened_to_move_the_value(move):
    x = np.arange(1.0, 13)
    for result in dualad.jvp(move, (x,), (x,)):
        assert_array_equal(result, move(x.copy()))


def test_threads_may_share_a_buffer():
    def f(x):
        y = np.zeros_like(x)
        for i in range(len(x)):
            y[i] = x[i] * x[i]
        with ThreadPoolExecutor(4) as pool:
            return sum(pool.map(np.sum, y.reshape(8, -1)))

    assert_array_equal(dualad.grad(f)(np.ones(20_000)), 2)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_views_and_writes_leave_nothing_for_the_garbage_collector(mode):
    def f(x):
        a = np.sin(x.reshape(3, 4))
        for i in range(1, 3):
            a[i, 1:] -= a[i, 0] * a[0, 1:]
        return np.sum(a.T[::2] ** 2)

    gradient = dualad.grad(f, mode=mode)
    gradient(np.ones(12))
    while gc.collect():  # a finalizer may leave more
        pass
    gc.disable()
    try:
        gradient(np.ones(12))
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("unit", [1, 1 - 2j])
@pytest.mark.parametrize("order", "CF")
def test_adding_to_slices_of_a_buffer_that_is_being_written(order, unit, rng):
    def f(x):
        a = np.sin(x * unit).copy(order)
        a[0, 0] = 1
        row = a[1]
        for i in range(2):
            a[i + 1, i:] -= a[i + 1, i] * a[i, i:]
            a[:, 1:] += a[:, :-1]  # they overlap
            a.T[i, ::-1] += 3 * row[:3]
            a[2, 4:] += a[1, 4:]  # there is nothing to add
        return a, row

    x = rng.normal(size=(3, 4))
    assert_matches_numpy(f, x)

    def total(x):
        return np.sum(np.real(np.sin(f(x)[0] / 99)))

    in_windows = dualad.grad(total, mode="reverse", max_memory=3000)(x)
    np.testing.assert_allclose(in_windows, dualad.grad(total, mode="forward")(x), 1e-10)
    pushed = dualad.jacobian(lambda y: f(y[:12].reshape(3, 4))[0].repeat(9))(np.resize(x, 70))
    wanted = dualad.jacobian(lambda y: f(y)[0].repeat(9), mode="forward")(x)
    np.testing.assert_allclose(pushed[:, :12], wanted.reshape(-1, 12), 1e-10, 1e-12)
