"""A derivative and its function's values at points around one, each as a vector."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualad._dual import plain
from dualad._dual.registry import sparse_module
from dualad._smoothness.doubts import Kind, Line
from dualad._tangents.direction import moved_along, typical_sizes
from dualad._tangents.numeric import Array, eps_of, generic
from dualad._transforms.evaluation import as_input

FIRST_STEP = 2.0**-10  # of an input's size; beyond the thresholds that stand for zero
_SMALL_UNITS, _WIDEST_ZERO = 1e-10, 1e3


class Reading(NamedTuple):
    """What one evaluation of a derivative gives."""

    blocks: Any  # a list of arrays, or one sparse matrix
    values: Sequence[Array]
    kinds: frozenset[Kind]  # of its doubts
    vectors: Sequence[np.ndarray] = ()  # whose derivatives are meant to be NaN


class _Sample(NamedTuple):
    slopes: Array
    values: np.ndarray
    kinds: frozenset[Kind]
    is_vector: np.ndarray  # for each value


class Neighbourhood:
    """Points on lines through the `point`, at *steps* that are shares of each input's size.

    `read` evaluates the derivative at other inputs. Only the entries in `moving` move. Whatever is
    not finite at a point, or belongs to a value that is not, is NaN, as all is where `read` fails.
    With `by_value`, each block has the axes of a value first, and else all belong to all values.
    Inputs below `zero` count as zeros.
    """

    _widening = 1.0

    def __init__(
        self,
        point: Sequence[Array],
        moving: Sequence[Array | bool],
        read: Callable[[list[Array], float], Reading],
        here: Reading,
        by_value: Sequence[int] | None,
        zero: float = 0.0,
    ) -> None:
        self.zero = zero
        self._point, self._moving, self._read, self._blocks = point, moving, read, here.blocks
        self._samples: dict[tuple[float, int], _Sample] = {}
        self._directions: dict[int, list[np.ndarray]] = {}
        self.checks: set[Line | None] = set()  # the last tests of the runs that have failed
        self.failure: Exception | None = None
        self.keeps_signs = False  # whether the other lines must stay on the first one's side
        self.value = _joined([plain(x) for x in here.values])
        self.largest_value = abs(self.value).max(initial=0, where=np.isfinite(self.value))
        self.is_sparse = hasattr(here.blocks, "tocoo")
        if self.is_sparse:  # the point itself may lack entries
            beside = [self._try(step, 0) for step in (FIRST_STEP, -FIRST_STEP)]
            matrices = [r.blocks for r in (here, *beside) if r and self._fits(r)]
            self._keys = np.unique(np.concatenate([_keys_of(m.tocoo()) for m in matrices]))
        else:
            self._keys = np.arange(sum(np.size(plain(x)) for x in here.blocks))
        self._owners = None if by_value is None else self._find_owners(here, by_value)
        self.raw = self._vector(here.blocks)
        self.eps = max([eps_of(1.0), *map(eps_of, (*point, *here.values))])
        counts = [np.count_nonzero(np.broadcast_to(m, x.shape)) for x, m in zip(point, moving)]
        self.is_line = sum(counts) < 2 and not any(x.dtype.kind == "c" for x in point)

    @property
    def usual_slope(self) -> float:
        """That at which the values would change by their own size when the inputs do."""
        reach = max((abs(v).max(initial=0) for v in self.direction(0)), default=0)
        return float(self.largest_value / (reach or 1))

    def slopes(self, step: float, turn: int = 0) -> Array:
        """The derivative on both sides, in two rows. The `turn` picks the line."""
        return np.stack([self.at(step, turn).slopes, self.at(-step, turn).slopes])

    def changes(self, step: float) -> np.ndarray:
        """The values on both sides, less those at the point where these are finite."""
        start = np.where(np.isfinite(self.value), self.value, 0)
        return np.stack([self.at(step).values, self.at(-step).values]) - start

    def at(self, step: float, turn: int = 0) -> _Sample:
        if (step, turn) not in self._samples:
            self._samples[step, turn] = self._sample(self._try(step, turn))
        return self._samples[step, turn]

    def per_entry(self, holds: np.ndarray) -> np.ndarray:
        """From what `holds` for the values, on a last axis, to whether it does for each entry."""
        if self._owners is not None:
            return holds[..., self._owners]
        return np.repeat(holds.all(-1, keepdims=True), self._keys.size, -1)

    def narrowed(self, chosen: np.ndarray) -> Neighbourhood:
        """The same for some of the entries."""
        part = copy.copy(self)
        part._keys, part.raw = self._keys[chosen], self.raw[chosen]
        part._owners = None if self._owners is None else self._owners[chosen]
        part._samples = {k: s._replace(slopes=s.slopes[chosen]) for k, s in self._samples.items()}
        return part

    def widened(self, factor: float) -> Neighbourhood | None:
        """The same with zeros moved this much farther, if any of them moves."""
        wide = copy.copy(self)
        wide._samples, wide._directions, wide._widening, wide.keeps_signs = {}, {}, factor, False
        return None if all(map(np.array_equal, wide.direction(0), self.direction(0))) else wide

    def rebuilt(self, vector: Array) -> Any:
        """The blocks that have these entries."""
        if self.is_sparse:
            at = np.unravel_index(self._keys, self._blocks.shape)
            return sparse_module(vector).csr_array((vector, at), shape=self._blocks.shape)
        blocks, end = [], 0
        for x in map(as_input, self._blocks):
            part = vector[end : (end := end + x.size)].reshape(x.shape)
            is_real = x.dtype.kind != "c" and not plain(part).imag.any()
            dtype = x.dtype if is_real else np.result_type(x.dtype, 1j)
            blocks.append((part.real if is_real else part).astype(dtype)[()])
        return blocks

    def direction(self, turn: int) -> list[np.ndarray]:
        """On the first line zeros rise and the rest shrink, which tends to stay in a domain."""
        if turn not in self._directions:
            numbers, end, found = generic((2, sum(x.size for x in self._point)), turn), 0, []
            for x, moving in zip(self._point, self._moving):
                real, imag = numbers[:, end : (end := end + x.size)].reshape((2, *x.shape))
                x = np.where(abs(plain(x)) < self.zero, 0, plain(x))
                if not turn or self.keeps_signs:
                    real = np.where(x.real > 0, -1, 1) * abs(real)
                unit = real + 1j * imag if x.dtype.kind == "c" else real
                sizes = sizes_of(x) * np.where(x == 0, self._widening, 1)
                found.append(np.asarray(sizes * unit * moving))
            self._directions[turn] = found
        return self._directions[turn]

    def moved(self, step: float, turn: int = 0) -> list[Array]:
        return moved_along(self._point, self.direction(turn), step)

    def _try(self, step: float, turn: int) -> Reading | None:
        try:
            return self._read(self.moved(step, turn), step)
        except Exception as error:  # the function may refuse points outside its domain in any way
            self.failure = error
            return None

    def _fits(self, reading: Reading) -> bool:
        if self.is_sparse:
            return reading.blocks.shape == self._blocks.shape
        return list(map(np.shape, reading.blocks)) == list(map(np.shape, self._blocks))

    def _sample(self, reading: Reading | None) -> _Sample:
        values = _joined([plain(x) for x in reading.values]) if reading else self.value
        if reading is None or not self._fits(reading) or values.shape != self.value.shape:
            nothing = np.full(self._keys.size, np.nan), np.full(self.value.size, np.nan)
            return _Sample(*nothing, frozenset(), np.zeros(self.value.size, bool))
        slopes, finite = self._vector(reading.blocks), np.isfinite(values)
        counts = self.per_entry(finite | ~np.isfinite(self.value)) & np.isfinite(plain(slopes))
        values = np.where(finite, values, np.nan)
        is_vector = np.isin(abs(values), abs(_joined(reading.vectors)))
        return _Sample(np.where(counts, slopes, np.nan), values, reading.kinds, is_vector)

    def _vector(self, blocks: Any) -> Array:
        if not self.is_sparse:
            return _joined(blocks)[self._keys]
        matrix = blocks.tocoo(copy=True)
        matrix.sum_duplicates()
        keys = _keys_of(matrix)
        _, ours, theirs = np.intersect1d(self._keys, keys, return_indices=True)
        at = np.full(self._keys.size, keys.size)
        at[ours] = theirs
        return np.concatenate([matrix.data, np.zeros(1)])[at]

    def _find_owners(self, here: Reading, by_value: Sequence[int]) -> np.ndarray:
        if self.is_sparse:
            return self._keys // max(here.blocks.shape[1], 1)
        sizes = [np.size(plain(x)) for x in here.values]
        starts, owners = np.cumsum([0, *sizes]), [np.zeros(0, int)]
        for block, i in zip(here.blocks, by_value):
            count = np.size(plain(block)) // max(sizes[i], 1)
            owners.append(np.repeat(np.arange(starts[i], starts[i + 1]), count))
        return np.concatenate(owners)


def sizes_of(x: Array) -> np.ndarray:
    """The size of each entry. A zero has about 1, unless its array is in very small units.

    A descent can find a narrow feature, but never the digits that too short a move has lost.
    """
    sizes = typical_sizes(x)
    return np.where((plain(x) == 0) & (sizes > _SMALL_UNITS), sizes.clip(1, _WIDEST_ZERO), sizes)


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def _keys_of(matrix: Any) -> np.ndarray:
    return matrix.row.astype(np.int64) * matrix.shape[1] + matrix.col
