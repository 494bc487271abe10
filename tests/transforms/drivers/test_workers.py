import multiprocessing
import threading
import time
from concurrent.futures import CancelledError, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad


class Counted:
    sent = 0

    def __reduce__(self):
        Counted.sent += 1
        return float, (2,)


def test_constants_are_not_sent_with_every_chunk():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        jacobian = dualad.jacobian(np.multiply, chunk_size=1, executor=pool)(
            np.ones(150), Counted()
        )
    assert_allclose(jacobian, 2 * np.eye(150))
    assert Counted.sent < 40


def test_cancelling_the_executor_ends_the_call():
    def f(x):
        time.sleep(0.01)
        return np.sum(x)

    pool = ThreadPoolExecutor(1)
    threading.Timer(0.1, pool.shutdown, kwargs={"wait": False, "cancel_futures": True}).start()
    with pytest.raises((CancelledError, RuntimeError)):
        dualad.grad(f, chunk_size=1, executor=pool)(np.ones(500))


def test_errstate_reaches_the_workers():
    with (
        ThreadPoolExecutor(2) as pool,
        np.errstate(over="raise"),
        pytest.raises(FloatingPointError),
    ):
        dualad.grad(lambda x: np.sum(np.exp(x)), chunk_size=1, executor=pool)(np.full(3, 1e3))


def test_no_two_tasks_look_alike():
    tasks = []

    class Remembering(ThreadPoolExecutor):
        def submit(self, *args):
            tasks.append(repr(args))
            return super().submit(*args)

    with Remembering(1) as pool:
        for _ in range(2):
            dualad.grad(np.sum, chunk_size=1, executor=pool)(np.ones(3))
    assert len(set(tasks)) == 6
