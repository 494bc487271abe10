"""From a Dual to one plain array and back, for solvers that take nothing else.

The *jet* of x has x's shape and one more axis. Along it lie the value, and every derivative with
at most one direction of each tag. Nothing else in this package reads or builds a tangent's data.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dualad._dual import join, split
from dualad._tangents import Dense, Tag


class Jets:
    """The layout for some tags. `pack` drops any other tag, and notes it in `missed`."""

    def __init__(self, tags: Iterable[Tag]) -> None:
        self.tags = sorted(set(tags), key=lambda tag: tag.level)
        self.missed: set[Tag] = set()
        self._widths = [1 + tag.count for tag in self.tags]
        self.size = math.prod(self._widths)

    def widened(self) -> "Jets":
        return Jets([*self.tags, *self.missed])

    def reserve(self, entries: int) -> None:
        """Call before keeping the jets of this many numbers."""
        for tag in sorted(self.tags, key=lambda tag: -tag.count):
            tag.reserve(entries * self.size)

    def products(self, sizes: np.ndarray) -> np.ndarray:
        """A jet with 1, these first derivatives, and their products for the mixed ones."""
        jet = np.ones(1)
        for width in self._widths:
            jet = np.outer(np.r_[1.0, sizes[len(jet) * np.arange(1, width)]], jet).ravel()
        return jet

    def product_rule(self) -> np.ndarray:
        """Rows i, j, k: the entry i of the jet of a product a b has the term a[j] b[k]."""
        table, size = np.zeros((3, 1), np.intp), 1
        for width in self._widths:
            each, none = np.arange(1, width), np.zeros(width - 1, np.intp)
            own = np.hstack([[[0], [0], [0]], [each, each, none], [each, none, each]])
            table, size = (size * own[:, :, None] + table[:, None]).reshape(3, -1), size * width
        return table

    def pack(self, x: Any) -> np.ndarray:
        return self._pack(x, len(self.tags))

    def _pack(self, x: Any, depth: int) -> np.ndarray:
        tag, (primal,), (t,) = split([x])
        if tag is not None and tag not in self.tags[:depth]:
            self.missed.add(tag)
            return self._pack(primal, depth)
        if not depth:
            return np.asarray(primal)[..., None]
        own, shape = self.tags[depth - 1], np.shape(primal)
        own.reserve(math.prod(shape) * math.prod(self._widths[:depth]))
        if t is None or tag is not own:
            lower = self._pack(x, depth - 1)
            rest = np.zeros((*shape, own.count * lower.shape[-1]))
        else:
            lower, rest = self._pack(primal, depth - 1), self._pack(t.dense(), depth - 1)
        return np.concatenate([lower, rest.reshape(*shape, own.count * lower.shape[-1])], -1)

    def unpack(self, jet: np.ndarray) -> Any:
        return self._unpack(jet, len(self.tags))

    def _unpack(self, jet: np.ndarray, depth: int) -> Any:
        if not depth:
            return jet[..., 0].copy()[()]
        tag, shape = self.tags[depth - 1], jet.shape[:-1]
        jet = jet.reshape(*shape, 1 + tag.count, jet.shape[-1] // (1 + tag.count))
        directions = self._unpack(jet[..., 1:, :], depth - 1)
        return join(self._unpack(jet[..., 0, :], depth - 1), Dense(tag, shape, directions))
