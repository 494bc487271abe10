import dataclasses
import multiprocessing
import os
import queue
import signal
import threading
import time
import tracemalloc
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad

X = np.random.default_rng(0).normal(size=512)
SPAWN = multiprocessing.get_context("spawn")


def mixes(x):
    return np.sum(np.fft.irfft(np.fft.rfft(np.sin(np.fft.irfft(np.fft.rfft(x))))) ** 2)


def test_a_dense_job_warns_once_with_the_operation_and_line_and_keeps_its_budget():
    def f(x):
        try:
            return mixes(x)
        except Exception:  # must not swallow the signal to start again
            return 0.0

    dualad.grad(f)(X[:8])  # imports
    tracemalloc.start()
    with pytest.warns(dualad.DenseFallbackWarning, match=r"rfft.*test_chunks.py:\d+") as caught:
        g = dualad.grad(f, mode="forward", max_memory=2**17)(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(g, np.sin(2 * X), atol=1e-12)
    assert len(caught) == 1 and caught[0].filename == __file__ and peak < 12 * 2**17


@pytest.mark.parametrize("sparse", [False, True])
def test_a_hessian_in_chunks_warns_once(sparse):
    with pytest.warns(dualad.DenseFallbackWarning) as caught:
        hessian = dualad.hessian(mixes, max_memory=2**15, sparse=sparse)(X[:80])
    assert len(caught) == 1
    assert_allclose(
        hessian.toarray() if sparse else hessian, np.diag(2 * np.cos(2 * X[:80])), atol=1e-12
    )


def test_chunks_nest():
    inner = dualad.grad(lambda x: np.sum(x[:3] ** 3) + x[4], chunk_size=2)
    assert_allclose(dualad.jacobian(inner, chunk_size=3)(X[:5]), np.diag([*6 * X[:3], 0, 0]))


def test_chunk_size_bounds_the_seeds_across_leaves():
    calls = []

    def f(p):
        calls.append(1)
        buffer = np.zeros_like(p[1], shape=2)  # p[1] is a Dual in every chunk
        buffer[0] = np.sum(p[0]) * p[1]
        return buffer

    jacobian = dualad.jacobian(f, chunk_size=2)([np.ones(4), 3.0])
    assert len(calls) == 3 and jacobian[0][0].tolist() == [3] * 4 and jacobian[1][0] == 4


def test_results_are_exempt_from_the_budget():
    assert_allclose(dualad.jacobian(np.sin, max_memory=2**16)(X), np.diag(np.cos(X)))


def test_a_result_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="sparse=True"):
        dualad.jacobian(np.sin)(np.ones(2_000_000))


def test_a_function_that_changes_is_refused_but_equal_nans_agree(rng):
    with pytest.raises(RuntimeError, match="not deterministic"):
        dualad.grad(lambda x: np.sum(x) * rng.random(), chunk_size=2)(X[:4])
    assert dualad.grad(lambda x: np.sum(x) + np.nan, chunk_size=2)(X[:4]).tolist() == [1] * 4


def test_progress(capsys):
    dualad.grad(np.sum, chunk_size=100, progress=True)(X)
    assert "512/512" in capsys.readouterr().err


def test_chunks_in_flight_are_bounded():
    waiting = []

    class Watching(ThreadPoolExecutor):
        def submit(self, *args):
            waiting.append(self._work_queue.qsize())
            return super().submit(*args)

    with Watching(1) as pool:
        assert_allclose(dualad.grad(lambda x: x @ x, chunk_size=1, executor=pool)(X), 2 * X)
    assert len(waiting) == 512 and max(waiting) <= max(32, 2 * os.cpu_count())


def test_a_worker_cuts_its_chunk_further_if_it_must():
    with ThreadPoolExecutor(2) as pool, pytest.warns(dualad.DenseFallbackWarning) as caught:
        g = dualad.grad(mixes, chunk_size=200, max_memory=2**18, executor=pool)(X)
    assert_allclose(g, np.sin(2 * X), atol=1e-12)
    assert len(caught) == 1


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_error_or_an_interrupt_leaves_nothing_running(error, interruptible):
    started, finished, first = [], [], threading.Lock()

    def f(x):
        if first.acquire(blocking=False):
            if error is KeyError:
                raise KeyError("mine")
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        started.append(1)
        time.sleep(0.02)
        finished.append(1)
        return np.sum(x)

    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(error):
            dualad.grad(f, chunk_size=1, executor=pool)(X)
        count = len(started)
        assert len(finished) == count
    assert len(started) == count < len(X)


def test_an_interrupt_just_as_a_chunk_finishes_does_not_hang(monkeypatch):
    class Interrupted(queue.Queue):
        interrupts = [KeyboardInterrupt]

        def get(self):
            future = super().get(timeout=5)
            if self.interrupts:
                raise self.interrupts.pop()
            return future

    with ThreadPoolExecutor(2) as pool:
        monkeypatch.setattr(queue, "SimpleQueue", Interrupted)
        with pytest.raises(KeyboardInterrupt):
            dualad.grad(np.sum, chunk_size=1, executor=pool)(X)


def test_processes():
    with ProcessPoolExecutor(1, SPAWN) as pool:
        hessian = dualad.hessian(np.prod, chunk_size=2, executor=pool)(np.array([2.0, 3.0, 5.0]))
        assert hessian[0].tolist() == [0, 5, 3]
        with pytest.raises(dualad.DerivativeLostError, match="another process"):
            dualad.jacobian(dualad.grad(np.prod, chunk_size=2, executor=pool))(X[:4])
        with pytest.raises(BrokenExecutor):
            pool.submit(os._exit, 1)
            dualad.grad(np.sum, chunk_size=1, executor=pool)(X)


@pytest.fixture(scope="module")
def cluster():
    import dask
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_dask_cluster(cluster):
    from distributed import KilledWorker

    @dualad.differentiable
    @dataclasses.dataclass
    class Model:
        weights: np.ndarray
        gain: float

    def on_cluster(f):
        return dualad.value_and_grad(f, chunk_size=5, executor=cluster.get_executor())(model)

    model, data = Model(X[:20], 2.0), np.arange(20.0)
    value, g = on_cluster(lambda m: m.gain * np.sum(data * m.weights))
    assert type(g) is Model.TangentVector
    assert_allclose([*g.weights, g.gain], [*2 * data, value / 2])
    with pytest.raises(KeyError, match="missing"):
        on_cluster(lambda m: {}["missing"])
    with pytest.raises(KilledWorker):
        on_cluster(lambda m: os._exit(1))
