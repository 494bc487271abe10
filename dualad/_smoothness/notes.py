"""The doubts of one call of a transform, and the runs that it makes to settle them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from dualad._dual import plain, tags_on
from dualad._dual.context import state
from dualad._dual.decisions import TINY
from dualad._dual.observers import Notes
from dualad._errors import DerivativeLostError
from dualad._smoothness.doubts import Doubt, Kind, Line, users_line
from dualad._smoothness.neighbourhood import FIRST_STEP, Neighbourhood, Reading
from dualad._smoothness.runs import Run
from dualad._smoothness.settling import SHORTCUTS, Verdict, settle
from dualad._tangents import ForwardTag, Tag
from dualad._tangents.numeric import Array, widened
from dualad._transforms.drivers.determinism import require_same
from dualad._transforms.drivers.forward import stacks
from dualad._transforms.evaluation import seeded
from dualad._transforms.job import Derivatives, Job

_FAINT = 1e-8  # what moves less than this with the inputs may be the rounding error of a residual
_FREE, _LONGER = 10_000, 100  # comparisons of a run nearby, and its multiple of earlier runs'
_ONLY_IF_NOT_FINITE = Kind.NAN, Kind.VECTORS, Kind.NOISE

Again = Callable[[Job], Derivatives]


class Doubts(Notes):
    """The first doubt of each kind at each line, with the reach of the value that it is about."""

    ignored: frozenset[Kind] = frozenset()
    comparisons = 0
    last_test: Line | None = None  # in a run nearby, which is what has made it raise, if any has
    has_tiny_input = False  # which a threshold has taken for zero, and so does settling
    most_comparisons: float | None = None  # of a run nearby, where a loop may never end
    paused_in: int | None = None  # the thread in which a transform inside is making runs nearby

    @functools.cached_property
    def _found(self) -> dict[tuple[Kind, Line], tuple[Doubt, float]]:
        return {}

    @functools.cached_property
    def _warnings(self) -> dict[Line, Doubt]:
        """Those that are due, from this transform and the ones inside it."""
        return {}

    @functools.cached_property
    def _vectors(self) -> list[np.ndarray]:
        return []

    @functools.cached_property
    def _unbounded(self) -> dict[int, np.ndarray]:
        """For the outputs of a tape, where forward mode would give no finite derivative."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "inputs": ()}

    def inner(self, inputs: Sequence[Array]) -> Doubts:
        notes = Doubts(inputs)
        notes.ignored = self.ignored
        return notes

    def observer(self, tag: Tag) -> Any:
        if self.most_comparisons:
            tag.tells_every_comparison = True
        return Run(self)

    def count_comparison(self) -> None:
        self.comparisons += 1
        self.last_test = users_line() if self.most_comparisons else None
        if self.most_comparisons and self.comparisons > self.most_comparisons:
            raise ArithmeticError("A loop does not end at this point.")

    def add(self, doubt: Doubt, reach: float = math.inf) -> None:
        if doubt.kind not in self.ignored:
            doubt, known = self._found.get(doubt[:2], (doubt, 0))
            self._found[doubt[:2]], self.is_blank = (doubt, max(reach, known)), False

    def tolerate(self, reach: float) -> None:
        """The function has taken this much for zero, as a loop does that has converged."""
        for key, (_, own) in list(self._found.items()):
            if own < min(reach, _FAINT):
                self._found.pop(key, None)

    def doubt(self, message: str) -> None:
        self.add(Doubt(Kind.SPECIAL, users_line(), message))

    def explain_nan(self, message: str, vectors: np.ndarray | None = None) -> None:
        self.add(Doubt(Kind.NAN if vectors is None else Kind.VECTORS, users_line(), message))
        if vectors is not None:
            self._vectors.append(vectors)

    def note_output(self, i: int, sample: np.ndarray) -> None:
        self._unbounded[i] = ~np.isfinite(sample)

    def _hides_a_slope(self, job: Job, found: Derivatives) -> bool:
        """Whether a sweep has lost such a derivative, as a product with zeros makes it do."""
        weights = job.cotangents or [np.ones(())] * len(found.outcome.values)
        pairs = [(where, weights[i]) for i, where in self._unbounded.items() if where.any()]
        if not any((where & (plain(g) != 0)).any() for where, g in pairs if g is not None):
            return False
        arrays = [found.blocks.data] if job.sparse else _blocks_of(found)
        return all(np.isfinite(plain(x)).all() for x in arrays)

    def extend(self, other: Self) -> None:
        if not other.is_blank:
            for doubt, reach in other._found.values():
                self.add(doubt, reach)
            self._vectors.extend(other._vectors)
            self._unbounded.update(other._unbounded)
            self.has_tiny_input |= other.has_tiny_input
            self._warnings.update(other._warnings)
            self.is_blank = False

    def adjourn(self) -> None:
        if not self.is_blank:
            state.doubted += bool(self.kinds - {*_ONLY_IF_NOT_FINITE})
            self._warn()

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset() if self.is_blank else frozenset(kind for kind, _ in self._found)

    def conclude(self, job: Job, found: Derivatives, again: Again) -> Derivatives:  # type: ignore[override]
        doubts = [doubt for doubt, _ in self._found.values()]
        is_spoiled = _is_spoiled(job, found, Kind.NOISE in self.kinds, self._vectors)
        if not (is_spoiled or self._hides_a_slope(job, found)):
            doubts = [doubt for doubt in doubts if doubt.kind not in _ONLY_IF_NOT_FINITE]
        if doubts and job.size:
            state.doubted += 1
            # A root that a sweep gave no weight is mended if it can be, and else truly unused.
            is_unused = not is_spoiled and all(doubt.kind is Kind.NAN for doubt in doubts)
            excused = [DerivativeLostError] if is_unused else []
            with np.errstate(all="ignore"), _outer_ones_paused(), contextlib.suppress(*excused):
                found = self._settled(job, found, again, doubts)
        self._warn()
        return found

    def _settled(
        self, job: Job, found: Derivatives, again: Again, doubts: list[Doubt]
    ) -> Derivatives:
        found = found._replace(outcome=found.outcome.copied())  # other runs may write to them
        counts: list[int] = []
        checks: set[Line | None] = set()

        def read(inputs: list[Array], step: float) -> Reading:
            with quiet(inputs, step) as notes:
                notes.most_comparisons = _FREE + _LONGER * max(counts, default=math.inf)
                try:
                    there = again(dataclasses.replace(job, inputs=inputs))
                except Exception:
                    checks.add(notes.last_test)
                    raise
            counts.append(notes.comparisons)
            _hand_outward(doubts, _blocks_of(there), self.has_tiny_input)
            return Reading(_blocks_of(there), outputs_of(job, there), notes.kinds, notes._vectors)

        here = Reading(_blocks_of(found), outputs_of(job, found), self.kinds)
        by_value = [i for i, row in enumerate(() if job.sparse else found.blocks) for _ in row]
        owners, zero = by_value if job.cotangents is None else None, TINY * self.has_tiny_input
        around = Neighbourhood(job.inputs, _moving(job), read, here, owners, zero)
        around.checks = checks
        try:
            verdict = settle(around, doubts, functools.partial(_slope_along, job))
        finally:
            # Whatever the function leaves behind must belong to the point itself.
            with quiet(job.inputs, 0.0):
                require_same(found.outcome, again(job).outcome)
        self._warnings.update({doubt.line: doubt for doubt in verdict.warnings})
        if verdict.mended is not None and self.kinds - {Kind.TIES, Kind.SIDES}:
            _hand_outward([doubts[0]._replace(kind=Kind.MENDED)], [verdict.mended])
        return _mended(job, found, around, verdict)

    def _warn(self) -> None:
        """Only the outermost transform warns, once for each line."""
        due = vars(self).pop("_warnings", {})
        if state.notes is None:
            for doubt in due.values():
                doubt.warn()
        elif due:
            state.notes._warnings.update(due)
            state.notes.is_blank = False


