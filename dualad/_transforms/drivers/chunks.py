"""Forward mode within a budget: one run if the tangents fit, and chunks of seeds if not."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import traceback
from collections.abc import Generator
from typing import Any, NamedTuple

from dualad._dual import DualArray, layers_of, plain, varies
from dualad._dual.context import state
from dualad._dual.observers import Notes, new_notes
from dualad._dual.operands import layered
from dualad._dual.registry import sparse_module
from dualad._errors import DenseFallbackWarning, warn_user
from dualad._frames import is_users
from dualad._tangents import ForwardTag, Restart, TooLarge
from dualad._tangents.numeric import Array, zeros
from dualad._transforms.drivers import forward
from dualad._transforms.drivers.determinism import RunComparer
from dualad._transforms.drivers.forward import Columns
from dualad._transforms.drivers.workers import on_executor
from dualad._transforms.evaluation import Outcome
from dualad._transforms.job import Job
from dualad._transforms.options import Options, is_huge, refuse_if_full

Chunk = tuple[int, int, Columns]
_SAMPLED = 32  # neighbouring columns that show how full a part of a sparse result is


class Refusal(NamedTuple):
    """Why a run was given up. `size` seeds may fit; it is 0 if reverse mode was asked for."""

    size: int
    cause: str


@dataclasses.dataclass
class Chunker:
    """Runs the chunks of one job. `causes` gathers why it had to be cut, to warn only once."""

    job: Job
    budget: float
    causes: list[str]

    def columns(self, tag: ForwardTag, start: int, stop: int) -> Columns:
        return forward.columns(self.job, tag, start, stop)

    def attempt(self, start: int, stop: int, may_switch_mode: bool = False) -> Columns | Refusal:
        tag = forward.new_tag(self.job, start, stop, self.budget)
        tag.may_switch_mode = may_switch_mode
        try:
            return self.columns(tag, start, stop)
        except Restart as signal:
            if signal.tag is not tag:
                raise
            if not isinstance(signal, TooLarge):
                return Refusal(0, "")
            size = int(tag.count * self.budget / (8 * signal.entries))
            return Refusal(min(max(size, 1), tag.count - 1), _cause(signal))

    def run(
        self, options: Options, refusal: Refusal | None = None, before: Outcome | None = None
    ) -> Columns:
        """All the columns, after a `refusal` of them all at once, if that has been tried.

        `before` is what an earlier run with no seeds gave.
        """
        job = self.job
        size = min(options.chunk_size or job.size, job.size)
        comparer = before and RunComparer(
            before, functools.partial(self._repeat, job.size, job.size + 1)
        )
        with options.progress_bar(job.size, "input") as advance:
            result: Columns | Refusal | None = refusal if refusal and refusal.size else None
            result = result or (self.attempt(0, size) if size == job.size else None)
            if isinstance(result, Columns):
                if comparer:
                    comparer.admit(result.outcome, functools.partial(self._repeat, 0, size))
                advance(size)
                return result
            if result is not None:
                size = result.size
                self._warn(result.cause)
            gathered, may_be_full = _Gathered(job), job.sparse
            with contextlib.closing(self._chunks(size, options)) as chunks:
                for start, stop, columns in chunks:
                    repeat = functools.partial(self._repeat, start, stop)
                    comparer = comparer or RunComparer(columns.outcome, repeat)
                    comparer.admit(columns.outcome, repeat)
                    if may_be_full and is_huge(24 * job.size * _fill(start, stop, columns)):
                        self._refuse_if_full(min(stop - start, _SAMPLED))
                        may_be_full = False
                    gathered.add(start, stop, columns)
                    advance(stop - start)
            return gathered.whole()

    def _repeat(self, start: int, stop: int) -> Outcome:
        return next(self._serial(start, stop, stop - start))[2].outcome

    def _refuse_if_full(self, size: int) -> None:
        """Refuse a sparse result that cannot fit, by the median fill of three chunks further in."""
        total = self.job.size
        starts = [(total - size) * quarter // 4 for quarter in (1, 2, 3)]
        fills = [_fill(*next(self._serial(start, start + size, size))) for start in starts]
        refuse_if_full(sorted(fills)[1] * total)

    def _chunks(self, size: int, options: Options) -> Generator[Chunk]:
        total = self.job.size
        if options.executor is None:
            yield from self._serial(0, total, size)
            return
        ranges = ((start, min(start + size, total)) for start in range(0, total, size))
        shared = self.job, self.budget
        with contextlib.closing(on_executor(options.executor, _work, shared, ranges)) as results:
            for chunks, causes, notes in results:
                state.notes.extend(notes)
                for cause in causes:
                    self._warn(cause)
                yield from chunks

    def _serial(self, start: int, stop: int, size: int) -> Generator[Chunk]:
        while start < stop:
            end = min(start + size, stop)
            result = self.attempt(start, end)
            if isinstance(result, Columns):
                yield start, end, result._replace(outcome=result.outcome.copied())
                start = end
            else:
                size = result.size
                self._warn(result.cause)

    def _warn(self, cause: str) -> None:
        self.causes.append(cause)
        if len(self.causes) == 1:
            warn_user(DenseFallbackWarning(self.explanation(cause)))

    def explanation(self, cause: str) -> str:
        return (
            f"The tangent of {cause} is dense and would pass max_memory={self.budget}, so the "
            "function now runs once for each chunk of inputs. Raise max_memory for fewer chunks, "
            "or set chunk_size to choose them yourself."
        )


def _fill(start: int, stop: int, columns: Columns) -> float:
    """The mean number of entries in some sparse columns."""
    return sum(block.nnz for block in columns.blocks) / (stop - start)


def _work(shared: tuple[Job, float], span: tuple[int, int]) -> tuple[list[Chunk], list[str], Notes]:
    """Run a chunk on a worker, in parts if need be, and leave the warnings to the caller."""
    chunker = Chunker(*shared, causes=[""])
    with new_notes(chunker.job.inputs) as notes:
        chunks = list(chunker._serial(*span, span[1] - span[0]))
    return chunks, chunker.causes[1:], notes


def _cause(signal: TooLarge) -> str:
    users = [entry for entry in traceback.walk_tb(signal.__traceback__) if is_users(entry[0])]
    lines = [traceback.FrameSummary(frame.f_code.co_filename, n, "") for frame, n in users[-1:]]
    place = "".join(f" at {x.filename}:{x.lineno} ({x.line})" for x in lines)
    return f"{signal.operation or 'the output'}{place}"


class _Gathered:
    """Chunks that come in any order."""

    def __init__(self, job: Job) -> None:
        self._job, self._entries = job, 0
        self._blocks: list[Any] = []
        self.outcome: Outcome | None = None

    def add(self, start: int, stop: int, columns: Columns) -> None:
        job, blocks = self._job, self._blocks
        if self.outcome is None:
            self.outcome = columns.outcome
            for block in columns.blocks:
                blocks.append({} if job.sparse else zeros((*block.shape[:-1], job.size), block))
        for i, block in enumerate(columns.blocks):
            if job.sparse:
                blocks[i][start] = block.tocsc()  # whose index does not grow with the rows
                self._entries += block.nnz
                refuse_if_full(self._entries)
                continue
            if varies(block) > isinstance(blocks[i], DualArray) or block.dtype > blocks[i].dtype:
                blocks[i] = blocks[i] + zeros(blocks[i].shape, block)
            blocks[i][..., start:stop] = _detached(block)

    def whole(self) -> Columns:
        assert self.outcome is not None
        if not self._job.sparse:
            return Columns(self.outcome, self._blocks)
        data = (block.data for parts in self._blocks for block in parts.values())
        hstack = sparse_module(*data).hstack
        joined = [
            hstack([parts[i] for i in sorted(parts)], "csc").tocsr() for parts in self._blocks
        ]
        return Columns(self.outcome, joined)


def _detached(block: Array) -> Array:
    if not varies(block):
        return block
    return layered(plain(block), tuple([t.detached() for t in layers_of(block)]))
