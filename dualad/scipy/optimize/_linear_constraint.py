"""SciPy's own `LinearConstraint` holds array Duals, but converts a list of them to floats."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import LinearConstraint as _LinearConstraint

from dualad._dual import holds_duals, operand
from dualad._dual.context import activity


class LinearConstraint(_LinearConstraint):
    """`scipy.optimize.LinearConstraint`, whose matrix and limits may vary.

    >>> import dualad
    >>> from dualad.scipy.optimize import LinearConstraint, minimize
    >>> def nearest(a):
    ...     line = LinearConstraint([[1, 1]], [a], [a])
    ...     return minimize(lambda x: x @ x, [0, 0], constraints=line).x[0]
    >>> print(f"{dualad.grad(nearest)(8.0):.4f}")
    0.5000
    """

    def __init__(
        self,
        A: ArrayLike,
        lb: ArrayLike = -np.inf,
        ub: ArrayLike = np.inf,
        keep_feasible: ArrayLike = False,
    ) -> None:
        stacked = [operand(x) if holds_duals(x) else x for x in (A, lb, ub)]
        with activity(False):
            super().__init__(*stacked, keep_feasible)
