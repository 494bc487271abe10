"""The function that `vjp` returns."""

import dataclasses
import functools

from dualad._transforms import forward, modes, reverse
from dualad._transforms.chunks import Chunker
from dualad._transforms.directional import finished, read_tangent
from dualad._transforms.evaluation import Tree, own_copy
from dualad._transforms.job import Job
from dualad._transforms.options import Options
from dualad._transforms.repeats import require_same_form


class Pullback:
    def __init__(self, job: Job, options: Options) -> None:
        job.inputs = [own_copy(x) for x in job.inputs]
        self._job, self._options = job, options
        self._recording = None if modes.is_forward(options) else reverse.record(job, options)
        if self._recording is not None:
            self.outcome = self._recording.result = self._recording.result.copied()
            return
        # The value comes from Duals too, so that it is computed as the pullback will compute it.
        unseeded = dataclasses.replace(job, cotangents=[])
        tag = forward.new_tag(job, job.size, job.size + 1, options.dense_budget)
        self.outcome = forward.columns(unseeded, tag, job.size, job.size + 1).outcome.copied()

    def __call__(self, cotangent: Tree) -> tuple[Tree, ...]:
        job, options, outcome = self._job, self._options, self.outcome
        weights = read_tangent(outcome.structure, outcome.values, cotangent, "cotangent")
        if self._recording is not None:
            parts = reverse.pull(job, self._recording, weights, options)
        else:
            check = functools.partial(require_same_form, outcome._replace(aux=None))
            again = dataclasses.replace(job, check=check, cotangents=weights)
            columns = Chunker(again, options.dense_budget, []).run(options, before=outcome)
            (parts,) = forward.by_input(job, columns).blocks
        return job.arranged(map(finished, parts, job.inputs))
