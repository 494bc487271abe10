"""A function with its programs: when to replay one, when to capture another, and when to give up."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

import dualad._jit.derive.transforms
import dualad._jit.lowering  # noqa: F401  # both register how calls are captured
from dualad._dual.context import state
from dualad._errors import JitFallbackWarning, warn_user
from dualad._jit.capture.recorder import NeedsCare, Recorder
from dualad._jit.program import CannotCompile, Check
from dualad._jit.replay.agreement import agrees
from dualad._jit.replay.arguments import Arguments
from dualad._jit.replay.effects import Watch
from dualad._jit.replay.paths import Declined, Leaves, Path, Unsure, captured
from dualad._jit.replay.state import State

_MOST_FORMS, _MOST_PATHS = 64, 16  # of arguments, and through the function for each

# Each call that is not replayed adds to a debt, and each that is pays back 1.
_MOST_DEBT = 100
_REFUSED = 51  # the function has done what no program can
_CAPTURED = 3  # and 1 more for so many steps:
_STEPS_A_CALL = 4000

_OTHER_FORMS = (
    "its arguments keep changing their shapes, dtypes, objects or Python ints. Pad arrays to one "
    "shape, and pass a number that changes as a float or an array"
)
_OTHER_RESULT = (
    "its program does not give its result, so it must depend on something hidden, such as a "
    "random number or a test of `type`. Pass that in as an argument"
)


class Entry:
    """The paths for one form of arguments, which hold while the state does."""

    def __init__(self, state: State, objects: list[object]) -> None:
        self.state, self.objects = state, objects  # which keep their ids while they are held
        self.paths: list[Path] = []


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Steps are many small objects with no cycles, which the collector would search in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _reason(check: Check | None) -> CannotCompile:
    return (
        CannotCompile(check.reason, check.line)
        if check
        else CannotCompile(
            "a call from its program keeps failing, or meets a point that the interpreter must judge"
        )
    )


def _copies(leaves: Leaves) -> list[object]:
    """With the same strides."""

    def copy(x: np.ndarray) -> np.ndarray:
        ends = [stride * (n - 1) for stride, n in zip(x.strides, x.shape)]
        low, high = sum(end for end in ends if end < 0), sum(end for end in ends if end > 0)
        made = np.ndarray(
            x.shape, x.dtype, np.zeros(high - low + x.itemsize, np.uint8), -low, x.strides
        )
        made[...] = x
        return made

    return [copy(x) if type(x) is np.ndarray and x.size else x for x in leaves]


def _is_exposed(path: Path, leaves: Leaves, others: Sequence[np.ndarray]) -> bool:
    """Whether a write could go where the program does not look, or must raise."""
    arrays = [x for x in leaves if type(x) is np.ndarray]
    pairs = itertools.chain(itertools.combinations(arrays, 2), itertools.product(arrays, others))
    is_locked = not all(leaves[i].flags.writeable for i in path.written)
    return is_locked or any(np.may_share_memory(a, b) and np.shares_memory(a, b) for a, b in pairs)


class Compiled:
    def __init__(self, f: Callable[..., object]) -> None:
        self.f, self.has_given_up = f, False
        self._entries: dict[object, Entry] = {}
        self._debt, self._lock = 0, threading.Lock()

    def __call__(self, given: Arguments) -> object:
        entry, miss = self._entries.get(given.form), None
        if entry and (changed := entry.state.change()):
            entry, miss = None, CannotCompile(f"`{changed}` keeps changing. Pass it as an argument")
        for path in entry.paths if entry else ():
            if path.minds_sharing and _is_exposed(path, given.leaves, entry.state.arrays):  # type: ignore[union-attr]
                return self.run(given)
            try:
                result = path(given.leaves)
            except Declined as declined:
                miss = miss or _reason(*declined.args)
            except Unsure as unsure:
                return self._judge(given, path, *unsure.args)
            else:
                self._debt -= self._debt > 0
                if miss:  # the path of the last call is the likeliest for the next
                    entry.paths = [path, *(p for p in entry.paths if p is not path)]  # type: ignore[union-attr]
                return result
        if not self._lock.acquire(blocking=False):
            return self.run(given)
        try:
            return self._learn(given, entry, miss)
        finally:
            self._lock.release()

    def run(self, given: Arguments) -> object:
        args, kwargs = given.tree
        return self.f(*args, **kwargs)

    def _owe(self, debt: int, reason: CannotCompile) -> None:
        self._debt += debt
        if self._debt > _MOST_DEBT and not self.has_given_up:
            self.has_given_up, self._entries = True, {}
            name = getattr(self.f, "__name__", "a function")
            warning = JitFallbackWarning(f"{name} runs uncompiled: {reason.args[0]}")
            warn_user(warning, *reason.args[1:])

    def _judge(
        self, given: Arguments, path: Path, counts: bytes | None, got: object, check: Check | None
    ) -> object:
        doubts = state.doubted
        result = self.run(given)
        if (
            counts
            and doubts == state.doubted
            and agrees(got, result, 0)
            and len(path.accepted) < 1000
        ):
            path.accepted.add(counts)
        self._owe(1, _reason(check))
        return result

    def _learn(self, given: Arguments, entry: Entry | None, miss: CannotCompile | None) -> object:
        """Run the function, and capture it if it has now met the same state twice."""
        roots = [self.f, *given.objects]
        if entry is None:
            result, old = self.run(given), self._entries.pop(given.form, None)
            now = State(roots, old.state.codes if old else {})
            if not now.has_duals:  # as in the closure of a function that is being differentiated
                self._entries[given.form] = Entry(now, roots)
                if len(self._entries) > _MOST_FORMS:
                    del self._entries[next(iter(self._entries))]
                self._owe(1, miss or CannotCompile(_OTHER_FORMS))
            return result
        if miss and len(entry.paths) >= _MOST_PATHS:
            result = self.run(given)
            self._owe(1, miss)
            return result
        leaves, watch, doubts = _copies(given.leaves), Watch(), state.doubted
        result = watch.run(functools.partial(self.run, given))
        debt, reason = 1, miss or CannotCompile(_OTHER_FORMS)
        try:
            _require_no_effect(given, entry.state, watch)
            if not watch.codes.keys() <= entry.state.codes.keys():
                entry.state = State(roots, entry.state.codes | watch.codes)
            elif doubts != state.doubted:
                reason = miss or CannotCompile(
                    "it keeps meeting points that the interpreter must judge"
                )
            elif path := self._path(given, leaves, entry.state, result):
                entry.paths = [path, *entry.paths]
                debt = _CAPTURED + path.size // _STEPS_A_CALL
        except CannotCompile as refusal:
            debt, reason = _REFUSED, refusal
            if not watch.effect and refusal.args[0] is _LEAKED:
                result = self.run(given)
        self._owe(debt, reason)
        return result

    def _path(self, given: Arguments, leaves: Leaves, now: State, expected: object) -> Path | None:
        def call(inputs: Sequence[object]) -> object:
            args, kwargs = given.with_leaves(inputs)
            return self.f(*args, **kwargs)

        failure = CannotCompile(_OTHER_RESULT)
        for careful in False, True:
            with _without_collections(), contextlib.suppress(NeedsCare):
                try:
                    capture = captured(call, leaves, Recorder(now.known, careful))
                finally:
                    if now.change():
                        raise CannotCompile(_LEAKED)
                path = Path(capture, leaves)
                if path.minds_sharing and _is_exposed(path, given.leaves, now.arrays):
                    return None
                try:
                    if _reproduces(
                        path, leaves, (expected, given.leaves), capture.recorder.tolerance
                    ):
                        return path
                except Declined as declined:
                    failure = _reason(*declined.args)
        raise failure


_LEAKED = "it keeps a value for later. Return that value instead"


def _require_no_effect(given: Arguments, before: State, watch: Watch) -> None:
    if watch.effect:
        raise watch.effect
    if name := before.change() or before.stream:
        raise CannotCompile(
            f"it changes `{name}`. Pass in what it reads, and return what it writes"
        )
    if not given.is_unchanged():
        raise CannotCompile("it changes a list, a dict or a field of an argument. Return a new one")


def _reproduces(path: Path, leaves: Leaves, expected: object, tolerance: float) -> bool:
    """Whether the path gives the result and the writes of the run that was watched."""

    def outcome(given: Leaves) -> object:
        try:
            return path(given), given
        except Unsure as unsure:
            if unsure.args[0] is None:
                raise Declined(None) from None
            path.accepted.add(unsure.args[0])
            return path(given), given

    got = outcome(_copies(leaves))
    if agrees(got, expected, tolerance):
        return True
    nearby, accepted = _copies(leaves), {*path.accepted}
    for i, x in enumerate(nearby):
        if (dtype := np.result_type(x)).kind in "fc":
            moved = x * (
                1 + 4 * np.finfo(dtype).eps * np.cos(np.arange(np.size(x)) + i).reshape(np.shape(x))
            )
            nearby[i] = x.__setitem__(..., moved) or x if type(x) is np.ndarray else type(x)(moved)  # type: ignore[call-arg]
    try:
        return agrees(got, expected, tolerance, outcome(nearby))
    finally:
        path.accepted = accepted
