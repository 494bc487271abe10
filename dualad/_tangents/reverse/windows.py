"""A function's linear steps in bounded memory: the last window, and a way to get the others."""

import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from dualad._errors import DerivativeLostError, not_deterministic
from dualad._tangents.direction import generic_direction, separate_directions
from dualad._tangents.forward.policy.tag import ForwardTag
from dualad._tangents.numeric import Array, Shape, finite, generic, is_dual, raw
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
Run = Callable[[ReverseTag, list[Reverse]], tuple[Result, Sequence[Tangent | None]]]


class _Interruption(BaseException):
    def __init__(self, tape: Tape) -> None:
        self.tape = tape


class _TooLateToSample(_Interruption):
    pass


class _Overflow(_Interruption):
    pass


class TooManyWindows(Exception):
    """Raised by a `TapedRun` once its function has been stopped."""


class TapedRun(Generic[Result]):
    """`run` calls the function with these tangents for `inputs`, and returns its outputs' too.

    It is called once, and again for each earlier window whenever the steps are wanted; `compare`
    then gets both results. What crosses the edge of a window is known by its step number.
    """

    def __init__(
        self,
        run: Run[Result],
        compare: Callable[[Result, Result], None],
        inputs: Sequence[Array],
        dense_budget: float,
        budget: float,
        most_windows: float = math.inf,
    ) -> None:
        self._most_windows = most_windows
        self._run, self._compare, self._budget = run, compare, budget
        self._size, self._dense_budget = sum(x.size for x in inputs), dense_budget
        self._inputs = [(x.shape, x.dtype.kind == "c") for x in inputs]
        self._direction = functools.partial(generic_direction, inputs)
        self._patches: dict[int, Patch] = {}
        self._zeros: Zeros = {}
        self._separate = functools.partial(separate_directions, inputs)
        # The directions along which runs take samples, by whether they are the separate ones.
        self._sampled: dict[bool, list[np.ndarray]] = {}
        while (questions := self._first_run()) is None:
            pass
        edges, self._most_windows = self._tape.edges, math.inf
        if edges:
            self._survey(len(edges), self._steps)
        if self._tape.has_steep or questions:
            search = self._search(self._direction(), questions)
            self._patches, self._zeros = search.patches, self._confirmed(search.zeros)
            patch(self._steps, self._patches, self._zeros)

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
        for steps, _ in self._backwards():
            check.take_through(steps)
        return check.slopes(self._direction())

    def _first_run(self) -> dict[int, list[Question]] | None:
        """What it asked, or None if it has windows and must take samples from its start."""
        self._outlines: list[int] = []  # for each window, a hash of its steps
        self._last_use: dict[int, int] = {}  # of the nodes that a later window reads
        self._tape = tape = Tape(self._budget, self._survey)
        try:
            self.result, outputs = self._record(tape)
            self._outputs = [(t.node, t.number, t.shape) if t else None for t in outputs]
            self._end, self._steps = tape.tick(), tape.take()
            return tape.questions
        except _Interruption as signal:
            if signal.tape is not tape:
                raise
            if isinstance(signal, _Overflow):
                raise TooManyWindows from None
            return None
        finally:
            tape.close()

    @property
    def windows(self) -> int:
        return len(self._tape.edges) + 1

    @property
    def can_push(self) -> bool:
        return self.windows == 1 and self._tape.pushes_cheaply

    def widest(self) -> int:
        """The most entries that an input or the result of a kept step has."""
        return self._widest(self._steps)

    def _widest(self, steps: Steps) -> int:
        shapes = {step.shape for step in list(steps.values()) if not isinstance(step, tuple)}
        return max(int(np.prod(shape)) for shape in (*shapes, *(s for s, _ in self._inputs), ()))

    def _record(self, tape: Tape) -> tuple[Result, list[Any]]:
        tag = ReverseTag(self._size, self._dense_budget, tape)
        samplers = {kind: Sampler(directions) for kind, directions in self._sampled.items()}
        tape.tangents = weakref.WeakValueDictionary() if samplers else None

        def sample(node: int, shape: Shape, separate: bool) -> Array:
            if separate not in samplers:
                directions = (
                    self._separate(self._widest(tape.steps))
                    if separate
                    else [move[..., None] for move in self._direction()]
                )
                directions = self._sampled.setdefault(separate, directions)
                if tape.edges:
                    raise _TooLateToSample(tape)
                samplers.setdefault(separate, Sampler(directions))
            return samplers[separate].columns(tape.steps, node, shape)

        def on_window(window: int, steps: Steps) -> None:
            if samplers:
                if tape.tangents is None:
                    raise _TooLateToSample(tape)
                alive = [t for ref in tape.tangents.valuerefs() if (t := ref())]
                for sampler in samplers.values():
                    sampler.leave(steps, alive)
            use(window, steps)

        use, tape.on_window, tape.sample = tape.on_window, on_window, sample
        result, outputs = self._run(tag, [tag.seed(*form) for form in self._inputs])
        return result, [t if isinstance(t, Reverse) and t.node else None for t in outputs]

    def _survey(self, window: int, steps: Steps) -> None:
        if window >= self._most_windows:
            raise _Overflow(self._tape)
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
            result, _ = self._record(tape)
            if differing or tape.tick() != self._end:
                raise not_deterministic("The function", "took other steps or met other constants")
        finally:
            tape.close()
        self._compare(self.result, result)

    def _backwards(self) -> Iterator[tuple[Steps, bool]]:
        """Each window, last first, and whether it was made just now."""
        yield self._steps, False
        for window in reversed(range(len(self._tape.edges))):
            found: list[Steps] = []
            self._again(window.__eq__, found.append)
            patch(found[0], self._patches, self._zeros)
            yield found.pop(), True

    def pull(
        self,
        batches: Sequence[tuple[Shape, Sequence[Array | None]]],
        last: bool,
        advance: Callable[[int], object],
    ) -> list[list[Array | None]]:
        """From cotangents of the outputs to owned ones of the inputs, with None for zero.

        Each batch has a leading axis, or `()`, and an array for each output. If this is the `last`
        use of the steps, they are freed on the way.
        """
        sweeps = [self._start(lead, cotangents) for lead, cotangents in batches]
        for steps, fresh in self._backwards():
            with np.errstate(all="ignore"):
                for back in sweeps:
                    sweep(steps, back, self._tape, (last or fresh) and back is sweeps[-1])
            advance(1)
        return [self._finish(back) for back in sweeps]

    def _start(self, lead: Shape, cotangents: Sequence[Array | None]) -> Cotangents:
        back = Cotangents(lead, self._tape.has_infinite)
        for output, g in zip(self._outputs, cotangents):
            if output is not None and g is not None:
                back.careful = back.careful or not finite(g)
                self._tape.has_duals |= is_dual(g)
                self._tape.has_complex |= g.dtype.kind == "c"
                back.add_multiple(
                    output[0], output[1], float(g) if type(g) is np.float64 else g, False
                )
        return back

    def _finish(self, back: Cotangents) -> list[Array | None]:
        back.add_all_outer_products()
        found: list[Array | None] = []
        for node, (_, is_complex) in enumerate(self._inputs, 1):
            g = back.of.pop(node, None)
            if g is not None:
                g = np.float64(g) if type(g) is float else g
                if g.dtype.kind == "c" and not is_complex:
                    g = g.real.copy()
                elif node not in back.owned or not g.flags.c_contiguous:
                    g = g.copy()
            found.append(g)
        if any(node and np.any(raw(g) != 0) for node, g in back.of.items()):
            raise DerivativeLostError(
                "A varying value that was computed inside a solver's callback has been kept and "
                "used afterwards, but only its value was computed there. Compute it again outside "
                "the callback, or keep dualad.stop_gradient(x) if it is meant as a constant."
            )
        return found

    def push(self, tag: ForwardTag, seeds: Sequence[Tangent]) -> list[Tangent | None]:
        """From forward tangents of the inputs to those of the outputs, if `can_push`."""
        held = Pushed(tag, values_only=False)
        held.tangents.update(enumerate(seeds, 1))
        held.last_use = {output[0]: self._end for output in self._outputs if output}
        with np.errstate(all="ignore"):
            push_through(self._steps, held)
            return [o and held.tangent(o[0], o[2]).scale(o[1]) for o in self._outputs]
