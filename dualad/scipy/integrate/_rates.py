"""The right-hand side of an ODE: on values, on Duals, and its Jacobian."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csc_array

from dualad._dual import as_array, value_of
from dualad._tangents.numeric import Array, Real
from dualad._transforms.directional import pushforward
from dualad.scipy._shared.callbacks import plain_jacobian
from dualad.scipy.integrate._first_solve import FirstSolve

_FULL = 32  # states up to which a Jacobian is taken as dense
Rates = Callable[[Real, Array], Array]


class Rate(FirstSolve):
    """f(t, y, *args), and the times at which the solve for the value called it."""

    # A matrix that is nonzero where the Jacobian at (t, y) is, if the user's options give one.
    pattern: Callable[[float, np.ndarray], object] | None = None

    def __init__(
        self, f: Callable[..., object], args: tuple, tfirst: bool = True, vectorized: bool = False
    ) -> None:
        super().__init__(f, args)
        self._tfirst, self._vectorized = tfirst, vectorized
        self.times: list[float] = []
        self._known: tuple[csc_array, np.ndarray] | None = None  # entries so far, and colours

    def on_values(self, *args: object) -> object:
        """What SciPy calls."""
        self.times.append(args[0 if self._tfirst else 1])  # type: ignore[arg-type]
        return super().on_values(*args)

    def __call__(self, t: Real, y: Array) -> Array:
        return self.shaped(self.callback, t, y, self.args)

    def shaped(self, f: Callable[..., Array], t: Real, y: Array, args: tuple) -> Array:
        given = y[:, None] if self._vectorized else y
        pair = (t, given) if self._tfirst else (given, t)
        rate = as_array(f(*pair, *args))
        rate = rate if rate.dtype == y.dtype else rate.astype(y.dtype)
        return rate if rate.shape == y.shape else np.broadcast_to(rate.ravel(), y.shape)

    def jacobian(self, t: float, y: np.ndarray) -> np.ndarray | csc_array:
        """The value of df/dy. It only steers Newton's iteration, so what is not finite is 0."""

        def f(state: Array) -> Array:
            return self.shaped(self.callback.detached, t, state, self.frozen_args)

        def columns(seeds: np.ndarray) -> np.ndarray:
            return value_of(pushforward(f, (y,), (seeds.astype(y.dtype),))[1])

        if len(y) <= _FULL or (self.pattern is None and y.dtype.kind == "c"):
            return np.nan_to_num(columns(np.eye(len(y))).T, posinf=0, neginf=0)
        if self.pattern is None:
            matrix = csc_array(plain_jacobian(f, y))
        else:
            pattern, colours = self._coloured(csc_array(self.pattern(t, y), dtype=bool))
            rows, cols = pattern.nonzero()
            entries = columns(np.arange(colours.max() + 1)[:, None] == colours)[colours[cols], rows]
            matrix = csc_array((entries, (rows, cols)), pattern.shape)
        matrix.data[~np.isfinite(matrix.data)] = 0
        return matrix

    def _coloured(self, found: csc_array) -> tuple[csc_array, np.ndarray]:
        found = found if self._known is None else csc_array(found + self._known[0])
        if self._known is None or found.nnz > self._known[0].nnz:
            self._known = found, _colours(found)
        return self._known


def _colours(pattern: csc_array) -> np.ndarray:
    """Columns of one colour share no row, so one direction gives them all."""
    neighbours = csc_array(pattern.T @ pattern)
    colours = np.full(pattern.shape[1], -1)
    for j, near in enumerate(np.split(neighbours.indices, neighbours.indptr[1:-1])):
        taken = set(colours[near].tolist())
        colours[j] = next(c for c in range(len(taken) + 1) if c not in taken)
    return colours
