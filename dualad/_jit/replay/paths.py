"""One path through a function: a program, and the judgement of what its checks have counted."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np

from dualad._dual import Dual
from dualad._dual.context import state
from dualad._jit.capture.array import IN_A_RULE
from dualad._jit.capture.recorder import Recorder
from dualad._jit.capture.ties import OUT_OF_RANGE
from dualad._jit.derive.callees import Pulled, Pushed
from dualad._jit.derive.runs import NOT_FINITE
from dualad._jit.program import Check, Kind
from dualad._jit.reference import OtherPath
from dualad._jit.replay.capturing import Capture, Leaves, Piece
from dualad._jit.replay.runners import Runner
from dualad._jit.replay.steps import Step, as_buffers
from dualad._tangents.numeric import Array

_MOST_ACCEPTED = 1000
_MOST_OPEN = 4  # paths that differ only in the branches of rules
_SERIALS = itertools.count()


class Declined(Exception):
    """The program does not apply to these arguments, on account of this check if it is known."""


class Unsure(Exception):
    """The program has met ties in a new way. It comes with a check, the counts and the outputs."""


class Path:
    """`accepted` has the counts at which the interpreter has agreed with the program.

    Without twins, counts do not tell a harmless tie from another, so the program declines them. A
    step on Duals accepts no tie, since only the whole function can be judged.
    """

    def __init__(
        self,
        capture: Capture,
        leaves: Leaves,
        current: Recorder,
        piece: Piece | None,
        is_step: bool,
    ) -> None:
        self.written, self.size, self._build = capture.written, len(current.steps), capture.build
        self.serial = next(_SERIALS)
        self.minds_sharing = current.minds_sharing or bool(self.written)
        self.piece, self.tolerance = piece, current.tolerance
        self.is_slow = current.careful or current.needs_twins or current.is_closed
        self._has_opened = current.has_opened
        self._declines_ties = not (current.needs_twins or is_step)
        self._step = Step(piece.plain, piece.varying) if piece and is_step else None
        self._runner = Runner(capture, leaves, current.most_bytes)
        self.executable = executable = self._runner.executable
        self._checks, self._has_calls = executable.checks, bool(executable.calls)
        self.needs_the_interpreter = any(
            isinstance(c.callee, Pushed | Pulled) for c in executable.calls
        )
        self.decides = self._has_calls or any(
            c.reason not in (NOT_FINITE, OUT_OF_RANGE) for c in self._checks
        )
        self.accepted = {bytes(8 * len(self._checks)): None}  # in the order of their coming

    def outputs(self, leaves: Leaves) -> list[Array]:
        before = self._has_calls and (state.doubted, state.ties)
        try:
            outputs, counts = self._runner(leaves)
        except OtherPath as failure:  # the function itself will raise, if anything should
            raise Declined(self._first_check(*failure.args)) from None
        if before and before != (state.doubted, state.ties):
            if before[0] != state.doubted:
                raise Declined(self._first_check(counts))
            counts += np.int64(state.ties - before[1]).tobytes()  # which the calls have met
        if counts in self.accepted or self._is_conventional(counts):
            return outputs
        check = self._first_check(counts)
        if check and (check.kind is Kind.GUARD or self._declines_ties):
            raise Declined(check)
        raise Unsure(check, counts, outputs)

    def result(self, outputs: list[Array], leaves: Leaves, duals: Mapping[int, Dual]) -> object:
        """It also makes the function's writes to its arguments."""
        if duals and self._step:
            leaves = [duals.get(i, x) for i, x in enumerate(leaves)]
            outputs = as_buffers(self._step(leaves, outputs))
        for i, value in zip(self.written, outputs[-len(self.written) :]):
            leaves[i][...] = value
        return self._build(itertools.chain(outputs, leaves))

    def blame(self, check: Check | None) -> float:
        """How far it counts against opening rules that this check has declined. 1 is decisive."""
        if not self._has_opened:
            return 0
        if check and check.kind is Kind.GUARD:
            return (check.reason is IN_A_RULE) / _MOST_OPEN
        return 1  # a result has another shape, as the winners among some entries may

    def accept(self, counts: bytes) -> None:
        met = itertools.compress(self._checks, np.frombuffer(counts, np.int64))
        is_clear = not self._step and all(check.kind is not Kind.UNCLEAR for check in met)
        if is_clear and len(self.accepted) < _MOST_ACCEPTED:
            self.accepted[counts] = None

    def _first_check(self, counts: bytes) -> Check | None:
        place = (len(counts) - len(counts.lstrip(b"\0"))) // 8
        return self._checks[place] if place < len(self._checks) else None

    def _is_conventional(self, counts: bytes) -> bool:
        """Whether the only thing amiss is one step on its kink, as at the bound of an optimizer."""
        numbers = np.frombuffer(counts, np.int64)
        if len(met := numbers.nonzero()[0]) != 1:
            return False
        kind = self._checks[met[0]].kind if met[0] < len(self._checks) else None
        return (kind is Kind.KINK and not self._step) or (
            kind is Kind.NEAR and numbers[met[0]] == 1
        )
