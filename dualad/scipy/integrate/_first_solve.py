"""SciPy's solve for the value, and what it shows about the user's function."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dualad._dual import own_copy, value_of
from dualad._dual.context import activity, state
from dualad._dual.decisions import Decision, watching
from dualad._dual.interop.departures import WATCHED
from dualad._tangents import Tag
from dualad.scipy._shared.callbacks import Callback, frozen, tags_of
from dualad.scipy._shared.closures import Detached

_MOST, _FEWEST, _ENTRIES = 128, 8, 2**20  # calls that are kept, and the numbers in them
_ROUNDING = 1e-6  # two results may differ by this part, however tight the tolerance is


class _Tags(list):
    def append(self, decision: Decision) -> None:
        self.extend(tags_of(decision.operands).difference(self))
        self[:] = [tag for tag in self if tag.alive]


class FirstSolve:
    """SciPy calls this in place of the function. It keeps some of the calls, evenly spread."""

    def __init__(self, function: Callable[..., object], args: tuple = ()) -> None:
        self.callback, self.args, self.frozen_args = Callback(function), args, frozen(args)
        self.callback.lend(self.frozen_args, args)
        self._kept: list[tuple[list[object], np.ndarray]] = []
        self._calls, self._stride = 0, 1

    def tags(self) -> set[Tag]:
        return self.callback.tags | tags_of(self.args)

    def on_values(self, *args: object) -> object:
        self._calls += 1
        if (self._calls - 1) % self._stride:
            return self.callback.detached_values(*args)
        given = [own_copy(x) for x in args[: len(args) - len(self.frozen_args)]]
        result = self.callback.detached_values(*args)
        with contextlib.suppress(TypeError, ValueError):  # SciPy has its own error for that
            self._kept.append((given, flat := np.array(result, complex).ravel()))
            if len(self._kept) > max(min(_MOST, _ENTRIES // (flat.size + 1)), _FEWEST):
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        return result

    def usual_sizes(self, n: int) -> np.ndarray:
        """For each of the n entries of a result, a size that only a trial far off would exceed."""
        sizes = [abs(result) for _, result in self._kept if result.size == n] or [np.zeros(n)]
        return np.nan_to_num(np.sort(sizes, 0)[9 * len(sizes) // 10], posinf=0)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around SciPy's call. A result that is a plain number may still depend on a closure's
        Dual, as `1.0 if t < a else 0.0` does. Its tag is found by the branch that it steered, or
        else by the change that another value makes."""
        seen, tags = _Tags(), self.callback.tags
        with activity(False), watching(seen):
            yield
        tags.update(tag for tag in seen if tag.alive)
        if state.active and not tags:
            other = Detached(
                self.callback.function,
                self.callback.search_budget(),
                lambda x: 1.1 * value_of(x) + 0.01 * (value_of(x) == 0),
                globals_too=True,
            )
            if other.tags and not self._is_repeated_by(Callback(other.function).on_values, 0):
                tags.update(tag for tag in other.tags if tag.alive)

    def require_repeatable(self, solver: str, tolerance: float) -> None:
        """The derivative comes from further calls, which must be calls of the same function."""
        if not self._is_repeated_by(self.callback.detached_values, max(tolerance, _ROUNDING)):
            if any(found.is_certain for found in WATCHED.values()):
                self.callback(*map(own_copy, self._kept[0][0]), *self.args)  # it may blame pandas
            raise RuntimeError(
                f"The function given to {solver} is not deterministic: called again with the same "
                "arguments, as its derivative requires, it gave another result. Compute that from "
                "the arguments alone: look a row up with np.searchsorted, draw random numbers "
                "beforehand, and for a switch that stays on, stop at an event and start again."
            )

    def _is_repeated_by(self, f: Callable[..., Any], tolerance: float) -> bool:
        """Last call first, so that a function which keeps its place cannot retrace its path."""
        sizes: dict[int, np.ndarray] = {}
        for _, result in self._kept:
            sizes[result.size] = np.fmax(sizes.get(result.size, 0), abs(result))
        with np.errstate(all="ignore"), watching():
            for given, before in reversed(self._kept):
                try:
                    again = np.array(f(*map(own_copy, given), *self.frozen_args), complex).ravel()
                except (ArithmeticError, LookupError, StopIteration, ValueError):
                    return False
                if again.shape != before.shape:
                    return False
                if (abs(again - before) > tolerance * sizes[before.size]).any():
                    return False
        return True
