"""Types of the arguments that NumPy and SciPy take. Those of values are in _tangents/numeric.py."""

from typing import Literal

Axis = int | tuple[int, ...] | None
Order = Literal["K", "A", "C", "F"] | None
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
