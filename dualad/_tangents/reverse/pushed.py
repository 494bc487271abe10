"""The forward tangents of kept steps, while those are being multiplied out from the seeds."""

import math

from dualad._tangents import precision
from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.forward.policy.tag import ForwardTag
from dualad._tangents.numeric import Array, Shape
from dualad._tangents.tag import Row, Store
from dualad._tangents.tangent import Tangent

_SMALL_READ = 4  # a part this many times smaller than its buffer is read by its positions

_NUDGE = 1e-13


class Pushed:
    """The forward tangents of nodes, each as a tangent, a row or a store. The others are zero."""

    is_sample = False  # whether only the sizes of the tangents matter

    def __init__(self, tag: ForwardTag, values_only: bool) -> None:
        self.tag, self.values_only = tag, values_only
        self.tangents: dict[int, Tangent] = {}
        self.rows: dict[int, Row] = {}
        self.stores: dict[int, Store] = {}
        self.last_use: dict[int, int] = {}
        self.now = 0

    def slope(self, x: Array) -> Array:
        """A step's slope, without its own derivatives if only values are wanted.

        What is zero only at this value of a slope that varies is not zero for good, so such a
        slope is moved a little.
        """
        if not self.values_only or not is_dual(x):
            return x
        return (
            plain(x) * (1 + _NUDGE * (2 + math.sin(self.now)))
            + (plain(x) == 0) * precision.NUDGED_ZERO
        )

    def tangent(self, node: int, shape: Shape) -> Tangent:
        if node in self.tangents:
            return self.tangents[node]
        if node in self.rows:
            return self.tag.from_row(self.rows[node], True)
        return self.stores[node].snapshot() if node in self.stores else self.tag.zero(shape)

    def row(self, node: int, position: int = 0) -> Row:
        if node in self.rows:
            return self.rows[node]
        holder = self.tangents.get(node) or self.stores.get(node)
        return self.tag.zero_row if holder is None else holder.element(position)

    def reads_store(self, node: int, shape: Shape, part: Shape) -> bool:
        """Whether a part of a buffer is better read by its positions than from a snapshot."""
        return node in self.stores and _SMALL_READ * math.prod(part) < math.prod(shape)

    def store_after(self, node: int, shape: Shape) -> Store:
        """A store that starts as this node, to be written to."""
        if node in self.stores and self.last_use.get(node) == self.now:
            return self.stores.pop(node)
        return self.tag.open_store(shape, self.tangent(node, shape) if node else None, True)

    def forget(self, node: int) -> None:
        self.tangents.pop(node, None)
        self.rows.pop(node, None)
        self.stores.pop(node, None)
