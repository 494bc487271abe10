"""What may be read of a Dual from outside `_dual`: its value, its tags and its tangents.

Under nested transforms the numbers in a tangent are Duals of an older tag, so this layer needs that
much too. Each function here takes any object, and treats what is no Dual as a constant.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

T = TypeVar("T")

if TYPE_CHECKING:  # so that a Dual is accepted wherever an array is
    StandIn = np.ndarray
else:
    StandIn = object


class Carrier(StandIn):
    """The base class of `Dual`."""

    __slots__ = ("_value",)
    _value: np.ndarray

    def _layers(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def _tags(self) -> list[Any]:
        raise NotImplementedError


def is_dual(x: object) -> bool:
    return isinstance(x, Carrier)


def plain(x: T) -> T:
    """The memory behind a Dual. A decision that depends on the numbers needs `value_of`."""
    return x._value if isinstance(x, Carrier) else x  # type: ignore[return-value]


def tags_on(x: object) -> Sequence[Any]:
    """The tags in which x varies, oldest first."""
    return x._tags() if isinstance(x, Carrier) else ()


def layers_of(x: object) -> tuple[Any, ...]:
    """A tangent for each tag, oldest first. Each may hold Duals of the tags before it."""
    return x._layers() if isinstance(x, Carrier) else ()
