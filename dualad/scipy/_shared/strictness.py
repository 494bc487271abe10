"""Solvers at full accuracy, while `check_derivatives` takes differences of their values.

A derivative through a solver is that of the exact solution. Differences of a solution that is good
to three digits say little about it, so the checker asks every solver for more.
"""

import contextvars

import numpy as np

from dualad._tangents.numeric import Real

_GOAL = 1e-10  # the relative tolerance of a solver under a check
MORE_WORK = 100  # times its limit on steps, nodes or intervals

# Under a check, the relative errors that solvers have left in their values so far.
ERRORS: contextvars.ContextVar[set[float] | None] = contextvars.ContextVar("errors", default=None)


def is_strict(error: float = _GOAL) -> bool:
    """Whether a check is under way. It then allows for this relative error."""
    if (errors := ERRORS.get()) is not None:
        errors.add(error)
    return errors is not None


def tightened(relative: Real, absolute: Real) -> tuple[Real, Real]:
    """Both tolerances of a solver, made smaller by one factor."""
    factor = _GOAL / max(float(np.max(relative)), _GOAL)
    return np.multiply(relative, factor), np.multiply(absolute, factor)
