"""Results that sit on a kink, as a norm does at 0. Their square is smooth; any other use is not."""

from __future__ import annotations

from collections.abc import Callable

from dualad._dual.array import DualArray
from dualad._dual.memory.cell import Cell, Layers
from dualad._dual.scalar import RealScalar, new
from dualad._tangents import Tag
from dualad._tangents.numeric import Array
from dualad._tangents.tangent import Row


class Kink:
    def __init__(self, on_use: Callable[[], None], square: Callable[[], Array] | None) -> None:
        self._on_use: Callable[[], None] | None = on_use
        self.square = square

    def used(self) -> None:
        on_use, self._on_use = self._on_use, None
        if on_use:
            on_use()


class _KinkedScalar(RealScalar):
    __slots__ = ("_kink", "_unused_row")
    _kink: Kink
    _unused_row: Row

    @property
    def _row(self) -> Row:  # type: ignore[override]
        self._kink.used()
        return self._unused_row


class _KinkedCell(Cell):
    kink: Kink

    @property
    def layers(self) -> Layers | None:
        self.kink.used()
        return vars(self)["layers"]

    @layers.setter
    def layers(self, layers: Layers | None) -> None:
        vars(self)["layers"], self.__class__ = layers, Cell  # type: ignore[assignment]

    def tags(self) -> list[Tag]:
        return [t.tag for t in vars(self)["layers"]]


def kinked(x: Array, kink: Kink) -> Array:
    """A new result, which tells the kink when its tangent is read."""
    if type(x) is DualArray:
        x._cell.__class__, x._cell.kink = _KinkedCell, kink  # type: ignore[attr-defined]
    elif isinstance(x, RealScalar):
        y = new(_KinkedScalar)
        y._value, y._tag, y._unused_row, y._lower, y._kink = (
            x._value,
            x._tag,
            x._row,
            x._lower,
            kink,
        )
        return y
    return x


def smooth_square(x: object) -> Array | None:
    """The square of a result that sits on a kink, or else None."""
    if type(x) is _KinkedScalar:
        kink = x._kink
    elif type(x) is DualArray and type(x._cell) is _KinkedCell and x._route is None:
        kink = x._cell.kink
    else:
        return None
    return kink.square() if kink.square else None
