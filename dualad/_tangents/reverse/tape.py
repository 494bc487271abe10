"""The steps of one run, numbered in order, and cut into windows if they pass a budget."""

import itertools
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from dualad._tangents.lifetime import refuse_leftover
from dualad._tangents.numeric import Array, Operand, Shape
from dualad._tangents.reverse.constants import Constants
from dualad._tangents.reverse.steps import Step
from dualad._tangents.tangent import Listener
from dualad._types import SparseMatrix

_STEP_BYTES = 300  # what Python takes for one step, with its arrays left out
_UNCOUNTED = 1024  # scalar steps between two looks at the memory, or an eighth of a window
_NO_CONSTANTS = Constants()  # of every tape that is closed, and so keeps nothing

ScalarStep = tuple[Operand, int, Operand, int]  # a x + b y
Steps = dict[int, Step | ScalarStep]


class Question(NamedTuple):
    """A request for the sample of `number` times a node, to be answered after the run."""

    shape: Shape
    number: float
    listener: Listener


def parents_of(step: Step | ScalarStep) -> Sequence[int]:
    return (step[1], step[3]) if type(step) is tuple else step.parents()  # type: ignore[union-attr]


class Tape:
    """The steps of a run. A first run finds the `edges` of its windows, and keeps the last.

    A later run is given those edges, and keeps the windows that are `wanted`. Each window that was
    kept goes to `on_window` when it is complete. Steps are in a dict, so that threads may share it.
    """

    has_extreme = has_complex = has_steep = has_infinite = has_duals = False
    pushes_cheaply = True
    tangents: WeakValueDictionary[int, Any] | None = None  # the live ones, if they are wanted
    _keeping, _next_edge, _counted = True, math.inf, 0

    def __init__(
        self,
        budget: float,
        on_window: Callable[[int, Steps], None],
        edges: Iterable[int] | None = None,
        wanted: Callable[[int], bool] = lambda window: True,
    ) -> None:
        self.steps: Steps = {}
        self.tick = itertools.count(1).__next__
        self.edges: list[int] = []
        self.questions: dict[int, list[Question]] = {}
        self.discarders: list[int] = []  # threads whose steps are not kept
        self.sample: Callable[[int, Shape, bool], Array] = refuse_leftover  # of a node, right now
        self._budget, self.on_window, self._wanted = budget, on_window, wanted
        self._constants, self._room = Constants(), budget  # the room is for their arrays
        self._given = None if edges is None else itertools.chain(edges, itertools.repeat(math.inf))
        if edges is not None:
            self._open_window()
        self.schedule()

    def _open_window(self) -> None:
        self._keeping = self._wanted(len(self.edges))
        self._room = self._budget if self._given is None else math.inf
        self._next_edge = math.inf if self._given is None else next(self._given)

    def is_discarding(self) -> bool:
        return bool(self.discarders) and threading.get_ident() in self.discarders

    def keep(self, a: Array) -> Array:
        """`a` as it is now, for the very next step, whatever its owner writes to it later."""
        if self._keeping and not (self.discarders and self.is_discarding()):
            return self._constants.keep(a)
        return a

    def keep_sparse(self, matrix: Any) -> tuple[SparseMatrix, SparseMatrix]:
        """The same for a SciPy matrix, which comes back with its adjoint."""
        matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
        parts = [self.keep(x) for x in (matrix.data, matrix.indices, matrix.indptr)]
        key = hash((*map(id, parts), matrix.format, matrix.shape))
        if (known := self._constants.matrices.get(key)) is not None:
            return known[1]
        kept = type(matrix)(tuple(parts), shape=matrix.shape)
        pair = kept, kept.T.conj() if kept.dtype.kind == "c" else kept.T
        if parts[0] is not matrix.data:
            self._constants.matrices[key] = parts, pair
        return pair

    def push(self, step: Step, nbytes: int = 0, always: bool = False) -> int:
        """Number a step that holds `nbytes` apart from what `keep` gave it."""
        n = self.tick()
        if self._keeping:
            self.steps[n] = step
            if nbytes:
                self._constants.count(nbytes)
        if n >= self.next_check or self._constants.nbytes > self._room:
            self.check_window(n, always)
        return n

    def check_window(self, n: int, always: bool = False) -> None:
        """End the window if step n has filled it, and drop the steps that are not to be kept."""
        if not self._keeping:
            self.steps.clear()
        elif not always and self.is_discarding():
            self.steps.pop(n, None)
            self._constants.nbytes = self._counted
        if self._given is None:
            # One array is always let by, since no shorter window could do without it.
            overhead = _STEP_BYTES * len(self.steps)
            self._room = self._budget + self._constants.largest - overhead
        if n >= self._next_edge or self._constants.nbytes > self._room:
            self._turn(n)
        self.schedule(n)

    def schedule(self, n: int = 0) -> None:
        """Set `next_check`, the number from which a step must call `check_window`."""
        self._counted = self._constants.nbytes
        uncounted = min(_UNCOUNTED, self._budget / _STEP_BYTES / 8)
        self.next_check = 0 if self.discarders else min(n + uncounted, self._next_edge)

    def _turn(self, n: int) -> None:
        steps, kept, self.steps = self.steps, self._keeping, {}
        self._constants.next_window()
        self.edges.append(n)
        self._open_window()
        self.schedule(n)
        if kept:
            self.on_window(len(self.edges) - 1, steps)

    def close(self) -> None:
        """Free the steps, since Duals that outlive the run still refer to the tape."""
        self.steps, self.questions, self._constants = {}, {}, _NO_CONSTANTS
        self._keeping = False
        self._room = self._budget = self._next_edge = math.inf
        self.sample = self.on_window = refuse_leftover
