"""The sensitivity equations: if y' = f(t, y), then the jet of y changes by the jet of f.

SciPy has solved for the value by now. This second solve has the value and each derivative as
blocks of one state, and holds each block to the tolerance that suits its own size.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from dualad._dual import as_array, value_of
from dualad._tangents import Tag
from dualad._transforms.directional import pushforward
from dualad.scipy._callbacks import Callback, frozen, plain_jacobian, tags_of
from dualad.scipy._jets import Jets

_EPS = np.finfo(float).eps
_SAMPLES = 16
_WORKING_COPIES = 24  # of the state, in a solver
_PASSES = 3


class Rate:
    """The right-hand side, and a few of the points at which the solve for the value called it."""

    def __init__(self, f: Any, args: Any, tfirst: bool = True, vectorized: bool = False) -> None:
        self._callback, self._args, self.frozen_args = Callback(f), args, frozen(args)
        self._tfirst, self._vectorized = tfirst, vectorized
        self._calls, self._stride = 0, 1
        self._spread: list[tuple[float, np.ndarray]] = []
        self._news: list[tuple[float, np.ndarray]] = []  # where a closure first showed a tag

    def on_values(self, *args: Any) -> Any:
        known = len(self._callback.tags)
        result = self._callback.on_values(*args)
        if self._calls % self._stride == 0:
            self._spread.append(self._point(args))
            if len(self._spread) == _SAMPLES:
                self._spread, self._stride = self._spread[::2], 2 * self._stride
        if len(self._callback.tags) > known:
            self._news.append(self._point(args))
        self._calls += 1
        return result

    def _point(self, args: Any) -> tuple[float, np.ndarray]:
        t, y = args[:2] if self._tfirst else args[1::-1]
        return t, np.array(y[:, 0] if self._vectorized else y)

    def samples(self) -> dict[float, np.ndarray]:
        return dict(self._spread + self._news)

    def tags(self) -> set[Tag]:
        return self._callback.tags | tags_of(self._args)

    def __call__(self, t: Any, y: Any, args: Any = None) -> Any:
        given = y[:, None] if self._vectorized else y
        pair = (t, given) if self._tfirst else (given, t)
        rate = as_array(self._callback(*pair, *(self._args if args is None else args)))
        return rate if rate.shape == y.shape else np.broadcast_to(rate.ravel(), y.shape)

    def jacobian(self, t: float, y: np.ndarray) -> Any:
        def rate(state: Any) -> Any:
            return self(t, state, self.frozen_args)

        if y.dtype.kind == "c":
            return value_of(pushforward(rate, (y,), (np.eye(len(y)),))[1]).T
        return plain_jacobian(rate, y, bool(self._callback.tags))


class Augmented(NamedTuple):
    """What a solver needs. The state is the jet of y, one block after another."""

    rate: Callable[[float, np.ndarray], np.ndarray]
    start: np.ndarray
    times: np.ndarray
    rtol: np.ndarray
    atol: np.ndarray
    blocks: int


def solved_jets(
    rate: Rate,
    y0: Any,
    span: tuple[float, float],
    times: np.ndarray,
    tolerances: tuple[Any, Any],
    solve: Callable[[Augmented], np.ndarray],
) -> tuple[Jets, np.ndarray]:
    """The jets of y, of shape (len(y), len(times), jets.size). `solve` gives a row for each time."""
    low, high = sorted(span)
    samples = {t: y for t, y in rate.samples().items() if low <= t <= high and np.isfinite(y).all()}
    samples[span[0]] = value_of(y0)
    visited, wanted = np.unique(np.r_[times, list(samples), span], return_inverse=True)
    if span[1] < span[0]:
        visited, wanted = visited[::-1], len(visited) - 1 - wanted
    n = len(y0)
    rtol, atol = (np.broadcast_to(x, n) for x in tolerances)
    rtol, sizes = np.maximum(rtol, 100 * _EPS), abs(np.array(list(samples.values())))
    # No component is held much more tightly than its value ever was, nor to zero.
    atol = np.maximum(atol, rtol * np.maximum(sizes.min(0) / 100, 1e-30 * (sizes.max(0) + 1e-70)))
    typical = sizes.max(0) + atol / rtol

    def packed(t: float, state: np.ndarray) -> np.ndarray:
        return jets.pack(rate(t, jets.unpack(state.reshape(-1, n).T))).T.ravel()

    jets = Jets(rate.tags() | tags_of(y0))
    while True:
        jets.reserve(n * (len(visited) + _WORKING_COPIES))
        start = jets.pack(y0)
        if len(visited) == 1 or not n:
            found = np.broadcast_to(start[:, None], (n, len(visited), jets.size))
        else:
            scale, least = _guessed_scale(rate, jets, start, samples, (low, high), typical)
            for _ in range(0 if jets.missed else _PASSES):
                bounds = np.tile(rtol, jets.size), np.outer(jets.products(scale), atol).ravel()
                rows = solve(Augmented(packed, start.T.ravel(), visited, *bounds, jets.size))
                found = rows.reshape(len(visited), jets.size, n).transpose(2, 0, 1)
                seen = (abs(found).max(1) / typical[:, None]).max(0)
                seen = np.where(seen > least, np.minimum(seen, scale), scale)
                if jets.missed or (jets.products(seen / scale) > 0.1).all():
                    break
                scale = seen
        if not jets.missed:
            return jets, found[:, wanted[: len(times)]]
        jets = jets.widened()


def _guessed_scale(
    rate: Rate,
    jets: Jets,
    start: np.ndarray,
    samples: dict[float, np.ndarray],
    span: tuple[float, float],
    typical: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """How large each derivative may be next to y, and below what it would be rounding error.

    A parameter that cancels, as the mass of a pendulum does, leaves a derivative that is all
    rounding error. No solver can follow that to within a part of itself. It is told from a small
    derivative by the way it jumps when the point moves in its last digits.
    """
    forcing, largest_jump, jumps = np.zeros((3, jets.size))
    for t, y in samples.items():
        nudges = 1 - _EPS * np.array([0, 3, 7])
        near = np.array([jets.pack(rate(float(np.clip(t * k, *span)), y * k)) for k in nudges])
        near = np.where(np.isfinite(near), near, 0) / typical[:, None]
        size, change = abs(near).max((0, 1)), abs(np.diff(near, axis=0)).max(1)
        forcing, largest_jump = np.maximum(forcing, size), np.maximum(largest_jump, change.max(0))
        jumps += (change > size / 10).sum(0)
    noise = (jumps > 1) & (largest_jump > forcing / 100)
    forcing *= 1 / max(forcing[0], 1 / (span[1] - span[0]))  # times how long y takes to change
    guess = np.maximum((abs(start) / typical[:, None]).max(0), forcing / 10)
    least = np.where(noise, 1e4 * forcing, np.where(guess == 0, 1e-12, 0))
    return np.where(guess > least, guess, np.where(noise, forcing / _EPS, 1.0)), least


def block_diagonal(jacobian: Any, blocks: int) -> Any:
    """The matrix for Newton's iteration: every block answers to its own change as y does."""
    copies = scipy.sparse.eye_array(blocks)
    return scipy.sparse.kron(copies, scipy.sparse.coo_array(jacobian), "csc")


def block_bands(jacobian: Any, blocks: int, lower: int, upper: int) -> np.ndarray:
    """The same matrix as LSODA takes it, with entry (i, j) at [upper + i - j, j]."""
    entries = scipy.sparse.coo_array(jacobian)
    band = upper + entries.row - entries.col
    kept = (band >= 0) & (band <= lower + upper)
    bands = np.zeros((lower + upper + 1, entries.shape[1]))
    bands[band[kept], entries.col[kept]] = entries.data[kept]
    return np.tile(bands, blocks)


def from_bands(bands: Any, lower: int, upper: int) -> Any:
    bands = np.asarray(bands)[: lower + upper + 1]
    offsets, n = np.arange(upper, -lower - 1, -1), bands.shape[1]
    return scipy.sparse.dia_array((bands, offsets), shape=(n, n))
