"""The derivative of a solution: F(y, p) = 0 gives dy = -inv(F_y) F_p dp, whoever found y."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from dualad._dual import value_of
from dualad._tangents import Tag
from dualad._tangents.numeric import Array
from dualad.scipy._shared.callbacks import tags_of
from dualad.scipy._shared.systems import System, solved


def implicit(
    residual: Callable[[Array], Array], y: Array, inverse: Callable[[Array], Array]
) -> Array:
    """The plain y as a Dual, with derivatives that keep `residual(y)` still.

    The parameters are whatever varies inside `residual`, and `inverse` applies that of the value of
    F_y. Each step y -= inv(F_y) F(y), taken with the value of F left out, moves no value and makes
    one more order of derivative exact. The same factors so serve every order and the adjoint.
    """
    tags: set[Tag] = set()
    steps = 0
    while steps < max(sum(tag.order for tag in tags), 1):
        error = residual(y)
        tags |= tags_of(error)
        y = y - inverse(error - value_of(error))
        steps += 1
    return y


def at_solution(
    residual: Callable[[Array], Array], y: np.ndarray, system: System | csr_array
) -> Array:
    """As `implicit`, for a vector or matrix y. `system` solves with F_y, or is its inverse."""

    def inverse(error: Array) -> Array:
        columns = error.reshape(y.shape if y.ndim > 1 else (len(y), 1))
        step = solved(None, columns, system) if isinstance(system, System) else system @ columns
        return step.reshape(y.shape)

    return implicit(residual, y, inverse)
