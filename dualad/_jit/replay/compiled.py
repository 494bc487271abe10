"""A function with its programs: when to replay one, to capture another, and to give up."""

from __future__ import annotations

import functools
import operator
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

from dualad._dual.context import as_at_first, state
from dualad._errors import JitFallbackWarning, warn_user
from dualad._jit.derive.runs import NOT_FINITE
from dualad._jit.program import CannotCompile, Check, NotHere
from dualad._jit.replay.agreement import agrees
from dualad._jit.replay.arguments import Arguments, Named, copies
from dualad._jit.replay.effects import Watch, watching
from dualad._jit.replay.learning import (
    Leaked,
    NoGain,
    TooLarge,
    is_exposed,
    is_finite,
    learned,
    reason_for,
    require_no_effect,
    without_duals,
)
from dualad._jit.replay.paths import Declined, Path, Unsure
from dualad._jit.replay.state import State
from dualad._jit.replay.steps import any_compressed
from dualad._jit.replay.timing import is_slower
from dualad._tangents.numeric import Array

_MOST_FORMS, _MOST_PATHS = 64, 24  # of arguments, and through the function for each
_REVIEWED = 200  # replays
_AFTER_A_DOUBT = 5  # samples that are not watched, since that slows the many runs of a settling
_MOST_WAYS = 64  # that the samples of `vmap` take

# Each call that is not replayed adds to a debt, and each that is pays back 1.
_MOST_DEBT = 100
_REFUSED = 51  # for what no program can do, or a fifth of that if other paths are replayed
_CAPTURED, _STEPS_A_CALL = 3, 4000  # and 1 more for so many steps

_OTHER_FORMS = CannotCompile(
    "its arguments keep changing their shapes, dtypes, objects or Python ints. Pad arrays to one "
    "shape, and pass a number that changes as a float or an array"
)


class Entry:
    """The paths for one form of arguments, which hold while the state does."""

    def __init__(self, state: State, objects: Named, seconds: float) -> None:
        self.state, self.objects = state, objects  # which keep their ids while they are held
        self.paths: list[Path] = []
        self.sweeps: dict[tuple[object, ...], Any] = {}  # what `vmap` has made of the paths
        self.seconds = seconds  # that the function itself has taken
        self.dead_ends: set[object] = set()  # checks that have led where no program can go
        self.wait = 0  # calls that must miss before another path is worth compiling
        self.replays = 0  # of paths that need the interpreter
        self.is_slower = False  # whether a program would be

    def prefer(self, path: Path) -> None:
        """The last path is the likeliest to be the next. A slow one would hide a quicker one."""
        paths = [path, *(other for other in self.paths if other is not path)]
        self.paths = sorted(paths, key=lambda path: path.is_slow)


@functools.lru_cache(maxsize=32)
def shared_entries(codes: Hashable) -> dict[object, Entry]:
    """For local functions, which are made anew each time and have only their code in common."""
    return {}


