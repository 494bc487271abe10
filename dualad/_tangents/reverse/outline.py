"""A hash of a window's steps and all their numbers, which tells if a second run is the same."""

import contextlib
import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from dualad._tangents.carrier import plain
from dualad._tangents.numeric import generic, silent
from dualad._tangents.reverse.steps import Mapped, Step
from dualad._tangents.reverse.tape import Steps


def outline(steps: Steps) -> int:
    known: dict[int, int] = {}  # a constant that many steps use is read once

    def contents(x: Any) -> Hashable:
        if type(x) is int or x is None:
            return x
        if isinstance(x := plain(x), float | complex | np.generic):
            return x if x == x else None
        if isinstance(x, tuple | list):
            return tuple(map(contents, x))
        if isinstance(x, np.ndarray):
            return known.get(id(x)) or known.setdefault(id(x), _checksum(x))
        if isinstance(x, Mapped):
            return x.node, _action(x)
        if isinstance(x, Step):
            return contents([x.parents(), *(getattr(x, name) for name in x.__slots__)])
        return contents((x.data, x.indices, x.indptr)) if hasattr(x, "indptr") else repr(x)

    return hash(tuple([hash((n, contents(step))) for n, step in steps.items()]))


def _checksum(x: np.ndarray) -> int:
    padded = x.dtype.char in "gG"  # a long double has bytes that mean nothing
    return zlib.crc32(np.ascontiguousarray(x, complex if padded else None).data)


def _action(step: Mapped) -> int | None:
    """Hash what a linear map does to fixed numbers, since its own are in a closure."""
    if step.map.applies_cheaply:
        cotangent = generic((1, *step.shape)) * (1 + 1j if step.is_complex else 1)
        with contextlib.suppress(Exception):  # the sweep raises it again, if it needs this step
            return _checksum(plain(silent().run(step.map.adjoint, cotangent)))
    return None
