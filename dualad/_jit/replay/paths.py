"""One path through a function: a program, and the judgement of what its checks have counted."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from dualad._dual import Dual
from dualad._dual.context import state
from dualad._jit.capture.recorder import Recorder
from dualad._jit.capture.ties import ON_A_TIE, OUT_OF_RANGE
from dualad._jit.derive.runs import NOT_FINITE
from dualad._jit.functions import SMALL_VALUE
from dualad._jit.program import Check, Kind
from dualad._jit.reference import OtherPath
from dualad._jit.replay.arguments import copies
from dualad._jit.replay.capturing import Capture, Leaves, Piece
from dualad._jit.replay.dead_zones import in_dead_zones
from dualad._jit.replay.runners import Runner
from dualad._jit.replay.steps import Places, Step, as_buffers

_MOST_ACCEPTED = 1000
_ROW = 512  # entries
_SMALL_VALUES = SMALL_VALUE * (2**18 - 1)  # their digit in a count
_SERIALS = itertools.count()


class Declined(Exception):
    """The program does not apply to these arguments, on account of this check if it is known."""


class Unsure(Exception):
    """The program has met ties in a new way. It comes with a check, the counts and the outputs."""


def nudged(x: Any, seed: int) -> Any:
    """Every entry of an array of floats is moved a little, zeros too."""
    waves = (2 + np.cos(np.arange(min(x.size, _ROW)) + seed)) * np.finfo(x.dtype).eps ** 0.5
    if x.size > _ROW:  # a cosine for each entry would take longer than most programs
        waves = np.outer(1 + np.sin(np.arange(x.size // _ROW + 1)) / 2, waves).ravel()[: x.size]
    return x + (x + (x == 0)) * waves.reshape(x.shape).astype(x.dtype, copy=False)


class Path:
    """`accepted` has the counts at which the interpreter has agreed with the program.

    A tie may be harmless only because it does not move, as k * t == 0 does not with k where t is 0.
    So counts come with the places of leaves that must be nudged without changing them.
    A step on Duals accepts no tie, since only the whole function can be judged.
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
        self.piece, self.tolerance, self.is_careful = piece, current.tolerance, current.careful
        self._step = Step(piece.plain, piece.varying) if piece and is_step else None
        self._runner = Runner(capture, leaves, current.most_bytes)
        self.executable = executable = self._runner.executable
        self._checks, self._has_calls = executable.checks, bool(executable.calls)
        self.decides = self._has_calls or any(
            c.reason not in (NOT_FINITE, OUT_OF_RANGE) for c in self._checks
        )
        self.ties = [i for i, check in enumerate(self._checks) if check.kind is not Kind.GUARD]
        regional = in_dead_zones(capture.program) if self.ties else set()
        self._regional = [i for i in self.ties if executable.counters[i] in regional]
        self.accepted: dict[tuple[bytes, Places], None] = {(bytes(8 * len(self._checks)), ()): None}

    def outputs(self, leaves: Leaves) -> list[Any]:
        before = self._has_calls and (state.doubted, state.ties)
        try:
            outputs, counts = self._runner(leaves)
        except OtherPath as failure:  # the function itself will raise, if anything should
            raise Declined(self._first_check(*failure.args)) from None
        if before and before != (state.doubted, state.ties):
            if before[0] != state.doubted:
                raise Declined(self._first_check(counts))
            counts += np.int64(state.ties - before[1]).tobytes()  # which the calls have met
        if (counts, ()) in self.accepted or self._is_conventional(counts):
            return outputs
        if any(own == counts and self._stay(counts, leaves, at) for own, at in [*self.accepted]):
            return outputs
        check = self._first_check(counts)
        raise (
            Declined(check)
            if check and check.kind is Kind.GUARD
            else Unsure(check, counts, outputs)
        )

    def result(self, outputs: list[Any], leaves: Leaves, duals: Mapping[int, Dual]) -> object:
        """It also makes the function's writes to its arguments."""
        if duals and self._step:
            leaves = [duals.get(i, x) for i, x in enumerate(leaves)]
            outputs = as_buffers(self._step(leaves, outputs))
        for i, value in zip(self.written, outputs[-len(self.written) :]):
            leaves[i][...] = value
        return self._build(itertools.chain(outputs, leaves))

    def accept(self, counts: bytes, leaves: Leaves) -> None:
        if self._step or len(self.accepted) >= _MOST_ACCEPTED:
            return
        places = tuple([i for i, x in enumerate(leaves) if np.result_type(x).kind in "fc"])
        if not self._stay(counts, leaves, places):
            places = tuple([i for i in places if self._stay(counts, leaves, (i,))])
            check = self._first_check(counts)
            is_unclear = (
                not places and check and check.reason is ON_A_TIE and check.kind is Kind.TIE
            )
            if is_unclear or not self._stay(counts, leaves, places):
                return
        # As on the diagonal of a table of distances. Small values are weighed by the program.
        regional = np.frombuffer(counts, np.int64)[self._regional] & ~_SMALL_VALUES
        is_always_so = len(places) == len(leaves) and not regional.any()
        self.accepted[counts, () if is_always_so else places] = None

    @np.errstate(all="ignore")
    def _stay(self, counts: bytes, leaves: Leaves, places: Places) -> bool:
        """Whether there are as many ties when these leaves are nudged."""
        moved = list(leaves)
        for i, x in zip(places, copies([leaves[i] for i in places])):
            array = np.asarray(x)
            array[...] = nudged(array, i)
            moved[i] = array if array is x else type(x)(array[()])
        try:
            found = self._runner(moved)[1]
        except OtherPath:
            return False
        return all(found[8 * i : 8 * i + 8] == counts[8 * i : 8 * i + 8] for i in self.ties)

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
