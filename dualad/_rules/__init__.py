"""Calculus: a rule for each NumPy function. Importing this package registers them all."""

from dualad._rules import (
    algebra,
    arithmetic,
    arrays,
    matmul,
    numerics,
    reductions,
    special,
    structural,
    ufuncs,
)
