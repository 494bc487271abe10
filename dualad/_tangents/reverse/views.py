"""Reshapes, transposes and slices that wait on a reverse tangent.

A loop that takes `x.reshape(n, n).T[i]` at every turn must pay for the row alone. So these moves
are no steps of their own: they pile up, and are then done together on a view of x's cotangent.
"""

import math
from typing import Any, Literal, TypeVar

import numpy as np

from dualad._tangents.numeric import Shape
from dualad._tangents.positions import iota

Movable = TypeVar("Movable", bound=Any)  # an array, a Dual or a tangent
_ALL = (slice(None),)
# What is done; with which shape, axes or key; and the shape before it.
Move = tuple[Literal["reshape", "transpose", "slice"], Any, Shape]


def moved(x: Movable, moves: tuple[Move, ...], lead: Shape = ()) -> Movable:
    """The view of x, which has the leading axis `lead` if there is one."""
    for kind, argument, _ in moves:
        if kind == "slice":
            x = x[_ALL + argument if lead else argument]
        elif kind == "reshape":
            x = x.reshape(lead + argument)
        else:
            x = x.transpose((0, *[a + 1 for a in argument]) if lead else argument)
    return x


def moved_back(x: Movable, moves: tuple[Move, ...], lead: Shape) -> Movable:
    """The inverse of `moved`, for moves that slice nothing."""
    for kind, argument, before in reversed(moves):
        if kind == "reshape":
            x = x.reshape(lead + before)
        else:
            axes = sorted(range(len(argument)), key=argument.__getitem__)
            x = x.transpose((0, *[a + 1 for a in axes]) if lead else axes)
    return x


def positions_of(moves: tuple[Move, ...]) -> np.ndarray:
    """Where each entry of the view lies in the array that it is a view of."""
    shape = moves[0][2]
    return moved(iota(math.prod(shape)).reshape(shape), moves)


def stays_contiguous(moves: tuple[Move, ...]) -> bool:
    """Whether these moves are sure to leave a C-ordered array in one piece, fit to be reshaped."""
    for kind, key, _ in moves:
        if kind == "transpose":
            return False
        if kind == "slice":
            rest = [part for part in key if part is not None]
            while rest and type(rest[0]) is int:
                del rest[0]
            if rest and type(rest[0]) is slice and rest[0].step is None:
                del rest[0]
            if any(part is not Ellipsis and part != _ALL[0] for part in rest):
                return False
    return True
