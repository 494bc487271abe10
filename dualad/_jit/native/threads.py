"""Threads that help with calls from Python. The caller works too, and waits for none to start."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor

_MOST = 7  # beyond which memory is the limit


def helper_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((cores or 1) - 1, _MOST)


@functools.cache
def _pool() -> tuple[Executor, int]:
    return ThreadPoolExecutor(_MOST, "dualad"), helper_count()


def _dismiss() -> None:
    """No thread would survive a fork, and Python warns of those that are alive."""
    pool, _ = _pool()
    _pool.cache_clear()
    pool.shutdown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_dismiss, after_in_child=_pool.cache_clear)


def _ask_for_help(task: Callable[[], None], most: int) -> list[Future[None]]:
    pool, count = _pool()
    with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
        return [pool.submit(task) for _ in range(min(count, most))]
    return []


def in_parts(work: Callable[[int], object], parts: Sequence[int]) -> None:
    """Call `work` with each part, on whichever thread is free, and wait for them all."""
    left = iter(parts)

    def take() -> None:
        for part in left:
            work(part)

    helpers = _ask_for_help(take, len(parts) - 1)
    try:
        take()
    finally:
        collections.deque(left, 0)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
