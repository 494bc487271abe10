"""Threads that help with large loops. The caller works too, and never waits for one to start."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import os
from collections.abc import Callable

_MOST = 7  # beyond which memory is the limit


@functools.cache
def _pool() -> tuple[concurrent.futures.Executor, int]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return concurrent.futures.ThreadPoolExecutor(_MOST, "dualad"), min((cores or 1) - 1, _MOST)


def _dismiss() -> None:
    """No thread would survive a fork, and Python warns of those that are alive."""
    pool, _ = _pool()
    _pool.cache_clear()
    pool.shutdown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_dismiss, after_in_child=_pool.cache_clear)


def ask_for_help(task: Callable[[], None], most: int) -> list[concurrent.futures.Future[None]]:
    pool, count = _pool()
    with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
        return [pool.submit(task) for _ in range(min(count, most))]
    return []
