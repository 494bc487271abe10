"""Making arrays, moving their entries, writing into them and asking about them."""

from dualad._rules.arrays import (
    creation,
    joins,
    padding,
    queries,
    ranges,
    refusals,
    selection,
    shapes,
    sorting,
    writes,
)
