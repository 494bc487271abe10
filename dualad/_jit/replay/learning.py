"""Making a path from a run that has been watched, and making sure that it gives the same."""

from __future__ import annotations

import contextlib
import itertools
import sys
import types
from collections.abc import Callable, Sequence

import numpy as np

from dualad._adopt import adopt
from dualad._dual import Dual, plain
from dualad._jit.capture.array import IN_A_RULE, Captured
from dualad._jit.capture.recorder import NeedsCare, Recorder, recorder
from dualad._jit.program import CannotCompile, Check, Kind
from dualad._jit.replay.agreement import agrees
from dualad._jit.replay.arguments import Arguments, copies
from dualad._jit.replay.capturing import Leaves, captured_piece, captured_whole, compiling
from dualad._jit.replay.effects import Watch, is_installed
from dualad._jit.replay.paths import Declined, Path, Unsure
from dualad._jit.replay.state import State
from dualad._jit.replay.timing import UNTIMED, is_slower
from dualad._jit.trees import data_node, is_numeric, taken_apart
from dualad._tangents.numeric import Array

_MOST_REMAKES = 12  # of objects such as factorizations, which a program makes again for each use
_OTHER_RESULT = (
    "its program does not give its result. Return only arrays and containers of them, and pass "
    "in what is hidden, such as a random number or the outcome of a test of `type`"
)
_REBINDS = "it changes a list, a dict, a field or a variable. Return a new one"
DOUBTED = "it keeps meeting errors, or points that the interpreter must judge"


class Leaked(CannotCompile):
    """The capture has left one of its stand-ins behind, where another run must replace it."""


class TooLarge(CannotCompile):
    """Another try would take seconds, and fail too."""


class NoGain(Exception):
    """The program would be slower than the function, as when the interpreter stores less."""


class _Failed(Exception):
    """One way of capturing has failed, for the reason that comes with this."""


def reason_for(check: Check | None) -> CannotCompile:
    return CannotCompile(check.reason, check.line) if check else CannotCompile(DOUBTED)


def is_exposed(path: Path, leaves: Leaves, others: Sequence[np.ndarray]) -> bool:
    """Whether a write could go where the program does not look, or must raise."""
    arrays = [x for x in leaves if type(x) is np.ndarray]
    pairs = itertools.chain(itertools.combinations(arrays, 2), itertools.product(arrays, others))
    is_locked = not all(leaves[i].flags.writeable for i in path.written)
    return is_locked or any(np.may_share_memory(a, b) and np.shares_memory(a, b) for a, b in pairs)


def require_no_effect(given: Arguments, before: State, watch: Watch) -> None:
    if watch.effect:
        raise watch.effect
    if name := before.change() or before.stream:
        raise CannotCompile(
            f"it changes `{name}`. Pass in what it reads, and return what it writes"
        )
    if not given.is_unchanged():
        raise CannotCompile(_REBINDS)


def without_duals(tree: object) -> object:
    duals, build = taken_apart(tree, lambda x: isinstance(x, Dual), data_node)
    return build(plain(x) if x.ndim else np.asarray(plain(x))[()] for x in duals) if duals else tree


def is_finite(tree: object) -> bool:
    leaves = taken_apart(without_duals(tree), lambda x: is_numeric(x) or type(x) is float)[0]
    return all(np.isfinite(x).all() for x in leaves)


