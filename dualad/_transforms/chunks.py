"""Running a job in one evaluation if it fits its memory, and in chunks of seeds if not."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import operator
import os
import sys
import traceback
import warnings
from collections.abc import Generator
from typing import Any

import numpy as np

from dualad._dual import plain, varies
from dualad._errors import DenseFallbackWarning
from dualad._structs import Structure
from dualad._tangents import TooLarge
from dualad._tangents.numeric import zeros
from dualad._transforms.columns import Columns, Job
from dualad._transforms.evaluation import own_copy

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_IN_FLIGHT = max(32, 2 * (os.cpu_count() or 1))
Chunk = tuple[int, int, Columns]


@dataclasses.dataclass
class Plan:
    """How a job may be run. `causes` gathers why it had to be cut, so that it warns only once."""

    chunk_size: int | None = None
    max_memory: float = 2**28
    executor: concurrent.futures.Executor | None = None
    progress: bool = False
    causes: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if self.chunk_size is not None and not (
            hasattr(self.chunk_size, "__index__") and operator.index(self.chunk_size) > 0
        ):
            raise ValueError(f"chunk_size must be a positive int or None, not {self.chunk_size!r}")
        if not (isinstance(self.max_memory, int | float | np.number) and self.max_memory > 0):
            raise ValueError(f"max_memory must be a positive number, not {self.max_memory!r}")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise TypeError(
                "executor must be a concurrent.futures.Executor, such as Dask's "
                f"client.get_executor(), not {type(self.executor).__name__}"
            )


def run(job: Job, plan: Plan) -> Columns:
    """All the columns of a job."""
    size = min(plan.chunk_size or job.size, job.size)
    with _progress_bar(job.size, plan.progress) as bar:
        if size == job.size:
            result = _attempt(job, 0, size)
            if isinstance(result, Columns):
                bar.update(size)
                return result
            size, cause = result
            _warn(plan, cause)
        chunks = _serial(job, 0, job.size, size, plan) if plan.executor is None else None
        with contextlib.closing(chunks or _parallel(job, size, plan)) as running:
            return _gather(job, running, bar)


def _attempt(job: Job, start: int, stop: int) -> Columns | tuple[int, str]:
    """The columns, or else how many to try at a time, and why."""
    tag = job.new_tag(start, stop)
    try:
        return job.run(tag, start, stop)
    except TooLarge as signal:
        if signal.tag is not tag:
            raise
        size = int(tag.count * job.max_memory / (8 * signal.entries))
        return min(max(size, 1), tag.count - 1), _cause(signal)


def _cause(signal: TooLarge) -> str:
    frames = traceback.extract_tb(signal.__traceback__)
    own = (
        _PACKAGE,
        os.path.dirname(np.__file__),
        contextlib.__file__,
        functools.__file__,
        "<string>",
    )
    frame = next((f for f in reversed(frames) if not f.filename.startswith(own)), None)
    place = f" at {frame.filename}:{frame.lineno} ({frame.line})" if frame else ""
    origin = f" of the result of {signal.origin}" if signal.origin else ""
    return f"{signal.operation or 'the output'}{origin}{place}"


def _warn(plan: Plan, cause: str) -> None:
    plan.causes.append(cause)
    if len(plan.causes) > 1:
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(
        f"The tangent of {cause} is dense and would pass max_memory={plan.max_memory}, so the "
        "function now runs once for each chunk of inputs. Raise max_memory for fewer chunks, or "
        "set chunk_size to choose them yourself.",
        DenseFallbackWarning,
        stacklevel=level,
    )


def _serial(job: Job, start: int, stop: int, size: int, plan: Plan) -> Generator[Chunk]:
    while start < stop:
        end = min(start + size, stop)
        result = _attempt(job, start, end)
        if isinstance(result, Columns):
            yield start, end, result._replace(values=[own_copy(x) for x in result.values])
            start = end
        else:
            size, cause = result
            _warn(plan, cause)


def _work(job: Job, start: int, stop: int) -> tuple[list[Chunk], list[str]]:
    """A worker cuts its chunk further if need be, and leaves the warning to the caller."""
    plan = Plan(causes=[""])
    return list(_serial(job, start, stop, stop - start, plan)), plan.causes[1:]


def _parallel(job: Job, size: int, plan: Plan) -> Generator[Chunk]:
    assert plan.executor is not None
    starts = iter(range(0, job.size, size))
    running: set[concurrent.futures.Future[Any]] = set()
    try:
        while True:
            for start in itertools.islice(starts, _IN_FLIGHT - len(running)):
                running.add(plan.executor.submit(_work, job, start, min(start + size, job.size)))
            if not running:
                return
            for future in concurrent.futures.wait(running, return_when="FIRST_COMPLETED").done:
                running.remove(future)
                chunks, causes = future.result()
                for cause in causes:
                    _warn(plan, cause)
                yield from chunks
    finally:
        concurrent.futures.wait([future for future in running if not future.cancel()])


def _gather(job: Job, chunks: Generator[Chunk], bar: Any) -> Columns:
    first = None
    blocks: list[Any] = []
    for start, stop, columns in chunks:
        if first is None:
            first = columns
            blocks = [{} if job.sparse else _buffer(b, job.size) for b in columns.blocks]
        require_same(first.structure, first.values, columns.structure, columns.values)
        for i, block in enumerate(columns.blocks):
            if job.sparse:
                blocks[i][start] = block
                continue
            if varies(block) > hasattr(blocks[i], "_value") or block.dtype > blocks[i].dtype:
                blocks[i] = blocks[i] + zeros(blocks[i].shape, block)
            blocks[i][..., start:stop] = block
        bar.update(stop - start)
    assert first is not None
    if job.sparse:
        from scipy.sparse import hstack

        blocks = [hstack([parts[start] for start in sorted(parts)], "csr") for parts in blocks]
    return first._replace(blocks=blocks)


def _buffer(block: Any, size: int) -> Any:
    return zeros((*block.shape[:-1], size), block)


def require_same(
    form: Structure,
    values: list[Any],
    other: Structure,
    others: list[Any],
    who: str = "The function",
) -> None:
    if form != other or not all(map(_agree, values, others)):
        raise RuntimeError(
            f"{who} is not deterministic: it had to run again on the same arguments, and gave a "
            "different value. Draw random numbers outside it or seed them inside it, and do not "
            "change what it reads between runs."
        )


def _agree(a: Any, b: Any) -> bool:
    """Equal but for the last digits, in which the machines of a cluster may differ."""
    a, b = np.asarray(plain(a)), np.asarray(plain(b))
    if a.shape != b.shape or (a == b).all():
        return a.shape == b.shape
    with np.errstate(all="ignore"):
        rounding = 16 * np.finfo(np.result_type(a, 1.0)).eps
        return bool(np.allclose(a, b, rounding, 0, equal_nan=True))


class _NoBar(contextlib.nullcontext):
    def __enter__(self) -> Any:
        return self

    def update(self, n: int) -> None:
        pass


def _progress_bar(total: int, shown: bool) -> Any:
    if not shown:
        return _NoBar()
    from tqdm.auto import tqdm

    return tqdm(total=total, unit="input")
