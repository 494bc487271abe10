"""NumPy's functions in the steps of a program. They give values only, and no derivative.

A function that has no lowering here works all the same, as a call from the program.
"""

from dualad._jit.lowering import (  # each registers its own
    composites,
    creation,
    decompositions,
    elementwise,
    fourier,
    indexing,
    least_squares,
    linalg,
    moving,
    ordering,
    products,
    reductions,
    stand_ins,
    tangents,
)
