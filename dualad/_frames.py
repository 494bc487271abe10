"""The one module that looks at the call stack. Each question about a caller is a function here.

    users_frame           which line to name in a warning or an error
    caller, callers       which function of NumPy's, SciPy's or pandas' converts a Dual; they ask
                          in one way for different purposes, and each needs another answer
    is_importing          whether `dualad.numpy.float64` is imported, or only read
    is_called_at_once     whether adopted code writes `np.ndarray(shape)`, or names the class
    is_storing            whether a write comes from Python, or from NumPy's compiled shuffle
    variables_at_risk     whether code that may need real memory holds anything that varies
    local_variables       what the string annotations of a class inside a function mean
    sparse_construction   which matrix SciPy builds for `A * k`, which it never hands over
    is_pythons_branch     whether `sparsity` meets an `if`, or a comparison in an object array

A `depth` of 1 is the caller of the function that asks. The frames of a traceback are read elsewhere
too, but only to word an error that has already been raised.
"""

import dis
import functools
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FrameType, ModuleType
from typing import NamedTuple

import numpy as np

# A global by which `adopt` marks the modules of a package that has compiled parts.
NEAR_COMPILED = "__dualad_near_compiled__"

_LIBRARIES = "dualad", "numpy", "scipy", "functools", "contextlib", ""
_IMPORTS = {dis.opmap.get(name) for name in ("IMPORT_FROM", "IMPORT_STAR", "CALL_INTRINSIC_1")}
_PREPARING = ("PRECALL", "KW_NAMES", "PUSH_NULL", "LOAD_CONST", "BUILD_", "DICT_", "LIST_")
_CONVERTS_TO_BOOL = 16 if sys.version_info >= (3, 13) else 0  # a flag of the comparison in an `if`
_CONVERSIONS = "__bool__", "__int__", "__floor__", "__ceil__", "__trunc__"
_LOADS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF"


class Caller(NamedTuple):
    module: str
    function: str

    def is_in_sparse(self) -> bool:
        return self.module.startswith("scipy.sparse._")

    def is_in_the_engine(self) -> bool:
        return self.module.startswith("dualad._tangents")

    def wants_a_product(self) -> bool:
        """Whether it is SciPy's `A @ x`, which is handed over to an x that gives a 0-d object."""
        asking = "_matmul_dispatch", "_rmatmul_dispatch", "_divide"
        return self.function in asking and self.is_in_sparse()


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_users(frame: FrameType) -> bool:
    return module_of(frame).partition(".")[0] not in _LIBRARIES


def users_frame() -> FrameType:
    """The innermost frame that is neither dualad's nor that of a library which it builds on."""
    frame = sys._getframe()
    while frame.f_back and not is_users(frame):
        frame = frame.f_back
    return frame


def caller(depth: int = 1) -> Caller:
    frame = sys._getframe(depth + 1)
    return Caller(module_of(frame), frame.f_code.co_name)


def calling_function(depth: int = 1) -> str:
    """`caller(depth).function`, for where every call asks."""
    return sys._getframe(depth + 1).f_code.co_name


def is_pandas_asking() -> bool:
    """The same for `caller().module`: every `isinstance` that a scalar Dual fails comes here."""
    return sys._getframe(2).f_globals.get("__name__", "").startswith("pandas.")


def callers(depth: int = 1) -> Iterator[Caller]:
    """From that depth outwards."""
    return (Caller(module_of(x), x.f_code.co_name) for x in _outwards(sys._getframe(depth + 1)))


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_importing(depth: int = 1) -> bool:
    frame = sys._getframe(depth + 1)
    return frame.f_code.co_code[frame.f_lasti] in _IMPORTS


def is_storing(depth: int = 1) -> bool:
    frame = sys._getframe(depth + 1)
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["STORE_SUBSCR"]


def is_called_at_once(depth: int = 1) -> bool:
    frame = sys._getframe(depth + 1)
    return _is_called(frame.f_code, frame.f_lasti)


@functools.lru_cache(1024)
def _is_called(code: CodeType, offset: int) -> bool:
    """Whether the attribute that this instruction loads is called at once.

    `np.ndarray(shape)` must give a buffer, but `a.view(np.ndarray)` needs the real class. The next
    instruction for a longer expression with the same start is the one that uses the attribute.
    """
    steps = [(x.opname, x.positions) for x in dis.get_instructions(code) if x.offset >= offset]
    spans = [(name, at[::2], at[1::2]) for name, at in steps if at]
    _, start, end = spans[0]
    uses = [name for name, first, last in spans if first == start and last != end]
    return next((x for x in uses if not x.startswith(_PREPARING)), "").startswith("CALL")


def variables_at_risk(depth: int = 1) -> Iterable[object] | None:
    """The local variables of code that may insist on an ndarray, or None for any other code.

    That is the `__new__` of a subclass of ndarray, or the running functions of an adopted package
    that has compiled parts.
    """
    frame = sys._getframe(depth + 1)
    if frame.f_code.co_name == "__new__":
        cls = frame.f_locals.get(frame.f_code.co_varnames[0])
        if isinstance(cls, type) and issubclass(cls, np.ndarray):
            return frame.f_locals.values()
    if NEAR_COMPILED not in frame.f_globals:
        return None
    outer = (x for x in _outwards(frame) if module_of(x) != "dualad.numpy._proxies")
    inside = itertools.takewhile(lambda x: NEAR_COMPILED in x.f_globals, outer)
    return (value for x in inside for value in x.f_locals.values())


def local_variables(depth: int = 1) -> dict[str, object]:
    frame = sys._getframe(depth + 1)
    return {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)


class Construction(NamedTuple):
    """SciPy's `_with_data` is calling a constructor, to make a matrix that is `like` another."""

    made: object
    like: object
    frame: FrameType

    def is_asking(self, depth: int = 1) -> bool:
        return sys._getframe(depth + 1) is self.frame


def sparse_construction() -> Construction | None:
    """The one for which scipy.sparse is converting an array, if it is for one."""
    frames = _outwards(sys._getframe())
    frame = next(x for x in frames if module_of(x).startswith("scipy.sparse._"))
    frame = frame if frame.f_code.co_name == "__init__" else next(frames, frame)
    above = frame.f_back
    if above is None or above.f_code.co_name != "_with_data":
        return None
    return Construction(frame.f_locals["self"], above.f_locals["self"], frame)


def is_pythons_branch() -> bool:
    """Whether Python asks a scalar for its truth, and not a loop of NumPy's over an object array.

    They ask in the same way. Only the instruction that the caller is running shows which it is.
    """
    frame = sys._getframe(1)
    while frame.f_back and module_of(frame).startswith("dualad."):
        if frame.f_code.co_name in _CONVERSIONS:
            return _is_branch(frame.f_back)
        frame = frame.f_back
    return True


def _is_branch(frame: FrameType) -> bool:
    name = _first_name(frame.f_code, frame.f_lasti)
    if not isinstance(name, str):
        return name
    scopes = frame.f_locals, frame.f_globals, frame.f_builtins
    found = next((scope[name] for scope in scopes if name in scope), None)
    if isinstance(found, ModuleType):
        return found.__name__.partition(".")[0] != "numpy"
    if isinstance(found, BuiltinFunctionType | type):
        return (found.__module__ or "numpy").partition(".")[0] != "numpy"
    return isinstance(found, list)


@functools.lru_cache(1024)
def _first_name(code: CodeType, offset: int) -> str | bool:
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