def learned(
    f: Callable[..., object],
    given: Arguments,
    leaves: Leaves,
    now: State,
    result: object,
    as_piece: bool,
    seconds: float,
    is_closed: bool,
) -> Path | None:
    """`leaves` are the arguments as they were before the run, and a run takes so many `seconds`.

    With `is_closed`, no rule is opened. None if these arguments cannot have a path.
    """
    is_pinned = False  # whether the function gets floats and integers as they are, say for keys
    has_ties = has_opened = False

    def call(inputs: Sequence[Captured]) -> object:
        if is_pinned:
            inputs = [
                x.known() if x.kind in (float, np.int64) and not x.levels else x for x in inputs
            ]
        args, kwargs = given.with_leaves(inputs)
        before, result = given.like(args, kwargs), f(*args, **kwargs)
        if not before.is_unchanged():  # though the run may have stored what was there already
            raise recorder().refuse(_REBINDS)
        return result

    def attempt(adopted: bool, careful: bool) -> Path | None:
        nonlocal has_opened
        current, piece = Recorder(now.known, careful), None
        current.needs_twins, current.is_closed = has_ties or careful, is_closed
        try:
            with adopt(*_own_modules(now)) if adopted else contextlib.nullcontext():
                if as_piece or given.duals:
                    capture, piece = captured_piece(
                        call, leaves, current, [*given.duals], given.order, not as_piece
                    )
                else:
                    capture = captured_whole(call, leaves, current)
        except CannotCompile as refusal:
            raise TooLarge(*refusal.args) if current.is_full else _Failed(refusal) from None
        finally:
            has_opened |= current.has_opened
            if now.change():
                raise Leaked("it keeps a value for later. Return that value instead")
        if current.reads_values and not (adopted or careful):
            raise _Failed(CannotCompile(_OTHER_RESULT))
        if current.remakes > _MOST_REMAKES and seconds > UNTIMED:
            raise NoGain
        path = Path(capture, leaves, current, piece, bool(given.duals))
        if path.minds_sharing and is_exposed(path, given.leaves, now.arrays):
            return None
        if not _reproduces(path, leaves, (without_duals(result), given.leaves)):
            raise _Failed(CannotCompile(_OTHER_RESULT))
        if is_slower(path, f, given, leaves, now, seconds):
            raise NoGain
        return path

    # Adopted, code that converts or allocates in plain NumPy or uses `math` can be captured too.
    ways, failure = [(False, False), (True, False), (False, True), (True, True)], None
    while ways:
        way = ways.pop(0)
        try:
            with compiling():
                return attempt(*way)
        except _Failed as failed:
            failure = failed.args[0]
            if not (ways or is_pinned) and "(TypeError" in failure.args[0]:
                is_pinned, ways = True, [(True, False)]
        except (NeedsCare, Declined) as unsure:
            failure = reason_for(check := unsure.args[0] if unsure.args else None)
            if check and check.kind is not Kind.GUARD and not has_ties:
                has_ties, ways = True, [way, *ways]
            elif check and check.reason is IN_A_RULE and not is_closed:  # a batch's samples differ
                is_closed, ways = True, [way, *ways]
            else:
                ways = [way for way in ways if way[1]]
        if has_opened and not (ways or is_closed):
            is_closed, ways = True, [(False, True), (True, True)]
    raise failure or CannotCompile(_OTHER_RESULT)


def _own_modules(now: State) -> list[types.ModuleType]:
    spaces = {id(names): names for names in now.codes.values() if not is_installed(names)}
    modules = [sys.modules.get(str(names.get("__name__"))) for names in spaces.values()]
    return [module for module in modules if module and id(vars(module)) in spaces]


def _nudged(x: Array, seed: int) -> Array:
    if (dtype := np.result_type(x)).kind not in "fc":
        return x
    waves = np.cos(np.arange(np.size(x)) + seed).reshape(np.shape(x))
    moved = x * (1 + 4096 * np.finfo(dtype).eps * waves)
    if type(x) is not np.ndarray:
        return type(x)(moved)
    x[...] = moved
    return x


def _reproduces(path: Path, leaves: Leaves, expected: object) -> bool:
    """Whether the path gives the result and the writes of the run."""
    met: list[bytes] = []

    def outcome(given: Leaves) -> object:
        try:
            outputs = path.outputs(given)
        except Unsure as unsure:
            _, counts, outputs = unsure.args
            met.append(counts)
        return path.result(outputs, given, {}), given

    got = outcome(copies(leaves))
    if met:
        path.accept(met[0])
    if agrees(got, expected, path.tolerance):
        return True
    nearby = [*map(_nudged, copies(leaves), itertools.count())]
    return agrees(got, expected, path.tolerance, outcome(nearby))
