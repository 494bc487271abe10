"""The function that `vjp` returns."""

import dataclasses
import functools

import numpy as np

from dualad._dual import plain
from dualad._dual.doubts import gathering, reporting
from dualad._tangents.numeric import widened
from dualad._transforms.directional import finished, read_tangent
from dualad._transforms.drivers import assembly, forward, modes, reverse
from dualad._transforms.drivers.chunks import Chunker
from dualad._transforms.drivers.determinism import require_same_form
from dualad._transforms.evaluation import Outcome, Tree, own_copy
from dualad._transforms.job import Job
from dualad._transforms.options import Options


class Pullback:
    def __init__(self, job: Job, options: Options) -> None:
        job.inputs = [own_copy(x) for x in job.inputs]
        self._job, self._options = job, options
        with reporting() as doubts:
            self._taped = modes.record(job, options)
            self.outcome = (self._taped.result if self._taped else self._value()).copied()
        self._doubts = list(doubts.conditional)
        if self._taped:
            self._taped.result = self.outcome

    def _value(self) -> Outcome:
        """It comes from Duals too, so that it is computed as the pullback will compute it."""
        job = dataclasses.replace(self._job, cotangents=[])
        tag = forward.new_tag(job, job.size, job.size + 1, self._options.dense_budget)
        return forward.columns(job, tag, job.size, job.size + 1).outcome

    def __call__(self, cotangent: Tree) -> tuple[Tree, ...]:
        job, options, outcome = self._job, self._options, self.outcome
        weights = read_tangent(outcome.structure, outcome.values, cotangent, "cotangent")
        with reporting() as doubts:
            if self._taped is not None:
                with gathering():  # a window that runs again has nothing new to say
                    wide = [g if g is None else widened(g) for g in weights]
                    parts = reverse.pull(self._taped, wide, options, last=False)
            else:
                check = functools.partial(require_same_form, outcome._replace(aux=None))
                again = dataclasses.replace(job, check=check, cotangents=weights)
                columns = Chunker(again, options.dense_budget, []).run(options, before=outcome)
                (parts,) = assembly.from_columns(job, columns).blocks
            doubts.extend(self._doubts)
            if all(np.isfinite(plain(y)).all() for y in outcome.values if doubts.conditional):
                doubts.weigh(map(plain, parts))
        return job.arranged(map(finished, parts, job.inputs))
