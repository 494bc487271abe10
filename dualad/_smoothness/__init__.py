"""Derivatives at points where the steps of a function are not smooth.

`comparisons` and `kinks` observe the steps, and with `runs` raise *doubts*, which `notes` gathers.
`settling` then looks at the `neighbourhood` of the point, and keeps, mends or refuses the result.
"""

from dualad._dual.observers import Notes
from dualad._smoothness import comparisons, kinks  # these register their observers
from dualad._smoothness.notes import Doubts

Notes.outermost = Doubts
