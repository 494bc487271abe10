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

from dualad._dual import varies
from dualad._dual.context import state
from dualad._tangents import TapedRun, thresholds
from dualad._transforms.drivers import assembly, forward, reverse
from dualad._transforms.drivers.chunks import Chunker, Refusal
from dualad._transforms.drivers.forward import Columns
from dualad._transforms.evaluation import Outcome
from dualad._transforms.job import Derivatives, Job
from dualad._transforms.options import Mode, Options, refuse_if_huge


@dataclasses.dataclass
class Hints:
    """What is known of a function from its last call, if that had as many inputs."""

    inputs: int = -1
    rows: int | None = None
    is_wide: bool = False  # whether its tangents were too large for forward mode to be cheap


def differentiate(
    job: Job, options: Options, hints: Hints, expected_rows: int | None, causes: list[str]
) -> Derivatives:
    """Try one run forward, then one with a tape, then chunks of seeds, which never give up.

    A way is left out if the caller has ruled it out, or if it is unlikely to be the cheapest.
    `hints` are brought up to date.
    """
    if state.recorded:  # each window's run must take the same steps
        hints = Hints()
    if hints.inputs != job.size:
        hints.inputs, hints.rows, hints.is_wide = job.size, expected_rows, False
    mode, found, refusal = _asked_for(options), None, None
    if mode is None and _starts_forward(job, hints):
        tried = _one_run_forward(job, options, hints)
        if isinstance(tried, Columns):
            found = assembly.from_columns(job, tried)
        elif (refusal := tried).size and not _suits_reverse(job, hints, thresholds.FEW_INPUTS):
            mode = "forward"
    if found is None and mode != "forward":
        taped = record(job, options, may_switch=mode is None and refusal is None)
        found = _from_tape(job, taped, options, refusal) if taped else None
    if found is None:
        columns = Chunker(job, options.dense_budget, causes).run(options, refusal)
        found = assembly.from_columns(job, columns)
    hints.rows = found.outcome.rows
    return found


def record(job: Job, options: Options, may_switch: bool = False) -> TapedRun[Outcome] | None:
    """One run with a tape, or None if forward mode is asked for or proves cheaper than windows.

    With `may_switch`, a rule may ask for forward mode too.
    """
    if _asked_for(options) == "forward":
        return None
    most_windows = math.inf if options.mode else max(job.size / thresholds.SEEDS_PER_WINDOW, 2)
    return reverse.record(job, options, most_windows, may_switch)


def of_hessian(options: Options) -> tuple[Options, Options]:
    """The options of a Hessian's outer half, which goes forward, and of its inner half."""
    inner = Options(options.mode, max_memory=options.max_memory)
    return dataclasses.replace(options, mode="forward"), inner


def _asked_for(options: Options) -> Mode:
    if options.chunk_size is None and options.executor is None:
        return options.mode
    return options.mode or "forward"


def _are_few(rows: int, job: Job) -> bool:
    return rows == 1 or 2 * rows <= job.size


def _starts_forward(job: Job, hints: Hints) -> bool:
    if hints.is_wide:
        return False
    if job.sparse:
        return True
    if job.size <= thresholds.FEW_INPUTS:
        if job.size <= thresholds.FEW_NESTED_INPUTS or not any(map(varies, job.inputs)):
            return True
    if hints.rows == 1:
        return False
    return not _suits_reverse(job, hints, thresholds.UNSEEN_INPUTS)


def _suits_reverse(job: Job, hints: Hints, inputs: int) -> bool:
    """Whether the outputs are few, or may be: they are unknown, and there are over `inputs`."""
    return job.size > inputs if hints.rows is None else _are_few(hints.rows, job)


def _one_run_forward(job: Job, options: Options, hints: Hints) -> Columns | Refusal:
    budget = options.dense_budget
    if hints.rows == 1 and job.size > thresholds.VERY_FEW_INPUTS:
        budget = min(budget, 8 * thresholds.WIDE)
    tried = Chunker(job, budget, []).attempt(0, job.size, _suits_reverse(job, hints, 1))
    if isinstance(tried, Refusal):
        hints.is_wide = hints.rows == 1 and tried.size > 0
    elif options.progress:
        with options.progress_bar(job.size, "input") as advance:
            advance(job.size)
    return tried


def _from_tape(
    job: Job, taped: TapedRun[Outcome], options: Options, refusal: Refusal | None
) -> Derivatives | None:
    """Multiply the steps from the cheaper end. None if a run forward would be cheaper."""
    rows = taped.result.rows
    if rows > 1 and not job.sparse:
        refuse_if_huge(rows, job.size)
    too_large = refusal is not None and refusal.size > 0
    sweeps = _are_few(rows, job) or (refusal is not None and not too_large)
    if options.mode is None and not too_large and (not sweeps or rows > thresholds.FEW_OUTPUTS):
        budget = options.dense_budget
        if sweeps:  # the seeds get only as much room as the cotangents would take
            budget = min(budget, 8 * rows * taped.widest()) or budget
        if taped.can_push and (columns := forward.pushed(job, taped, budget)):
            return assembly.from_columns(job, columns)
    if sweeps or options.mode == "reverse":
        return assembly.from_rows(job, taped.result, reverse.rows(job, taped, options))
    return None
