"""A function's linear steps in bounded memory: the last window, and a way to get the others."""

import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np

from dualad._errors import DerivativeLostError, not_deterministic
from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.direction import generic_direction, separate_directions
from dualad._tangents.forward.policy.tag import ForwardTag
from dualad._tangents.lifetime import Restart
from dualad._tangents.numeric import Array, Shape, finite, generic
from dualad._tangents.reverse.cotangents import Cotangents
from dualad._tangents.reverse.outline import outline
from dualad._tangents.reverse.pushed import Pushed
from dualad._tangents.reverse.sampler import Sampler
from dualad._tangents.reverse.sweep import push_through, sweep
from dualad._tangents.reverse.tag import ReverseTag
from dualad._tangents.reverse.tangent import Reverse
from dualad._tangents.reverse.tape import Question, Steps, Tape, parents_of
from dualad._tangents.reverse.zeros import Patch, ZeroCheck, Zeros, ZeroSearch, patch
from dualad._tangents.tangent import Tangent

Result = TypeVar("Result")
Output = tuple[int, float, Shape]  # a node, and the number that it is multiplied by
Run = Callable[[ReverseTag, list[Reverse]], tuple[Result, Sequence[Tangent | None]]]

_size_of = operator.attrgetter("size")


class _TooLateToSample(Restart):
    """A run wants samples, and has dropped a window of the steps that they come from."""


