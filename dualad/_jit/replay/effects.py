"""Watching a run, to learn which code it reaches and whether it touches the world outside."""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import importlib.util
import io
import itertools
import os
import pickle
import random
import sys
import sysconfig
import threading
import types
from collections.abc import Callable, Iterator, Mapping

from dualad._jit.program import CannotCompile

Codes = dict[types.CodeType, dict[str, object]]  # with the globals of each

_DRAWS = "it draws random numbers from outside. Draw them before the call, and pass them in"
_CLOCKS = "time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime"
_DATES = "now utcnow today localtime gmtime sleep"
_FILES = "open read readline readlines readinto fromfile stat listdir scandir recv input execute"
_EFFECTS = {  # by the name of a function in C
    **dict.fromkeys(
        [*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS), *_DATES.split()],
        "it reads a clock. Pass the time as an argument",
    ),
    **dict.fromkeys(
        [*_FILES.split(), "getpid"], "it reads from outside. Read before the call, and pass that in"
    ),
    **dict.fromkeys(
        [
            "print",
            "write",
            "writelines",
            "writerow",
            "tofile",
            "sendall",
            "warn",
            "system",
            "fork_exec",
        ],
        "it prints, writes or warns. Return the values, and do that outside",
    ),
    **dict.fromkeys(["urandom", "random", "getrandbits", "seed"], _DRAWS),
}
READS_FIELDS = compile("", "<all fields>", "exec")  # stands for the code of these modules
_FIELD_READERS = {"dataclasses", "copy", "copyreg", "dualad._structs.storage"}
_HOUSEKEEPING = "importlib", "warnings", "_py_warnings"
_STANDARD = sysconfig.get_path("stdlib") + os.sep


@functools.cache
def _is_library_file(path: str) -> bool:
    specs = map(importlib.util.find_spec, ("dualad", "numpy", "scipy", "llvmlite"))
    folders = [os.path.dirname(spec.origin) + os.sep for spec in specs if spec and spec.origin]
    return path.startswith(tuple(folders)) or (
        path.startswith(_STANDARD) and not _is_installed(path)
    )


def _is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


def is_library(names: Mapping[str, object]) -> bool:
    """Whether these are the globals of NumPy, SciPy, dualad or the standard library."""
    name = str(names.get("__name__"))
    is_built_in = name in sys.builtin_module_names or name.startswith(
        ("namedtuple_", "importlib.", "dualad.")
    )
    return is_built_in or _is_library_file(names.get("__file__") or "")


def is_installed(names: Mapping[str, object]) -> bool:
    return _is_installed(str(names.get("__file__")))


def shared_generator() -> object:
    """The one behind `np.random.normal` and the like."""
    return getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)


def _stack(frame: types.FrameType | None, base: types.FrameType) -> Iterator[types.FrameType]:
    while frame and frame is not base:
        yield frame
        frame = frame.f_back


def _seeds_the_shared_generator(code: types.CodeType) -> bool:
    """That may leave it as the last call did, and so show no change."""
    if "seed" not in code.co_names:
        return False
    names = [instruction.argval for instruction in dis.get_instructions(code)]
    return ("random", "seed") in itertools.pairwise(names)


class _Watching(threading.local):
    current: Watch | None = None


watching = _Watching()


@contextlib.contextmanager
def _profiled(note: Callable[..., None] | None, watch: Watch | None) -> Iterator[None]:
    before, outer = sys.getprofile(), watching.current
    try:
        watching.current = watch
        sys.setprofile(note)
        yield
    finally:
        sys.setprofile(before if callable(before) else None)
        watching.current = outer
        if before and hasattr(before, "enable"):  # cProfile, before Python 3.12
            before.enable()


def unwatched() -> contextlib.AbstractContextManager[None]:
    return _profiled(None, None) if watching.current else contextlib.nullcontext()


class Watch:
    """`codes` are those that have run, other than the libraries'."""

    def __init__(self) -> None:
        self.codes: Codes = {}
        self.effect: CannotCompile | None = None

    def run(self, call: Callable[[], object]) -> object:
        seen: Codes = {}
        base, draws = sys._getframe(), pickle.dumps(shared_generator())

        def note(frame: types.FrameType, event: str, function: types.BuiltinFunctionType) -> None:
            if event == "call":
                seen[frame.f_code] = frame.f_globals
            elif event == "c_call" and function.__name__ in _EFFECTS and not self.effect:
                self._note(function, [*_stack(frame, base)])

        def switch(
            when: str, profile: Callable[..., None] | None, phase: str, info: object
        ) -> None:
            if phase == when and watching.current is self:
                sys.setprofile(profile)

        # Finalizers and the collector's callbacks are no part of the function.
        around = [functools.partial(switch, "start", None), functools.partial(switch, "stop", note)]
        try:
            gc.callbacks[:] = [around[0], *gc.callbacks, around[1]]
            with _profiled(note, self):
                result = call()
        finally:
            gc.callbacks[:] = [callback for callback in gc.callbacks if callback not in around]
        self.codes |= {
            code: names for code, names in seen.items() if code.co_names and not is_library(names)
        }
        if any(names.get("__name__") in _FIELD_READERS for names in seen.values()):
            self.codes[READS_FIELDS] = {}
        has_drawn = draws != pickle.dumps(None) and draws != pickle.dumps(shared_generator())
        if has_drawn or any(map(_seeds_the_shared_generator, self.codes)):
            self.effect = self.effect or CannotCompile(_DRAWS)
        if outer := watching.current:
            outer.codes, outer.effect = outer.codes | self.codes, outer.effect or self.effect
        return result

    def _note(self, function: types.BuiltinFunctionType, stack: list[types.FrameType]) -> None:
        owner = function.__self__
        is_own_generator = isinstance(owner, random.Random) and owner is not random.seed.__self__  # type: ignore[attr-defined]
        if is_own_generator or isinstance(owner, io.StringIO | io.BytesIO) or not stack:
            return
        modules = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in stack]
        if modules[0] == "dualad" or any(name in modules for name in _HOUSEKEEPING):
            return
        asker = next(
            (f for f, name in zip(stack, modules) if name not in ("random", "secrets", "numpy")),
            stack[0],
        )
        is_seeded = is_library(asker.f_globals) or "RandomState" in asker.f_code.co_names
        if (
            function.__name__ == "urandom" and is_seeded
        ):  # RandomState(0) asks, and drops what it gets
            return
        own = [(f.f_code.co_filename, f.f_lineno) for f in stack if not is_library(f.f_globals)]
        self.effect = CannotCompile(_EFFECTS[function.__name__], *own[:1])
