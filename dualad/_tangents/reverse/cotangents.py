"""The cotangents of a backward sweep: for each step, the sum of what later steps handed back.

A cotangent has its step's shape, after a leading axis if several outputs are swept together. The
sweep adds in place to those that it *owns*, which nothing else refers to. Under nesting they are
Duals of an older tag, so that a sweep is itself differentiated.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.carrier import is_dual, plain, tags_on
from dualad._tangents.numeric import Array, Shape, finite, may_hide_infinity, scatter_add, zeros
from dualad._tangents.positions import iota
from dualad._tangents.reverse.views import Move, moved

_OUTER_PRODUCTS = 64  # that wait for a matrix's cotangent, to be added in one BLAS call

_ndarray = np.ndarray


class Cotangents:
    def __init__(self, lead: Shape, careful: bool) -> None:
        self.lead = lead
        self.careful = careful  # whether something may be infinite, so that zeros need guarding
        self.of: dict[int, Array] = {}
        self.owned: set[int] = set()
        self.outer_products: dict[int, tuple[list[np.ndarray], list[np.ndarray]]] = {}

    def add(self, node: int, g: Array, owned: bool = False) -> bool:
        """Returns whether g itself was taken, and so must not be written to by the caller."""
        if not node:  # the zero, which stands for a constant of any shape
            return False
        have = self.of.get(node)
        if have is None:
            self.of[node] = g
            if owned:
                self.owned.add(node)
            return True
        if type(have) is type(g) is _ndarray and have.dtype is g.dtype:
            if node in self.owned:
                have += g
                return False
            if owned:
                g += have
                self.of[node] = g
                self.owned.add(node)
                return True
        self.of[node] = have + g
        self.owned.add(node)
        return False

    def add_multiple(self, node: int, number: float, g: Array, owned: bool) -> bool:
        if number == 1:
            return self.add(node, g, owned)
        if type(g) is _ndarray:
            if number == -1 and node in self.owned:
                have = self.of[node]
                if type(have) is _ndarray and have.dtype is g.dtype:
                    have -= g
                    return False
            if owned:
                g *= number
                self.add(node, g, True)
                return True
        self.add(node, g * number, True)
        return False

    def buffer(self, node: int, shape: Shape, like: Array) -> Array:
        """The node's cotangent as an owned array in C order, to which `like` can be added."""
        have: Any = self.of.get(node)
        if node in self.owned and type(have) is not float and have.ndim and have.flags.c_contiguous:
            if type(like) is float:
                return have
            if like.dtype.kind != "c" or have.dtype.kind == "c":
                if type(like) is _ndarray or type(have) is not _ndarray or not is_dual(like):
                    return have
        contents = [x for x in (have, like) if x is not None and type(x) is not float]
        made = self.of[node] = zeros(self.lead + shape, *contents)
        if have is not None:
            made[...] = have
        self.owned.add(node)
        return made

    def add_to_view(self, node: int, moves: tuple[Move, ...], g: Array) -> None:
        shape = moves[0][2]
        if type(g) is not _ndarray and is_dual(g) and self._is_most_of(shape, g):
            whole = zeros(self.lead + shape, g)  # a Dual's sparse tangents stay sparse this way
            moved(whole, moves, self.lead)[...] = g
            self.add(node, whole, True)
        else:
            view = moved(self.buffer(node, shape, g), moves, self.lead)
            view += g

    def add_at(self, node: int, shape: Shape, key: Any, g: Array) -> None:
        """Add g at an index of a node's cotangent. A single array holds flat positions."""
        size, count = math.prod(shape), math.prod(self.lead)
        flat = len(key) == 1 and key[0] is not Ellipsis
        if not self.lead and (flat or not self._is_most_of(shape, g)) and not is_dual(g):
            target = self.buffer(node, shape, g)
            if type(target) is _ndarray and flat:
                np.add.at(target.reshape(-1), np.ravel(key[0]), np.ravel(g))
                return
            if type(target) is _ndarray:
                np.add.at(target, key, g)
                return
        at = np.ravel(key[0] if flat else iota(size).reshape(shape)[key])
        if self.lead:
            at = (at % size + size * iota(count)[:, None]).ravel()
        if self._is_most_of(shape, g):
            at = at if self.lead or at.min() >= 0 else at % size
            self.add(
                node, scatter_add(g.ravel(), at, count * size).reshape(self.lead + shape), True
            )
        else:
            np.add.at(self.buffer(node, shape, g).reshape(-1), at, g.ravel())

    def _is_most_of(self, shape: Shape, g: Array) -> bool:
        return thresholds.SMALL_PART * g.size >= math.prod(self.lead + shape)

    def add_outer(self, node: int, left: np.ndarray, right: np.ndarray) -> None:
        """Put off adding an outer product, so that a matrix gets many of them in one call."""
        lefts, rights = self.outer_products.setdefault(node, ([], []))
        lefts.append(left)
        rights.append(right)
        if len(lefts) >= _OUTER_PRODUCTS:
            self.add_outer_products(node)

    def add_outer_products(self, node: int) -> None:
        left, right = map(np.array, self.outer_products.pop(node))
        multiply = np.multiply if len(left) == 1 else np.matmul
        self.add(node, self.product(multiply, left.T, right), True)

    def add_all_outer_products(self) -> None:
        with np.errstate(all="ignore"):
            for node in list(self.outer_products):
                self.add_outer_products(node)

    def product(self, multiply: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
        """A product in which a zero beats what is not finite, such as a datum that is missing."""
        if multiply is np.matmul and (type(a) is not _ndarray or type(b) is not _ndarray):
            a, b = _where_it_counts(a, b, -2), _where_it_counts(b, a, -1)
        result = multiply(a, b)
        if finite(result):
            return result
        self.careful = True
        good_a, good_b = np.isfinite(plain(a)), np.isfinite(plain(b))
        spoilt = multiply(1.0 - good_a, 1.0 * (plain(b) != 0)) + multiply(
            1.0 * (plain(a) != 0), 1.0 - good_b
        )
        clean = multiply(np.where(good_a, a, 0), np.where(good_b, b, 0))
        return np.where((spoilt > 0) | np.isfinite(plain(result)), result, clean)


def _where_it_counts(x: Array, other: Array, axis: int) -> Array:
    """A factor without its derivative, if that may be infinite, wherever it meets only zeros.

    `axis` is -2 for the left factor and -1 for the right. Beyond second order a zero may vary.
    """
    if not may_hide_infinity(x) or len({*tags_on(x), *tags_on(other)}) > 1:
        return x
    met = plain(other) != 0
    if other.ndim > 1:
        met = met.any(-1 if axis == -2 else -2)
    met = met.reshape(-1, met.shape[-1]).any(0)
    return np.where(met[:, None] if axis == -1 and x.ndim > 1 else met, x, plain(x))
