"""Noting the Duals that depart from NumPy's rules for floats, into an object array or pandas.

Neither asks a Dual how to compute, so the value may then differ from that of the plain call. The
transform that watches a tag compares the two; see `_transforms/plain_call.py`.
"""

import math
import threading
from typing import TypeVar

import numpy as np

from dualad._tangents import Tag
from dualad._tangents.carrier import Carrier
from dualad._tangents.numeric import Array

T = TypeVar("T")

_REMEMBERED = 10_000  # scalars that wait for their object array to come back


class Departures:
    """The departures of one run."""

    is_certain = False
    at_zero = False  # whether one was zero, where two different formulas tend to agree

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.scalars: list[Array] = []  # in object arrays that may yet come back untouched

    def confirm_scalars(self) -> None:
        scalars, self.scalars = self.scalars, []
        if scalars:
            self.is_certain = True
            self.at_zero |= not all(x._value for x in scalars)  # type: ignore[attr-defined]


WATCHED: dict[Tag, Departures] = {}


def note_departure(x: Array) -> None:
    """Note that the Dual x has met pandas, or has been copied into an object array."""
    tags = x._tags()  # type: ignore[attr-defined]
    for tag, found in list(WATCHED.items()):
        if tag is tags[-1] if tags else found.thread == threading.get_ident():
            found.is_certain = True
            found.at_zero |= bool(tags) and not x._value.any()  # type: ignore[attr-defined]


def note_entry(x: Array, tag: Tag) -> None:
    """Note that NumPy puts the scalar x, whose newest tag this is, into an object array."""
    if found := WATCHED.get(tag):
        found.scalars.append(x)
        if len(found.scalars) > _REMEMBERED:
            found.confirm_scalars()


def note_return(result: T) -> T:
    """Excuse the scalars of a result such as `np.array([a, b])`, which was only returned.

    An entry that is not finite may have gone through a step that treats it as no float is treated.
    """
    if isinstance(result, Carrier):
        return result
    if isinstance(result, tuple):
        for item in reversed(result):
            note_return(item)
    elif isinstance(result, np.ndarray) and result.dtype == object:
        entries = result.ravel().tolist()
        values = [getattr(x, "_value", x) for x in entries]
        if all(isinstance(x, int | float | np.floating) and math.isfinite(x) for x in values):
            for x in reversed(entries):
                found = WATCHED.get(getattr(x, "_tag", None))  # type: ignore[arg-type]
                if found and found.scalars and found.scalars[-1] is x:
                    found.scalars.pop()
    return result