class TapedRun(Generic[Result]):
    """A function's steps, from `run`, which maps the inputs' tangents to the outputs'.

    It is called once, and again for each earlier window whenever the steps are wanted; `compare`
    then gets both results. What crosses the edge of a window is known by its step number.
    """

    result: Result
    _patches: dict[int, Patch] = {}
    _zeros: Zeros = {}

    def __init__(
        self,
        run: Run[Result],
        compare: Callable[[Result, Result], None],
        inputs: Sequence[Array],
        dense_budget: float,
        budget: float,
    ) -> None:
        self._run, self._compare, self._inputs = run, compare, inputs
        self._budget, self._dense_budget = budget, dense_budget
        self._size = sum(map(_size_of, inputs))
        # The directions along which runs take samples, by whether they are the separate ones.
        self._sampled: dict[bool, list[np.ndarray]] = {}

    def record(self, most_windows: float, may_switch: bool) -> bool:
        """Make the first run. Return False if it stops past `most_windows`, or at a rule's wish."""
        self._most_windows = most_windows
        while isinstance(questions := self._first_run(may_switch), _TooLateToSample):
            pass  # the next run samples from its start
        if isinstance(questions, Restart):
            return False
        edges, self._most_windows = self._tape.edges, math.inf
        self.windows = len(edges) + 1
        self.can_push = not edges and self._tape.pushes_cheaply
        if edges:
            self._survey(len(edges), self._steps)
        if self._tape.has_steep or questions:
            search = self._search(generic_direction(self._inputs), questions)
            self._patches, self._zeros = search.patches, self._confirmed(search.zeros)
            patch(self._steps, self._patches, self._zeros)
        return True

    def _search(
        self, direction: list[np.ndarray], questions: dict[int, list[Question]]
    ) -> ZeroSearch:
        search = ZeroSearch(direction, questions, self._last_use, self._tape.has_steep)
        if edges := self._tape.edges:
            self._again(lambda window: window < len(edges), search.take_through)
        search.take_through(self._steps)
        return search

    def _confirmed(self, zeros: Zeros) -> Zeros:
        """Those of the zeros of a sample that no input moves."""
        while zeros and any(map(np.any, slopes := self._slopes_of(zeros, 1.0))):
            with np.errstate(all="ignore"):  # each input that counts now moves them about as much
                direction = [
                    np.where(abs(g - other) < 1e-6 * abs(g), generic(np.shape(g)) / g.conj(), 0)
                    for g, other in zip(slopes, self._slopes_of(zeros, math.e))
                ]
            still = self._search(direction, {}).zeros if any(map(np.any, direction)) else zeros
            still = {n: np.intersect1d(zeros[n], still[n]) for n in zeros.keys() & still.keys()}
            if sum(map(len, still.values())) == sum(map(len, zeros.values())):
                break
            zeros = still
        return zeros

    def _slopes_of(self, zeros: Zeros, scale: float) -> list[np.ndarray]:
        check = ZeroCheck(zeros, self._tape, scale)
        for steps in self._backwards():
            check.take_through(steps)
        return check.slopes(generic_direction(self._inputs))

    def _first_run(self, may_switch: bool) -> dict[int, list[Question]] | Restart:
        """Run, and return the questions, or else the signal that cut the run short."""
        self._outlines: list[int] = []  # for each window, a hash of its steps
        self._last_use: dict[int, int] = {}  # of the nodes that a later window reads
        self._tape = tape = Tape(self._budget, self._survey)
        self._tag = tag = ReverseTag(self._size, self._dense_budget, tape)
        tag.may_switch_mode = may_switch
        try:
            self.result, self._outputs = self._record(tag)
            self._end, self._steps = tape.tick(), tape.steps
            return tape.questions
        except Restart as signal:
            if signal.tag is not tag:
                raise
            return signal.with_traceback(None)
        finally:
            tape.close()

    def widest(self, steps: Steps | None = None) -> int:
        """The most entries that an input or the result of a kept step has."""
        kept = list((self._steps if steps is None else steps).values())
        shapes = {x.shape for x in (*kept, *self._inputs) if not isinstance(x, tuple)}
        return max(map(math.prod, (*shapes, ())))

    def _record(self, tag: ReverseTag) -> tuple[Result, list[Output | None]]:
        tape, samplers = tag.tape, {}
        for separate, directions in self._sampled.items():
            samplers[separate], tape.tangents = Sampler(directions), weakref.WeakValueDictionary()

        def sample(node: int, shape: Shape, separate: bool) -> Array:
            if separate not in samplers:
                directions = (
                    separate_directions(self._inputs, self.widest(tape.steps))
                    if separate
                    else [move[..., None] for move in generic_direction(self._inputs)]
                )
                directions = self._sampled.setdefault(separate, directions)
                if tape.edges:
                    raise _TooLateToSample(tag)
                samplers.setdefault(separate, Sampler(directions))
            return samplers[separate].columns(tape.steps, node, shape)

        def on_window(window: int, steps: Steps) -> None:
            if samplers:
                if tape.tangents is None:
                    raise _TooLateToSample(tag)
                alive = [t for ref in tape.tangents.valuerefs() if (t := ref())]
                for sampler in samplers.values():
                    sampler.leave(steps, alive)
            use(window, steps)

        use, tape.on_window, tape.sample = tape.on_window, on_window, sample
        result, tangents = self._run(tag, list(map(tag.seed, self._inputs)))
        return result, list(map(_output, tangents))

    def _survey(self, window: int, steps: Steps) -> None:
        if window >= self._most_windows:
            raise Restart(self._tag)
        start = self._tape.edges[window - 1] if window else 0
        for n, step in steps.items():
            for parent in parents_of(step):
                if parent <= start:
                    self._last_use[parent] = n
        self._outlines.append(outline(steps))

    def _again(self, wanted: Callable[[int], bool], use: Callable[[Steps], None]) -> None:
        def on_window(window: int, steps: Steps) -> None:
            if outline(steps) != self._outlines[window]:
                differing.append(window)
            elif wanted(window):
                use(steps)

        differing: list[int] = []
        tape = Tape(
            self._budget, on_window, self._tape.edges, lambda w: bool(self._sampled) or wanted(w)
        )
        try:
            result, _ = self._record(ReverseTag(self._size, self._dense_budget, tape))
            if differing or tape.tick() != self._end:
                raise not_deterministic("The function", "took other steps or met other constants")
        finally:
            tape.close()
        self._compare(self.result, result)

    def _backwards(self) -> Iterator[Steps]:
        """Each window, last first."""
        yield self._steps
        for window in reversed(range(len(self._tape.edges))):
            found: list[Steps] = []
            self._again(window.__eq__, found.append)
            patch(found[0], self._patches, self._zeros)
            yield found.pop()

    def pull(
        self,
        batches: Sequence[tuple[Shape, Sequence[Array | None]]],
        last: bool,
        advance: Callable[[int], object] = int,
    ) -> list[list[Array]]:
        """Sweep from cotangents of the outputs to those of the inputs, which the caller owns.

        Each batch has a leading axis, or `()`, and an array or None for each output. If this is the
        `last` use of the steps, they are freed on the way. `advance` is told of each window.
        """
        sweeps = list(itertools.starmap(self._start, batches))
        for steps in self._backwards() if self.windows > 1 else (self._steps,):
            spent = last or steps is not self._steps
            for back in sweeps:
                sweep(steps, back, self._tape, spent and back is sweeps[-1])
            advance(1)
        return list(map(self._finish, sweeps))

    def _start(self, lead: Shape, cotangents: Sequence[Array | None]) -> Cotangents:
        back = Cotangents(lead, self._tape.has_infinite)
        for output, g in zip(self._outputs, cotangents):
            if output is None or g is None:
                continue
            if type(g) is np.float64 and math.isfinite(g):
                back.add(output[0], output[1] * float(g))
                continue
            back.careful = back.careful or not finite(g)
            self._tape.has_duals |= is_dual(g)
            self._tape.has_complex |= g.dtype.kind == "c"
            back.add_multiple(output[0], output[1], g, False)
        return back

    def _finish(self, back: Cotangents) -> list[Array]:
        if back.outer_products:
            back.add_all_outer_products()
        found = []
        for node, x in enumerate(self._inputs, 1):
            g = back.of.pop(node, None)
            if g is None:
                g = np.zeros(back.lead + x.shape)
            elif type(g) is float:
                g = np.float64(g)
            elif g.dtype.kind == "c" != x.dtype.kind:
                g = g.real.copy()
            elif node not in back.owned or not g.flags.c_contiguous:
                g = g.copy()
            found.append(g)
        for node, g in back.of.items():
            if node and np.any(plain(g) != 0):
                raise DerivativeLostError(
                    "A varying value that was computed inside a solver's callback has been kept "
                    "and used afterwards, but only its value was computed there. Compute it again "
                    "outside the callback, or keep dualad.stop_gradient(x) if it is meant as a "
                    "constant."
                )
        return found

    def push(self, tag: ForwardTag, seeds: Sequence[Tangent]) -> list[Tangent | None]:
        """Multiply forward tangents of the inputs out to those of the outputs, if `can_push`."""
        held = Pushed(tag, values_only=False)
        held.tangents.update(enumerate(seeds, 1))
        held.last_use = {output[0]: self._end for output in self._outputs if output}
        with np.errstate(all="ignore"):
            push_through(self._steps, held)
            return [o and held.tangent(o[0], o[2]).scale(o[1]) for o in self._outputs]


def _output(t: Tangent | None) -> Output | None:
    return (node, t.number, t.shape) if type(t) is Reverse and (node := t.node) else None
