"""What this machine offers: LLVM, its vector instructions, and the functions of its libraries."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from dualad._dual.memory.layout import address
from dualad._jit.native.threads import in_parts
from dualad._jit.program import CannotCompile
from dualad._jit.routines import in_numpy

_name_of_capsule = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)  # a call through it releases the GIL
_COMPARISON = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_PART = 2**21  # bytes
_CAPSULES: dict[tuple[np.ufunc, str], object] = {}  # which own what compiled code points to

# A program runs to its end even on a path not taken, so these must end soon on any numbers at all.
_SAFE_NAMES = """
gamma gammaln gammasgn loggamma rgamma psi beta betaln binom gammainc gammaincc betainc erfcx
erfi erfinv erfcinv dawsn log_ndtr ndtri owens_t voigt_profile stdtr chdtr chdtrc logit exprel
cosm1 expi exp1 spence entr rel_entr kl_div huber pseudo_huber boxcox boxcox1p ellipe ellipk
ellipkm1 i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e y0 y1
"""
_SAFE = frozenset(_SAFE_NAMES.split())


class Vectors(NamedTuple):
    lanes: int
    has_masks: bool  # that cost nothing
    prefixes: dict[int, str]  # of the C library's functions on such vectors, by the entries' size


@functools.cache
def vectors() -> Vectors:
    features = llvm.get_host_cpu_features()
    if features.get("avx512dq"):
        return Vectors(8, True, {8: "_ZGVeN8", 4: "_ZGVdN8"})
    return Vectors(4, False, {8: "_ZGVdN4", 4: "_ZGVbN4"} if features.get("avx2") else {})


@functools.cache
def _symbol(library: str | None, name: str) -> int | None:
    with contextlib.suppress(OSError, AttributeError):
        return ctypes.cast(getattr(ctypes.CDLL(library), name), ctypes.c_void_p).value
    return None


def scalar_math(name: str) -> int | None:
    return _symbol("ucrtbase" if os.name == "nt" else None, name)


def have_same_bytes(a: bytearray, b: memoryview) -> bool:
    """Threads share a long comparison."""
    if len(a) < 4 * _PART or len(a) != len(b):
        return a == b
    compare, differences = _COMPARISON(scalar_math("memcmp") or 0), list[int]()
    left, right = (address(np.frombuffer(x, np.uint8)) for x in (a, b))

    def work(start: int) -> None:
        differences.append(compare(left + start, right + start, min(_PART, len(a) - start)))

    in_parts(work, range(0, len(a), _PART))
    return not any(differences)


def vector_math(name: str, count: int, itemsize: int) -> int | None:
    prefix, suffix = vectors().prefixes.get(itemsize), "f" * (itemsize == 4)
    return _symbol("libmvec.so.1", f"{prefix}{'v' * count}_{name}{suffix}") if prefix else None


def _address(capsule: object) -> int:
    return _pointer_in_capsule(capsule, _name_of_capsule(capsule))


def special_function(ufunc: object, count: int) -> int | None:
    """The function on doubles behind one of `scipy.special`'s ufuncs."""
    name = getattr(ufunc, "__name__", "")
    if name not in _SAFE or getattr(sys.modules.get("scipy.special"), name, None) is not ufunc:
        return None
    from scipy.special import cython_special

    wanted = f"double ({'double, ' * count}int __pyx_skip_dispatch)".encode()
    for key, capsule in cython_special.__pyx_capi__.items():
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name:
            if _name_of_capsule(capsule) == wanted:
                return _address(capsule)
    return None


def linear_algebra(name: str) -> int:
    """A routine on doubles from NumPy's BLAS and LAPACK, or else from SciPy's."""
    if in_numpy():
        return in_numpy()[name]
    from scipy.linalg import cython_blas, cython_lapack

    return _address((cython_blas if name == "gemm" else cython_lapack).__pyx_capi__[f"d{name}"])


def strided_loop(ufunc: np.ufunc, types: str) -> list[int]:
    """The addresses of a ufunc's loop, and of its first and last arguments.

    NumPy offers these to compilers. It would give the capsule another name if its layout changed.
    """
    try:
        if (ufunc, types) not in _CAPSULES:
            dtypes = tuple(map(np.dtype, types.replace("->", "")))
            _, capsule = ufunc._resolve_dtypes_and_context(dtypes)  # type: ignore[attr-defined]
            ufunc._get_strided_loop(capsule)  # type: ignore[attr-defined]
            _CAPSULES.setdefault((ufunc, types), capsule)
        start = _pointer_in_capsule(_CAPSULES[ufunc, types], b"numpy_1.24_ufunc_call_info")
    except (AttributeError, ValueError):
        raise CannotCompile(f"this version of NumPy hides the loop of {ufunc.__name__}") from None
    return [*(ctypes.c_size_t * 3).from_address(start)]


class Library:
    """Compiled functions, whose code is freed with this object."""

    def __init__(self, parts: Iterable[str]) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_default_triple()
        machine = target.create_target_machine(llvm.get_host_cpu_name(), features, opt=1, jit=True)
        context = llvm.create_context()
        module = llvm.parse_assembly("\n".join(parts), context)
        self._engine = llvm.create_mcjit_compiler(module, machine)
        weakref.finalize(self, _close, self._engine, context).atexit = False
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)

    def entry(self, name: str) -> Callable[[int], int]:
        return _ENTRY(self.address(name))


def _close(engine: llvm.ExecutionEngine, context: llvm.ContextRef) -> None:
    engine.close()
    context.close()
