"""A tag is one evaluation's perturbation: its directions, its memory budget and its lifetime."""

import itertools
import math
import os
import uuid
import weakref
from typing import Any, NoReturn

from dualad._errors import DerivativeLostError
from dualad._tangents import limits, rows
from dualad._tangents.snapshots import Snapshots

_levels = itertools.count(1)
_tags: "weakref.WeakValueDictionary[tuple[str, int, int], Tag]" = weakref.WeakValueDictionary()
_INTERPRETER = uuid.uuid4().hex


class TooLarge(BaseException):
    """A dense tangent would pass the budget. No `except Exception` in user code can swallow it."""

    def __init__(self, tag: "Tag", entries: float) -> None:
        self.tag, self.entries = tag, entries
        self.operation = ""  # filled in by the outermost NumPy call on the way up
        self.origin = ""  # the operation whose deferred work this was, if any


class Tag:
    """A newer tag has a higher `level` and is peeled first; older Duals are constants to it.

    `add`, `subtract`, `scale` and `mix` are the arithmetic of scalar rows (see rows.py).
    """

    order = 1  # how many times its Duals are differentiated

    def __init__(
        self, count: int, max_memory: float = math.inf, outer: int = 0, *, probe: bool = False
    ) -> None:
        """`outer` is how many directions the numbers in its tangents carry themselves, if any."""
        self.count, self.max_memory, self.outer, self.probe = count, max_memory, outer, probe
        self.level = next(_levels)
        self.alive = True
        self.payer: Tag | None = None  # the job to be cut if a probe's tangent is too large
        self.snapshots = Snapshots()
        self.met_infinity = False  # until then, all its tangents are taken to be finite
        self.few = count <= (limits.FEW // 8 if outer else limits.FEW)
        self.small = limits.SMALL // (max(count, 1) * max(outer, 1))  # the largest size kept dense
        self.add, self.subtract, self.scale, self.mix = rows.arithmetic(self)
        self.name = _INTERPRETER, os.getpid(), self.level
        _tags[self.name] = self

    def fits(self, entries: float) -> bool:
        return 8 * entries <= self.max_memory

    def reserve(self, entries: float) -> None:
        """Call before making a dense tangent. A single direction cannot be cut, so it is let by."""
        if 8 * entries > self.max_memory and self.count > 1:
            raise TooLarge(self.payer or self, entries)

    def close(self) -> None:
        self.alive = False
        self.add = self.subtract = self.scale = self.mix = refuse_leftover

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.name, self.count, self.outer)


def refuse_leftover(*_: Any) -> NoReturn:
    raise DerivativeLostError(
        "This Dual is left over from a call that has ended (kept in a cache or an attribute, say) "
        "or belongs to another process, so its derivative means nothing here. Compute it again "
        "inside the function, or keep dualad.stop_gradient(x) if it is meant as a constant."
    )


HAND_MADE = Tag(1)


def _find(name: tuple[str, int, int], count: int, outer: int) -> Tag:
    tag = HAND_MADE if name[2] == HAND_MADE.level else _tags.get(name)
    if tag is None:
        tag = Tag(count, outer=outer)
        tag.close()
    return tag
