"""The right-hand side of an ODE: on values, on Duals, and its Jacobian on jets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csc_array

from dualad._dual import as_array
from dualad._tangents import Tag
from dualad._transforms.directional import pushforward
from dualad.scipy._shared.callbacks import Callback, frozen, plain_jacobian, tags_of
from dualad.scipy.integrate._jets import Jets

_SAMPLES = 16
_FULL = 32  # states up to which a Jacobian is taken as dense
Point = tuple[float, np.ndarray]


class Rate:
    """f(t, y, *args), and a few of the points at which the solve for the value called it."""

    # Where the Jacobian at (t, y) is nonzero, if the user's options say.
    pattern: Callable[[float, np.ndarray], Any] | None = None

    def __init__(self, f: Any, args: Any, tfirst: bool = True, vectorized: bool = False) -> None:
        self._callback, self._args, self.frozen_args = Callback(f), args, frozen(args)
        self._tfirst, self._vectorized = tfirst, vectorized
        self._calls, self._stride = 0, 1
        self._spread: list[Point] = []
        self.news: list[Point] = []  # where a closure first showed a tag
        self._known: Any = None  # the entries of the Jacobian seen so far, and their colours

    def on_values(self, *args: Any) -> Any:
        """What SciPy calls."""
        if self._calls % self._stride == 0:
            self._spread.append(self._point(args))
            if len(self._spread) == _SAMPLES:
                self._spread, self._stride = self._spread[::2], 2 * self._stride
        self._calls += 1
        known = len(self._callback.tags)
        result = self._callback.on_values(*args)
        if len(self._callback.tags) > known:
            self.news.append(self._point(args))
        return result

    def _point(self, args: Any) -> Point:
        t, y = args[:2] if self._tfirst else args[1::-1]
        return t, np.array(y[:, 0] if self._vectorized else y)

    def samples(self) -> dict[float, np.ndarray]:
        return dict(self._spread + self.news)

    def tags(self) -> set[Tag]:
        return self._callback.tags | tags_of(self._args)

    def __call__(self, t: Any, y: Any, args: Any = None) -> Any:
        given = y[:, None] if self._vectorized else y
        pair = (t, given) if self._tfirst else (given, t)
        rate = as_array(self._callback(*pair, *(self._args if args is None else args)))
        return rate if rate.shape == y.shape else np.broadcast_to(rate.ravel(), y.shape)

    def jacobian(self, t: float, y: np.ndarray, jets: Jets, scale: np.ndarray) -> Any:
        """The Jacobian of the jet of f in the jet y, both in blocks that are divided by `scale`.

        It multiplies a jet by the jet of df/dy. With only the blocks on its diagonal, Newton's
        iteration fails on a nonlinear stiff system unless the steps are tiny.
        """
        n = len(y)
        entries, colours = self._entries(t, y[:, 0].copy())
        seeds = (np.arange(colours.max() + 1)[:, None] == colours).astype(float)
        columns = pushforward(lambda state: self(t, state), (jets.unpack(y),), (seeds,))[1]
        data = jets.pack(columns)[colours[entries.col], entries.row] / scale
        data[~np.isfinite(data)] = 0  # the steps then shrink, where a factorization would fail
        result, factor, other = jets.product_rule()
        jets.reserve(4 * entries.nnz * len(result) // jets.size)
        rows, cols = entries.row[:, None] + n * result, entries.col[:, None] + n * other
        at = rows.ravel(), cols.ravel()
        return csc_array((data[:, factor].ravel(), at), shape=(n * jets.size,) * 2)

    def _entries(self, t: float, y: np.ndarray) -> tuple[Any, np.ndarray]:
        n = len(y)
        if n <= _FULL or (self.pattern is None and y.dtype.kind == "c"):
            return coo_array(np.ones((n, n))), np.arange(n)
        if self.pattern is None:
            found = plain_jacobian(lambda state: self(t, state, self.frozen_args), y)
        else:
            found = self.pattern(t, y)
        found = csc_array(found, dtype=bool)
        found = found if self._known is None else csc_array(found + self._known[0])
        if self._known is None or found.nnz > self._known[0].nnz:
            self._known = found.tocoo(), _colours(found)
        return self._known


def _colours(pattern: Any) -> np.ndarray:
    """Columns of one colour share no row, so one direction gives them all."""
    neighbours = csc_array(pattern.T @ pattern)
    colours = np.full(pattern.shape[1], -1)
    for j, near in enumerate(np.split(neighbours.indices, neighbours.indptr[1:-1])):
        taken = set(colours[near].tolist())
        colours[j] = next(c for c in range(len(taken) + 1) if c not in taken)
    return colours
