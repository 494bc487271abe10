import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from oracle import assert_matches_numpy
from rules.arrays.comparing import assert_same, axes, each, layouts, numbers, positions, shapes

import dualad


def _smallest(x, a):
    return np.argmin(x, a, keepdims=True)


# Each takes a destination, a source of any shape, an axis and some flat positions.
CALLS = {
    "copyto": lambda x, y, a, i: np.copyto(x, y),
    "copyto where": lambda x, y, a, i: np.copyto(x, y, where=x > 0),
    "copyto where broadcast": lambda x, y, a, i: np.copyto(x, 2, where=y > 0),
    "copyto where numbers": lambda x, y, a, i: np.copyto(x, -x, where=np.ones(x.shape, int)),
    "copyto overlap": lambda x, y, a, i: np.copyto(x, np.flip(x), where=x > -1),
    "copyto complex": lambda x, y, a, i: np.copyto(x, 1j * x),
    "put": lambda x, y, a, i: np.put(x, i, y),
    "put wrap": lambda x, y, a, i: np.put(x, 3 * i, [y.sum(), 1], mode="wrap"),
    "put clip": lambda x, y, a, i: np.put(x, 3 * i, 2.0, mode="clip"),
    "place": lambda x, y, a, i: np.place(x, x > 0, y),
    "place flat mask": lambda x, y, a, i: np.place(x, y.ravel() > 0, 2.0),
    "putmask": lambda x, y, a, i: np.putmask(x, x > 0, y),
    "putmask complex": lambda x, y, a, i: np.putmask(x, x > 0, 1j * y.ravel()),
    "put_along_axis": lambda x, y, a, i: np.put_along_axis(x, _smallest(x, a), y.sum(), a),
    "fill_diagonal": lambda x, y, a, i: np.fill_diagonal(x, y, wrap=a < 0),
}


@each(CALLS)
@settings(max_examples=20)
@given(st.data(), shapes(), shapes(0, 1), layouts)
def test_matches_numpy(call, data, shape, other, layout):
    x, y = numbers(shape), numbers(other, 1)
    a, i = data.draw(axes(x.ndim)), data.draw(positions(x.size))
    assert_same(lambda x, y: call(x[...], y, a, i), x, y, layout=layout)


@pytest.mark.parametrize("shape", [(7, 2), (2, 5), (3, 3, 3)])
@pytest.mark.parametrize("wrap", [False, True])
def test_fill_diagonal(shape, wrap):
    assert_same(lambda x, y: np.fill_diagonal(x, y, wrap), numbers(shape), numbers(2, 1))


def test_put_along_no_axis():
    assert_same(lambda x, y: np.put_along_axis(x, np.array([4, -1]), y, None), numbers((2, 3)), 0.7)


def test_put_along_a_long_column():
    def f(x):
        table = np.zeros_like(x, shape=(len(x), 2))
        np.put_along_axis(table, (np.arange(len(x)) % 2)[:, None], x[:, None], 1)
        return table.sum(1) @ np.arange(len(x))

    assert (dualad.grad(f)(np.ones(10_000)) == np.arange(10_000)).all()


FIRST = np.array([True, False])
WRITERS = {
    "copyto": lambda a, x: np.copyto(a, x, where=FIRST),
    "put": lambda a, x: np.put(a, [0], x),
    "place": lambda a, x: np.place(a, FIRST, x),
    "putmask": lambda a, x: np.putmask(a, FIRST, x),
    "put_along_axis": lambda a, x: np.put_along_axis(a, np.array([0]), x[:1], 0),
}


@each(WRITERS)
def test_a_plain_destination_is_refused_and_left_alone(call):
    plain = np.zeros(2)
    with pytest.raises(dualad.DerivativeLostError, match="zeros_like"):
        call(plain, dualad.Dual(np.ones(2), np.ones(2)))
    assert not plain.any()


@each(WRITERS)
def test_a_plain_destination_takes_a_constant(call):
    plain = np.zeros(2)
    call(plain, np.ones_like(dualad.Dual(np.ones(2), np.ones(2))))
    assert_array_equal(plain, [1, 0])


@each(WRITERS)
def test_an_object_array_holds_the_derivative(call):
    def f(x):
        objects = np.zeros(2, object)
        call(objects, 3 * x)
        return objects

    assert_array_equal(dualad.jacobian(f)(np.ones(2)), [[3, 0], [0, 0]])


@each(WRITERS)
def test_a_read_only_destination_is_refused(call):
    def f(x):
        x.setflags(write=False)
        call(x, -x)

    with pytest.raises(ValueError, match="read-only"):
        f(dualad.Dual(np.ones(2), np.ones(2)))


def _flat(a, key, b):
    a.flat[key] = b


OVERLAPS = {
    "mask": lambda a, b, m: a.__setitem__(m, b[: m.sum()]),
    "mask-of-a-view": lambda a, b, m: a[::-1].__setitem__(m, b[: m.sum()]),
    "strides": lambda a, b, m: a.__setitem__(slice(0, 8, 2), b[1:5]),
    "indices": lambda a, b, m: a.__setitem__(np.flatnonzero(m), b[: m.sum()]),
    "flat": lambda a, b, m: _flat(a, slice(1, None), b[:-1]),
    "flat-to-flat": lambda a, b, m: _flat(a.reshape(3, 4).T, slice(1, None), b[:5].flat),
    "flat-indices": lambda a, b, m: _flat(a, [3, 4, 5, 6], b[2:6]),
    "flat-mask": lambda a, b, m: _flat(a, m, b),
    "whole-flat": lambda a, b, m: setattr(a[1:], "flat", b[:5]),
    "place": lambda a, b, m: np.place(a, m, b[:5]),
    "putmask": lambda a, b, m: np.putmask(a[1:], m[1:], b[:-1]),
    "put": lambda a, b, m: np.put(a, [1, 2, 3], b[:3]),
    "put-along": lambda a, b, m: np.put_along_axis(a, np.arange(1, 4), b[:3], 0),
    "copyto": lambda a, b, m: np.copyto(a[1:], b[:-1], where=m[1:]),
    "diagonal": lambda a, b, m: np.fill_diagonal(a[1:10].reshape(3, 3), b[:6:2]),
    "concatenate": lambda a, b, m: np.concatenate([b[7:], 2 * b[:2], b[:5]], out=a),
    "stack": lambda a, b, m: np.stack([b[6:], b[:6]], 1, a.reshape(6, 2)),
    "take": lambda a, b, m: np.take(b, [3, 0, 1, 2], out=a[:4], mode="wrap"),
    "compress": lambda a, b, m: np.compress(m, b, out=a[-m.sum() :]),
}


@pytest.mark.parametrize("name", OVERLAPS)
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("part", ["whole", "imag"])
def test_a_write_that_overlaps_its_source_does_what_numpy_does(name, step, part):
    def f(x):
        z = x * (1 + 2j) if part == "imag" else x
        a = z.imag if part == "imag" else z
        OVERLAPS[name](a, a[::step], np.arange(12) % 3 > 0)
        return z

    assert_matches_numpy(f, np.arange(1.0, 13), order=1, storages=["default"])
