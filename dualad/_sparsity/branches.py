"""Telling a branch of Python's from a loop of NumPy's over an object array.

Both ask a scalar for its truth, in the same way. A pattern holds for the branches that Python took,
but must cover every outcome of `objects > 0` or `np.maximum(objects, 0)`. Only the instruction that
the caller is running shows which of the two it is.
"""

import dis
import functools
import sys
import types

_CONVERTS_TO_BOOL = 16 if sys.version_info >= (3, 13) else 0  # a flag of the comparison in an `if`
_CONVERSIONS = "__bool__", "__int__", "__floor__", "__ceil__", "__trunc__"
_LOADS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF"


def is_pythons_own() -> bool:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("dualad."):
        if frame.f_code.co_name in _CONVERSIONS:
            return _is_branch(frame.f_back)
        frame = frame.f_back
    return True


def _is_branch(frame: types.FrameType) -> bool:
    name = _first_name(frame.f_code, frame.f_lasti)
    if not isinstance(name, str):
        return name
    scopes = frame.f_locals, frame.f_globals, frame.f_builtins
    found = next((scope[name] for scope in scopes if name in scope), None)
    if isinstance(found, types.ModuleType):
        return found.__name__.partition(".")[0] != "numpy"
    if isinstance(found, types.BuiltinFunctionType | type):
        return (found.__module__ or "numpy").partition(".")[0] != "numpy"
    return isinstance(found, list)


@functools.lru_cache(1024)
def _first_name(code: types.CodeType, offset: int) -> str | bool:
    """For a call, the name that it starts with. Otherwise whether the instruction is a branch."""
    earlier = [i for i in dis.get_instructions(code) if i.offset <= offset]
    running = earlier[-1]
    if running.opname == "COMPARE_OP":
        return bool((running.arg or 0) & _CONVERTS_TO_BOOL)
    if "CALL" not in running.opname:
        return True
    for i in reversed(earlier):
        if _start(i) == _start(running) and i.opname.startswith(_LOADS):
            return i.argval[-1] if isinstance(i.argval, tuple) else i.argval
    return False


def _start(i: dis.Instruction) -> object:
    return i.positions and (i.positions.lineno, i.positions.col_offset)