@contextlib.contextmanager
def _outer_ones_paused() -> Iterator[None]:
    """To the transforms around one that settles, its runs nearby would look like a search."""
    paused, notes = [], state.notes
    while isinstance(notes, Doubts) and notes.paused_in is None:
        paused.append(notes)
        notes.paused_in, notes = threading.get_ident(), notes.outer
    try:
        yield
    finally:
        for notes in paused:
            notes.paused_in = None


def quiet(inputs: Sequence[Array], step: float) -> Doubts:
    """Return the notes of a run nearby, which are never concluded, so that nothing warns.

    Very close to the point, everything seems to lie within a narrow piece.
    """
    notes = Doubts(inputs)
    outer = state.notes.ignored if isinstance(state.notes, Doubts) else frozenset()
    notes.ignored = outer | SHORTCUTS if 0 < abs(step) < FIRST_STEP / 2**10 else outer
    return notes


def outputs_of(job: Job, found: Derivatives) -> list[Array]:
    """The outputs whose derivatives were taken."""
    values = found.outcome.values
    if job.cotangents is None:
        return [np.array(plain(x)) for x in values]
    pairs = zip(values, job.cotangents)
    return [np.asarray(plain(x))[np.asarray(plain(g)) != 0] for x, g in pairs if g is not None]


