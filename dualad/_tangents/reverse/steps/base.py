"""What all steps have in common."""

from collections.abc import Sequence

import numpy as np

from dualad._tangents.carrier import plain
from dualad._tangents.numeric import Array, Shape, finite, may_hide_infinity, times
from dualad._tangents.reverse.cotangents import Cotangents
from dualad._tangents.reverse.pushed import Pushed
from dualad._tangents.tangent import Tangent


class Step:
    """A linear map from `node`, of the shape `source`, to a result of the shape `shape`."""

    __slots__ = ("node", "source", "shape", "is_complex")
    node: int
    source: Shape
    shape: Shape
    is_complex: bool
    takes_floats = False  # whether the cotangent of a scalar may be a Python float

    def parents(self) -> Sequence[int]:
        return (self.node,)

    def pull(self, g: Array, owned: bool, back: Cotangents) -> None:
        raise NotImplementedError

    def push(self, held: Pushed) -> None:
        held.tangents[held.now] = self.of(held.tangent(self.node, self.source), held)

    def of(self, t: Tangent, held: Pushed) -> Tangent:
        raise NotImplementedError


def careful_product(g: Array, slope: Array) -> Array:
    """g * slope, where a zero in either beats an infinity in the other."""
    if not finite(g):
        g = np.where((plain(slope) == 0) & ~np.isfinite(plain(g)), 0, g)[()]
    return times(g, slope) if not finite(slope) or may_hide_infinity(slope) else g * slope
