"""The function that `vjp` returns."""

import dataclasses
import functools

from dualad._dual import own_copy
from dualad._dual.observers import new_notes
from dualad._tangents import TapedRun
from dualad._tangents.numeric import widened
from dualad._transforms.directional import finished, read_tangent
from dualad._transforms.drivers import assembly, forward, modes, reverse
from dualad._transforms.drivers.chunks import Chunker
from dualad._transforms.drivers.determinism import require_same_form
from dualad._transforms.evaluation import Outcome, Tree
from dualad._transforms.job import Derivatives, Job
from dualad._transforms.options import Options


class Pullback:
    def __init__(self, job: Job, options: Options) -> None:
        job.inputs = [own_copy(x) for x in job.inputs]
        self._job, self._options = job, options
        with new_notes(job.inputs) as self._notes:
            self._taped = modes.record(job, options)
            self.outcome = (self._taped.result if self._taped else self._value()).copied()
        self._notes.adjourn()
        if self._taped:
            self._taped.result = self.outcome

    def _value(self) -> Outcome:
        """Compute the value on Duals with no seeds, just as the pullback will compute it."""
        job = dataclasses.replace(self._job, cotangents=[])
        tag = forward.new_tag(job, job.size, job.size + 1, self._options.dense_budget)
        return forward.columns(job, tag, job.size, job.size + 1).outcome

    def __call__(self, cotangent: Tree) -> tuple[Tree, ...]:
        outcome = self.outcome
        weights = read_tangent(outcome.structure, outcome.values, cotangent, "cotangent")
        check = functools.partial(require_same_form, outcome._replace(aux=None))
        job = dataclasses.replace(self._job, check=check, cotangents=weights)
        with new_notes(job.inputs) as notes:
            found = _pulled(job, self._taped, self._options, outcome)
        notes.extend(self._notes)
        if not notes.is_blank:
            found = notes.conclude(job, found, self._anew)
        return job.arranged(map(finished, found.blocks[0], job.inputs))

    def _anew(self, job: Job) -> Derivatives:
        """The same pullback at other inputs."""
        options = dataclasses.replace(self._options, progress=False)
        return _pulled(job, self._taped and modes.record(job, options), options, None)


def _pulled(
    job: Job, taped: TapedRun[Outcome] | None, options: Options, before: Outcome | None
) -> Derivatives:
    """Sweep the tape. Without one, run the function again, which must give what it did `before`."""
    if taped is None:
        chunker = Chunker(job, options.dense_budget, [] if before else [""])
        return assembly.from_columns(job, chunker.run(options, before=before))
    wide = [g if g is None else widened(g) for g in job.cotangents or ()]
    return Derivatives(taped.result, [reverse.pull(taped, wide, options, last=False)])
