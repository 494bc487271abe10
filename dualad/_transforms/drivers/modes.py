"""The choice of the end from which a job's linear steps are multiplied. No other module makes it.

Forward mode costs up to a pass for each input and keeps nothing. Reverse mode costs a pass for
each output and keeps the steps. So few inputs go forward, and many go backward, unless there are
many outputs too: forward mode then finds whatever sparsity there is.

A Jacobian's outputs are not known before the first run. With many inputs that run keeps its steps,
which can be multiplied from either end afterwards.
"""

from __future__ import annotations

import dataclasses
import math

from dualad._tangents import Restart, ReverseTag, TapedRun, TooLarge, TooManyWindows, thresholds
from dualad._transforms.drivers import forward, reverse
from dualad._transforms.drivers.chunks import Chunker, Refusal
from dualad._transforms.drivers.forward import Columns
from dualad._transforms.drivers.progress import progress_bar
from dualad._transforms.evaluation import Outcome
from dualad._transforms.job import Derivatives, Job
from dualad._transforms.options import Options, refuse_if_huge


def is_forward(options: Options) -> bool:
    """Whether the caller has asked for forward mode."""
    chunked = options.chunk_size is not None or options.executor is not None
    return options.mode == "forward" or (options.mode is None and chunked)


def of_hessian(options: Options) -> tuple[Options, Options]:
    """For the outer and the inner half. The outer has as many outputs as inputs, or more."""
    inner = Options(options.mode, max_memory=options.max_memory)
    return dataclasses.replace(options, mode="forward"), inner


@dataclasses.dataclass
class Hints:
    """What is known of a function from its last call, if that had as many inputs."""

    inputs: int = -1
    rows: int | None = None
    is_wide: bool = False  # whether its tangents were too large for forward mode to be cheap


def differentiate(job: Job, options: Options, hints: Hints, causes: list[str]) -> Derivatives:
    """`hints` are brought up to date."""
    if hints.inputs != job.size:
        hints.inputs, hints.is_wide = job.size, False
    found = _by_either_end(job, options, hints, Chunker(job, options.dense_budget, causes))
    hints.rows = reverse.count_rows(found.outcome)
    return found


def _by_either_end(job: Job, options: Options, hints: Hints, chunker: Chunker) -> Derivatives:
    if options.mode == "reverse":
        return reverse.jacobian(job, reverse.record(job, options, None, math.inf), options)
    refusal, rows = None, hints.rows
    if is_forward(options):
        found = None
    elif hints.is_wide or not _starts_forward(job, rows):
        found = _by_record(job, options, [], None)
    else:
        narrow = rows == 1 and job.size > thresholds.VERY_FEW_INPUTS
        budget = min(chunker.budget, 8 * thresholds.WIDE) if narrow else chunker.budget
        trial = dataclasses.replace(chunker, budget=budget)
        result = trial.attempt(0, job.size, may_switch_mode=_suits_reverse(job, rows, 1))
        if isinstance(result, Columns):
            with progress_bar(job.size, "input", options.progress) as advance:
                advance(job.size)
            return forward.by_input(job, result)
        refusal = result if result.size else None
        hints.is_wide = rows == 1 and refusal is not None
        turns = not refusal or _suits_reverse(job, rows, thresholds.FEW_INPUTS)
        found = _by_record(job, options, None, refusal) if turns else None
    return found or forward.by_input(job, chunker.run(options, refusal))


def _starts_forward(job: Job, rows: int | None) -> bool:
    if job.sparse or job.size <= thresholds.FEW_INPUTS:
        return True
    return job.size <= thresholds.UNSEEN_INPUTS if rows is None else not _are_few(rows, job)


def _are_few(rows: int, job: Job) -> bool:
    return rows == 1 or 2 * rows <= job.size


def _suits_reverse(job: Job, rows: int | None, inputs: int) -> bool:
    """Whether the outputs are few, or may be: they are unknown, and there are over `inputs`."""
    return job.size > inputs if rows is None else _are_few(rows, job)


def recorded(
    job: Job, options: Options, tags: list[ReverseTag] | None = None
) -> TapedRun[Outcome] | None:
    """None if the run asks for forward mode, or has so many windows that it is cheaper."""
    most = math.inf if options.mode else max(job.size / thresholds.SEEDS_PER_WINDOW, 2)
    try:
        return reverse.record(job, options, tags, most)
    except TooManyWindows:
        return None
    except Restart as signal:
        if not tags or signal.tag is not tags[0]:
            raise
        return None


def _by_record(
    job: Job, options: Options, tags: list[ReverseTag] | None, refusal: Refusal | None
) -> Derivatives | None:
    """None if it turns out that forward mode had better run the function itself."""
    if (taped := recorded(job, options, tags)) is None:
        return None
    rows = reverse.count_rows(taped.result)
    if not job.sparse:
        refuse_if_huge(rows, job.size)
    few = _are_few(rows, job) or (tags is None and refusal is None)
    if taped.can_push and not refusal and not (few and rows <= thresholds.FEW_OUTPUTS):
        # Where a sweep would do, the seeds get only as much room as its cotangents would take.
        budget = min(options.dense_budget, 8 * rows * taped.widest()) if few else None
        if found := _pushed(job, taped, budget or options.dense_budget):
            return found
    return reverse.jacobian(job, taped, options) if few else None


def _pushed(job: Job, taped: TapedRun[Outcome], budget: float) -> Derivatives | None:
    tag = forward.new_tag(job, 0, job.size, budget)
    try:
        tangents = taped.push(tag, forward.seeds(job, tag, 0))
        outcome = taped.result._replace(tangents=tangents)
        return forward.by_input(job, forward.read_columns(job, tag, outcome, job.size))
    except TooLarge as signal:
        if signal.tag is not tag:
            raise
        return None
    finally:
        tag.close()