def _blocks_of(found: Derivatives) -> Any:
    return found.blocks if hasattr(found.blocks, "tocoo") else [x for r in found.blocks for x in r]


def _is_spoiled(job: Job, found: Derivatives, by_infinity: bool, vectors: list[np.ndarray]) -> bool:
    """Whether a finite value, other than the `vectors`, has a slope that is NaN, or infinite."""

    def is_bad(x: Array) -> np.ndarray:
        return ~np.isfinite(plain(x)) if by_infinity else np.isnan(plain(x))

    values = [np.isfinite(x) for x in outputs_of(job, found)]
    for i, x in enumerate(found.outcome.values if job.cotangents is None else ()):
        values[i] &= not any(np.may_share_memory(plain(x), meant) for meant in vectors)
    if job.sparse:
        matrix = found.blocks.tocoo()
        rows = matrix.row[is_bad(matrix.data)]
        return bool(rows.size and np.concatenate([*map(np.ravel, values)])[rows].any())
    if job.cotangents is not None:
        values = [np.bool_(all(map(np.all, values)))]
    rows = zip(values, found.blocks)
    return any(is_bad(block)[finite].any() for finite, row in rows for block in row)


def _moving(job: Job) -> list[Array | bool]:
    """For each input, the entries in which the derivative is taken."""
    if job.tangents is None:
        return [True] * len(job.inputs)
    return [
        d is not None and (np.asarray(plain(d)) != 0).any(tuple(range(d.ndim - x.ndim)))
        for x, d in zip(job.inputs, job.tangents)
    ]


def _slope_along(job: Job, inputs: list[Array], direction: list[np.ndarray]) -> np.ndarray:
    tag = ForwardTag(1)
    duals = (seeded(x, tag.given(widened(v)[..., None])) for x, v in zip(inputs, direction))
    with quiet(inputs, FIRST_STEP):
        outcome = dataclasses.replace(job, inputs=inputs).run(tag, duals)
    slopes = [data[..., 0] for data in stacks(outcome, 1)]
    found = Derivatives(outcome._replace(values=slopes), [])
    return np.concatenate([np.zeros(0), *map(np.ravel, outputs_of(job, found))])


def _hand_outward(doubts: list[Doubt], blocks: Any, has_tiny_input: bool = False) -> None:
    """Only the numbers of a derivative are settled, so the transforms around it settle theirs."""
    arrays = [blocks.data] if hasattr(blocks, "tocoo") else blocks
    for tag in {tag for x in arrays for tag in tags_on(x) if tag.observer}:
        for doubt in doubts:
            tag.observer.notes.add(doubt)
        tag.observer.notes.has_tiny_input |= has_tiny_input


def _mended(job: Job, found: Derivatives, around: Neighbourhood, verdict: Verdict) -> Derivatives:
    if verdict.mended is None:
        return found
    blocks = around.rebuilt(verdict.mended)
    if job.sparse:
        return found._replace(blocks=blocks)
    parts = iter(blocks)
    return found._replace(blocks=[[next(parts) for _ in row] for row in found.blocks])
