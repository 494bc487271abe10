"""Where dispatch finds the rule for a NumPy function. The rules layer fills it."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

Rule = Callable[..., Any]

# Keyed by a function, a ufunc, or (ufunc, method name). A bare method name is the fallback for
# that method, and gets the ufunc as its first argument.
RULES: dict[object, Rule] = {}

# The slopes and the divisor of each elementwise rule. A piecewise constant function has neither.
SLOPES: dict[object, tuple[Sequence[object], Rule | None]] = {}

# Functions that have no derivative here, each with the reason and the way out.
REFUSED: dict[object, str] = {}

# Called before giving up on a function, to register rules whose library has been imported since.
LOADERS: list[Callable[[], None]] = []


class Sparse:
    """Sparse matrices that vary are built on SciPy, in a higher layer, and are loaded on demand."""

    load: Callable[[], ModuleType]  # gives dualad.scipy.sparse._mixing
