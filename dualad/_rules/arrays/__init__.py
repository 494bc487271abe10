"""Making arrays, moving their entries, writing into them and asking about them."""

from dualad._rules.arrays import (  # noqa: F401
    creation,
    joins,
    padding,
    queries,
    ranges,
    refusals,
    selection,
    series,
    shapes,
    sorting,
    writes,
)
