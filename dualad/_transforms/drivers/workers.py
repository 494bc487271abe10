"""Tasks on an executor that all need one large object, which each worker is sent about once."""

import os
import queue
import threading
import uuid
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

import numpy as np

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_IN_FLIGHT = max(32, 2 * (os.cpu_count() or 1))
_IDLE_SECONDS = 5  # after which a worker lets go of what it was sent
_received: dict[str, Any] = {}
_timers: dict[str, threading.Timer] = {}


def on_executor(
    executor: Executor,
    work: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
) -> Generator[Result]:
    """`work(shared, task)` for each task, as they finish. Closing it leaves nothing running."""
    name, tasks, errors = uuid.uuid4().hex, iter(tasks), np.geterr()
    running: dict[Future[Any], Task] = {}
    finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def submit(task: Task, *parcel: Shared) -> None:
        # Dask takes equal arguments to give equal results, so each task's are made unique.
        future = executor.submit(_serve, work, name, task, errors, uuid.uuid4().hex, *parcel)
        running[future] = task
        future.add_done_callback(finished.put)  # unlike `wait`, this hears of a cancellation

    def submit_more(count: int, *parcel: Shared) -> None:
        for _, task in zip(range(min(count, _IN_FLIGHT - len(running))), tasks):
            submit(task, *parcel)

    _received[name] = shared  # for threads
    try:
        submit_more(getattr(executor, "_max_workers", None) or os.cpu_count() or 1, shared)
        while running:
            future = finished.get()
            task = running.pop(future)
            if answer := future.result():
                submit_more(2)
                yield answer[0]
            else:
                submit(task, shared)
    finally:
        # An interrupt may have taken one of these out of `finished`, so each is asked itself.
        for future in [future for future in running if not future.cancel()]:
            future.exception()
        _received.pop(name, None)


def _serve(
    work: Callable[[Any, Any], object],
    name: str,
    task: object,
    errors: Any,
    unique: str,
    *parcel: object,
) -> tuple[Any, ...]:
    """The result in a tuple, which is empty if this worker has not been sent the shared object."""
    shared = _received.get(name)
    remote = shared is None or name in _timers
    if shared is None:
        if not parcel:
            return ()
        shared = parcel[0]
    try:
        with np.errstate(**errors):
            return (work(shared, task),)
    finally:
        if remote:
            _hold(name, shared)


def _hold(name: str, shared: object) -> None:
    for other in list(_timers):
        _drop(other)
    timer = _timers[name] = threading.Timer(_IDLE_SECONDS, _drop, (name,))
    _received[name], timer.daemon = shared, True
    timer.start()


def _drop(name: str) -> None:
    _received.pop(name, None)
    if timer := _timers.pop(name, None):
        timer.cancel()
