"""The steps of a capture that is under way, with its constants, its checks and its values."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dualad._dual.context import state
from dualad._frames import is_users, users_frame
from dualad._jit.functions import ADD, ATTACH
from dualad._jit.program import (
    BOOL,
    INDEX,
    Buffer,
    Call,
    CannotCompile,
    Check,
    Function,
    Kind,
    Op,
    Ref,
    Step,
    View,
    dense,
    dense_strides,
)
from dualad._jit.reference import Memory, strided
from dualad._tangents import Tangent
from dualad._tangents.numeric import Shape

MOST_STEPS = 400_000  # each takes some tens of microseconds to compile
STRICT_MODES = frozenset(["raise", "call", "log"])  # of `np.errstate`
_MOST_CONDITIONS = 12  # on one path through a formula

Lowering = Callable[..., Any]

# By NumPy function, by (ufunc, method) or by operator. The key None has what takes any call.
LOWERINGS: dict[object, Lowering] = {}


class NeedsCare(BaseException):
    """The function is to be captured again, by a recorder that is `careful`."""


def recorder() -> Recorder:
    if (current := state.capture) is None:
        raise CannotCompile(
            "an array reaches another thread, or a callback through an object that cannot be "
            "copied. Pass it as an argument or in a closure"
        )
    return current


@contextlib.contextmanager
def recording(current: Recorder | None, active: bool = False) -> Iterator[None]:
    """With None, the code in here runs as it does outside any capture."""
    before = state.capture, state.active
    state.capture, state.active = current, active
    try:
        yield
    finally:
        state.capture, state.active = before


class Recorder:
    """`known` has copies of the arrays that are watched, by the id of each, to serve as constants.

    With `careful`, derivatives let a zero beat an infinity, and an integer index that can change
    gives a view and not a copy. Both have a cost.
    """

    def __init__(self, known: dict[int, np.ndarray] | None = None, careful: bool = False) -> None:
        self.steps: list[Step] = []
        self.checks: dict[Buffer, Check] = {}
        self.given: dict[Buffer, np.ndarray] = {}  # the values of the inputs
        self.depth = 0  # of the transforms that are under way
        self.careful = careful
        self.needs_twins = False  # whether the program is to take ties, and not only to find them
        self.minds_sharing = False  # whether it matters that two arguments share memory
        self.most_bytes: float = 2**31  # of memory that the program may hold
        self.tolerance = 0.0  # to which its results are the interpreter's, if not to rounding
        self.reads_values = False  # whether Python has taken numbers, other than for a branch
        self.is_closed = False  # whether no rule is to be opened
        self.has_opened = False
        self.unopened: set[object] = set()  # functions whose rules have failed to open, by line
        self.in_rules: list[object] = []  # under way. They may read only a truth or an integer.
        self.rule_branches = 0  # that the outermost of them has taken
        self.is_deriving = False  # whether the calls that are made serve only a derivative
        self.remakes = 0  # of objects that calls have given
        self.refusal: CannotCompile | None = None
        self.conditions: list[tuple[Ref, bool]] | None = None  # those of a formula that is traced
        self.forced: Sequence[bool] = ()  # the outcomes of the first of those conditions
        self.unwritable: set[Buffer] = set()  # copies that stand for views, and their sources
        self.shared: dict[object, Any] = {}  # callees that several calls can have, by their form
        self._known = known or {}
        self._constants: dict[object, Buffer] = {}
        self._guards: dict[Check, Buffer] = {}
        self._memory, self._done = Memory(), 0

    def dispatch(self, *call: object) -> object:
        """Record a call that the core hands over, as `calls.dispatch` takes it."""
        return LOWERINGS[None](*call)

    def linearized(self, *step: object) -> object:
        """Record a rule that works on tangents, as `tangents.linearized` takes it."""
        return LOWERINGS[Tangent](*step)

    @contextlib.contextmanager
    def deriving(self) -> Iterator[None]:
        before, self.is_deriving = self.is_deriving, True
        try:
            yield
        finally:
            self.is_deriving = before

    def emit(
        self, fn: Function, shape: Shape, out: Ref, ins: Sequence[Ref], fold: Function | None = None
    ) -> Ref:
        steps, buffer = self.steps, out.buffer
        if shape and 0 in shape:
            return out
        steps.append(Op(fn, shape, out, ins, fold))
        if self.depth and buffer.dtype.kind == "f":
            for ref in ins[1:] if fn is ATTACH else ins:
                buffer.levels |= ref.buffer.levels
        if len(steps) > MOST_STEPS:
            raise self.refuse(
                f"its program would have over {MOST_STEPS} steps. Leave the loop in Python, and "
                "apply jit to the function that takes one step of it"
            )
        return out

    @property
    def is_full(self) -> bool:
        return len(self.steps) > MOST_STEPS

    def mapped(self, fn: Function, shape: Shape, dtype: np.dtype, *ins: Ref) -> Ref:
        return self.emit(fn, shape, dense(shape, dtype), ins)

    def call(self, call: Call, values: Sequence[object] | None = None) -> None:
        """With the `values` of its outputs, which must come from the present ones of its inputs."""
        if values is not None:
            self.memory()
        self.steps.append(call)
        levels = 0
        for view in call.ins:
            levels |= view.ref.buffer.levels
        for out in filter(None, call.outs):
            out.ref.buffer.levels = levels if out.ref.buffer.dtype.kind == "f" else 0
        if values is not None:
            for target, value in zip(filter(None, call.outs), values):
                self._memory.read(*target)[...] = value
            self._done += 1

    def counter(self, kind: Kind, reason: str) -> Buffer:
        """A new counter. The guards of one line share theirs."""
        frame = users_frame()
        check = Check(kind, (frame.f_code.co_filename, frame.f_lineno), reason)
        counter = Buffer(1, INDEX)
        counter = self._guards.setdefault(check, counter) if kind is Kind.GUARD else counter
        self.checks[counter] = check
        return counter

    def count(self, counter: Buffer, fn: Function, shape: Shape, *ins: Ref) -> None:
        self.emit(fn, shape, Ref(counter, 0, (0,) * len(shape)), ins, ADD)

    def decided(self, condition: View, value: object) -> object:
        """The outcome of a test in a formula that is traced."""
        assert self.conditions is not None
        met = len(self.conditions)
        if condition.shape or condition.ref.buffer.dtype != BOOL or met > _MOST_CONDITIONS:
            raise self.refuse("a formula cannot be traced")
        value = np.bool_(self.forced[met]) if met < len(self.forced) else value
        self.conditions.append((condition.ref, bool(value)))
        return value

    def refuse(self, reason: str, kind: type[CannotCompile] = CannotCompile) -> CannotCompile:
        """The error to raise. It stands even if the function swallows it."""
        frame = users_frame()
        self.refusal = self.refusal or kind(reason, (frame.f_code.co_filename, frame.f_lineno))
        return self.refusal

    def refuse_for(self, error: Exception) -> CannotCompile:
        """For an error that the function raises only when it is captured."""
        frames = traceback.walk_tb(error.__traceback__)
        own = [(frame.f_code.co_filename, line) for frame, line in frames if is_users(frame)]
        reason = f"it cannot be captured ({type(error).__name__}: {error})"
        return CannotCompile(reason, *own[-1:])

    def value(self, view: View) -> np.ndarray:
        """What a view holds at this point. Steps are not evaluated until somebody asks."""
        return self.memory().read_only(view)

    def memory(self) -> Memory:
        if not self._done:
            self._memory = Memory({buffer: x.copy() for buffer, x in self.given.items()})
        if self._done < len(self.steps):
            done, self._done = self._done, 0  # after an error, some have been taken
            with recording(None):
                self._memory.run(self.steps[done:])
            self._done = len(self.steps)
        return self._memory

    def take(self, start: int) -> list[Step]:
        """Remove the steps from number `start` on, so that others can be put in their place."""
        taken, self.steps[start:] = self.steps[start:], []
        if self._done > start:
            self._done = 0
        return taken

    def is_strict(self) -> bool:
        """Whether `np.errstate` asks for an error here."""
        if self.conditions is not None or STRICT_MODES.isdisjoint((now := np.geterr()).values()):
            return False
        if now["under"] in STRICT_MODES:
            raise self.refuse('only NumPy can see an underflow. Use np.errstate(under="ignore")')
        return True

    def kept(self, array: np.ndarray) -> np.ndarray:
        """A read-only copy of any plain array."""
        copy = self._known.get(id(array))
        if copy is None or not (copy is array or _same_bits(copy, array)):
            copy = array.copy("K")
        copy = copy.view()
        copy.flags.writeable = False
        return copy

    def literal(self, value: object, dtype: np.dtype) -> Buffer:
        key = value or repr(value), dtype  # 0.0 and -0.0 are equal
        if (buffer := self._constants.get(key)) is None:
            buffer = self._constants[key] = Buffer(1, dtype, np.array([value], dtype))
        return buffer

    def constant(self, array: np.ndarray) -> Ref:
        """A view of a copy of the array as it is now. One that is met again is not copied again."""
        base = array.base if type(array.base) is np.ndarray else array
        copy = self._known.get(id(base))
        if copy is not None and base.dtype == array.dtype and base.flags.forc and array.size:
            size = array.itemsize
            buffer = self._buffer(id(copy), copy.ravel("K"))
            shift = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
            ref = Ref(buffer, shift // size, tuple([s // size for s in array.strides]))
            if copy is base or _same_bits(strided(copy.ravel("K"), ref, array.shape), array):
                return ref
        core = array[(*(slice(None if s else 1) for s in array.strides), ...)]
        order = "F" if core.flags.fnc else "C"
        content = core.tobytes(order)  # type: ignore[arg-type]
        buffer = self._buffer((content, array.dtype), np.frombuffer(content, array.dtype))
        strides = (
            dense_strides(core.shape) if order == "C" else dense_strides(core.shape[::-1])[::-1]
        )
        return Ref(buffer, 0, tuple([s if n > 1 else 0 for s, n in zip(strides, core.shape)]))

    def _buffer(self, key: object, data: np.ndarray) -> Buffer:
        return self._constants.setdefault(key, Buffer(data.size, data.dtype, data))


def _same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    return a.tobytes() == b.tobytes()