class Compiled:
    """With no `f`, the function is the first of the arguments. With no `name`, nothing warns."""

    def __init__(
        self,
        name: str | None,
        f: Callable[..., object] | None,
        entries: dict[object, Entry],
        as_pieces: bool = False,
    ) -> None:
        self._name, self._as_pieces = name, as_pieces
        self._f: Callable[..., object] = operator.call if f is None else f
        self.entries, self._lock = entries, threading.Lock()
        self.has_given_up = self.has_met_duals = self._has_warned = False
        self._debt = 0

    def __call__(self, given: Arguments) -> object:
        if self.has_given_up or (given.duals and not given.order):
            return self.run(given)
        entry, miss = self.entry_for(given)
        if entry and entry.state.tests_identity and given.has_repeats():
            return self.run(given)
        path, unsure, outputs, blame = None, None, list[Array](), 0.0
        for candidate in entry.paths if entry and not entry.is_slower else ():
            if given.duals and state.watchers and candidate.decides:
                return self.run(given)  # a solver must see the comparisons made
            if (
                candidate.minds_sharing
                and entry
                and is_exposed(candidate, given.leaves, entry.state.arrays)
            ):
                return self.run(given)
            try:
                outputs, path = candidate.outputs(given.leaves), candidate
                break
            except Declined as declined:
                miss = miss or reason_for(*declined.args)
                blame += candidate.blame(*declined.args)
            except Unsure as signal:
                unsure = functools.partial(self._judge, given, candidate, *signal.args)
                break
        # Where a job's first run had no program yet, its other runs must do without one too.
        # A step takes dense tangents, so it is of no use to those that are stored far more cheaply.
        if given.duals:
            if not as_at_first(bool(path) and not any_compressed(given.duals.values())) and path:
                return self.run(given)
        if entry and path:
            self._debt -= self._debt > 0
            if miss:
                entry.prefer(path)
            if path.needs_the_interpreter:
                self._review(given, entry, path)
            return path.result(outputs, given.leaves, given.duals)
        if self._has_warned or (entry and entry.is_slower):
            return self.run(given)
        if unsure:
            return unsure()
        if not self._lock.acquire(blocking=False):
            return self.run(given)
        try:
            return self._learn(given, entry, miss, blame >= 1) if entry else self._meet(given, miss)
        finally:
            self._lock.release()

    def _review(self, given: Arguments, entry: Entry, path: Path) -> None:
        """Time a program again, once it has served so often that a few more runs do not count."""
        entry.replays += 1
        if entry.replays == _REVIEWED and entry.paths == [path]:
            if is_slower(path, self._f, given, given.leaves, entry.state, entry.seconds, True):
                entry.is_slower, entry.paths = True, []

    def entry_for(self, given: Arguments) -> tuple[Entry | None, CannotCompile | None]:
        """One whose state still holds, or else what has changed."""
        if (entry := self.entries.get(given.form)) is None or entry.is_slower:
            return entry, None
        if changed := entry.state.change():
            return None, CannotCompile(f"`{changed}` keeps changing. Pass it as an argument")
        if watching.current:
            watching.current.codes |= entry.state.codes
        return entry, None

    def run(self, given: Arguments) -> object:
        args, kwargs = given.tree
        return self._f(*args, **kwargs)

    def repay(self, calls: int) -> None:
        """For samples that a sweep has taken. They make up for as many others of their batch."""
        self._debt = min(max(self._debt - calls, -calls), self._debt)

    def _owe(self, debt: int, reason: CannotCompile) -> None:
        self._debt += debt
        if self._debt > _MOST_DEBT and not self._has_warned:
            self._has_warned = True
            if not (state.script and any(state.script[0])):  # or else the job needs its paths again
                self.has_given_up, self.entries = True, {}
            if self._name:
                warning = JitFallbackWarning(f"{self._name} runs uncompiled: {reason.args[0]}")
                warn_user(warning, *reason.args[1:])

    def _judge(
        self, given: Arguments, path: Path, check: Check, counts: bytes, outputs: list[Array]
    ) -> object:
        doubts, got = state.doubted, path.result(outputs, copies(given.leaves), {})
        result = self.run(given)
        if doubts == state.doubted and agrees(got, without_duals(result), path.tolerance):
            path.accept(counts)
        self._owe(1, reason_for(check))
        return result

    def _meet(self, given: Arguments, miss: CannotCompile | None) -> object:
        """Run the function, and note the state that it leaves."""
        start, result = time.thread_time(), self.run(given)
        seconds, old = time.thread_time() - start, self.entries.pop(given.form, None)
        roots = [("the function", self._f), *given.objects]
        now = State(roots, given.codes | (old.state.codes if old else {}))
        if now.has_duals:
            self.has_met_duals = True
            return result
        self.entries[given.form] = Entry(now, roots, seconds)
        if len(self.entries) > _MOST_FORMS:
            self.entries.pop(next(iter(self.entries)), None)
        self._owe(1, miss or _OTHER_FORMS)
        return result

    def _learn(
        self, given: Arguments, entry: Entry, miss: CannotCompile | None, is_closed: bool
    ) -> object:
        """Run the function, and capture it too if that run changes nothing."""
        debt, reason = 1, miss or _OTHER_FORMS
        entry.wait -= 1
        is_full = len(entry.paths) >= (_MOST_WAYS if self._as_pieces else _MOST_PATHS)
        if is_full or reason.args in entry.dead_ends or entry.wait >= 0:
            result = self.run(given)
            self._owe(debt, reason)
            return result
        leaves, watch, doubts = copies(given.leaves), Watch(), state.doubted
        result = watch.run(functools.partial(self.run, given))
        try:
            require_no_effect(given, entry.state, watch)
            if not watch.codes.keys() <= entry.state.codes.keys():
                entry.state = State(entry.objects, entry.state.codes | watch.codes)
                if entry.state.has_duals:
                    self.entries.pop(given.form, None)
            elif doubts != state.doubted or (
                reason.args[0] is NOT_FINITE and not is_finite(result)
            ):
                reason = miss or reason_for(None)
                entry.wait = _AFTER_A_DOUBT * bool(self._as_pieces and entry.paths)
            elif path := learned(
                self._f,
                given,
                leaves,
                entry.state,
                result,
                self._as_pieces,
                entry.seconds,
                is_closed,
            ):
                entry.prefer(path)
                debt = _CAPTURED + min(path.size // _STEPS_A_CALL, _MOST_DEBT // 2)
                entry.wait = sum(other.size for other in entry.paths[1:]) // _STEPS_A_CALL
        except NoGain:
            entry.is_slower, entry.paths = True, []
        except TooLarge as refusal:
            debt, reason = _MOST_DEBT + 1, refusal
        except CannotCompile as refusal:
            entry.dead_ends.update([miss.args] if miss and entry.paths else [])
            is_local = entry.paths or type(refusal) is NotHere
            debt, reason = _REFUSED // (5 if is_local else 1), refusal
            result = self.run(given) if isinstance(refusal, Leaked) else result
        self._owe(debt, reason)
        return result
