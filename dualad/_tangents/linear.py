"""A linear map as one object with both of its directions."""

from collections.abc import Callable
from typing import NamedTuple

from dualad._tangents.numeric import Array, Shape


class LinearMap(NamedTuple):
    """A map A that is linear over the reals, with Re(vdot(A u, v)) = Re(vdot(u, A* v)).

    Both functions get an array with one extra leading axis, keep that axis, and never write to
    their argument. Under nesting it is a Dual of an older tag. They may be called long after the
    rule has returned, so nobody may be able to write to what they hold.
    """

    apply: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]
    shape: Shape  # of the result
    batch: int = 0  # leading axes that index blocks which the map keeps apart
    is_complex: bool | None = None  # whether the result is; by default, if the tangent is
    nbytes: int = 0  # of the memory that the two functions keep alive
    applies_cheaply: bool = True  # False if `apply` has to be pieced together from many adjoints
