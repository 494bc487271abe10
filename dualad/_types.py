"""Types of the arguments that NumPy and SciPy take. Those of values are in _tangents/numeric.py."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

Axis = int | tuple[int, ...] | None
Order = Literal["K", "A", "C", "F"] | None
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Integers = int | Sequence[int] | np.ndarray
Mask = bool | Sequence[bool] | np.ndarray
