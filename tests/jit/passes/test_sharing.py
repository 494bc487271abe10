"""Kernels in a row are cut into the same tiles, which threads share."""

import os

import numpy as np
import pytest
from compiling import assert_replays, only_path, points, program_of, random_function

import dualad
from dualad._jit.native.instructions import is_native
from dualad._jit.passes.schedule import scheduled
from dualad._jit.passes.sharing import Shared

SEEDS = int(os.environ.get("DUALAD_FRESH_PROGRAMS", 20))


def shared_in(f, *arrays):
    schedule = scheduled(program_of(f, *arrays), is_native, threads=True)
    return [item for item in schedule if type(item) is Shared]


def network(rows):
    (data,) = points(1, (rows, 20), seed=1)
    return lambda w: np.sum(np.tanh(np.tanh(data @ w) @ w.T) ** 2)


@pytest.mark.parametrize("seed", range(100, 100 + SEEDS))
def test_random_functions(seed, small_tiles):
    f, shape = random_function(seed)
    assert_replays(f, dualad.value_and_grad, points(4, shape), 1e-9)


ROWS = {
    "products": lambda x: np.tanh(x @ x[:20].T) @ x[:20],
    "a product along the cut": lambda x: np.sin(x).T @ np.cos(x),
    "by columns": lambda x: np.tanh(x[:20] @ np.sin(x).T).sum(0),
    "pairs": lambda x: np.log(np.exp(x[:, :1] - x[:, 1]).sum(1)),
    "a table and its transpose": lambda x: (t := np.sin(x[:, :1] * x[:, 1])) @ x[:, 0] + t.T[0],
    "centred": lambda x: np.exp(x - np.sin(x).mean(0)).max(0),
    "a stencil": lambda x: np.sin(x[3:] * x[:-3]).sum(1) ** 2,
    "gathered": lambda x: np.exp(np.sin(x)[np.argmax(x, 1)]).sum(1) ** 2,
    "scans": lambda x: np.cumsum(np.sin(np.cumsum(x, 1)), 0),
    "transforms": lambda x: abs(np.fft.ifft(np.fft.fft(x) ** 2)),
    "factors": lambda x: np.linalg.eigvalsh(x[:, :4, None] * x[:, None, :4] + np.diag(x[0, :4])),
    "solves": lambda x: np.linalg.solve(np.sin(x[:, None] * x[:20]) + 9 * np.eye(20), x[0]),
}


@pytest.mark.parametrize("rows", [49, 96])
@pytest.mark.parametrize("name", ROWS)
def test_what_mixes_rows_and_what_does_not(name, rows, small_tiles):
    def f(x):
        return np.sum(np.sin(ROWS[name](x)))

    quick = assert_replays(f, dualad.value_and_grad, points(4, (rows, 20)), 1e-9)
    assert only_path(quick).executable.table.is_shared


def test_a_gradient_takes_each_tile_of_the_samples_there_and_back():
    (only,) = shared_in(dualad.grad(network(20_000)), np.ones((20, 30)))
    assert len(only.parts) > 1 and only.parts[0].tiles > 1


def test_memory_does_not_grow_with_the_samples():
    def size(rows):
        quick = assert_replays(network(rows), dualad.grad, [0.1 * w for w in points(3, (20, 30))])
        return only_path(quick).executable.size

    assert size(40_000) < 1.5 * size(10_000)


def test_a_small_program_wakes_no_thread():
    assert not shared_in(dualad.grad(network(100)), np.ones((20, 30)))
