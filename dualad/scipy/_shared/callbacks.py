"""A user's function inside a solver. Any of its results may bring Duals from a closure."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dualad._dual import constant, holds_duals, operand, tags_on, value_of
from dualad._dual.context import state
from dualad._dual.decisions import watching
from dualad._dual.interop.departures import WATCHED, note_return
from dualad._dual.operands import values_of
from dualad._errors import DerivativeLostError
from dualad._structs import find_duals, stop_gradient
from dualad._tangents import Tag
from dualad._tangents.numeric import Array
from dualad._transforms.jacobians import jacobian
from dualad._transforms.plain_call import require_plain_value
from dualad.scipy._shared.closures import REFERENCES, Detached
from dualad.scipy._shared.gauges import parts_of

_SEARCHED, _SEARCHED_A_CALL = 200, 16  # references in a closure, at first and for each call so far


def tags_of(*trees: object) -> set[Tag]:
    return {tag for x in find_duals(trees) for tag in tags_on(x)}


def frozen(args: Any) -> Any:
    """Extra arguments without their derivatives. Those that have none are left untouched."""
    if type(args) is Callback:
        return args.detached
    if type(args) is tuple:
        return tuple(map(frozen, args))
    try:
        return stop_gradient(args) if find_duals(args) else args
    except TypeError:  # it holds Duals out of reach, which `on_values` drops as it does a closure's
        return args


class Callback:
    """Make it before switching activity off: the function runs in its caller's state."""

    def __init__(self, function: Callable[..., object], pair: bool = False) -> None:
        self.tags: set[Tag] = set()  # those that `on_values` has dropped
        self.function, self._pair, self._active = function, pair, state.active
        self._buffers = False
        self._copy: Detached | None = None
        self._calls, self._varying_calls, self._next_search = 0, 0, 0.0
        self._originals: dict[int, object] = {}  # of frozen arguments, until the first call
        self._unreached: set[Tag] | None = None  # tags of the Duals that the copy still has

    def lend(self, plain: Sequence[object], args: Sequence[object]) -> None:
        """SciPy will pass `plain` for these arguments. The first call still gets the Duals, so that
        whatever the function keeps of them has its derivatives."""
        self._originals = {id(x): arg for x, arg in zip(plain, args) if x is not arg}

    def __call__(self, /, *args: object, **kwargs: object) -> Array:
        """The result, or the first of a pair, with its derivatives."""
        result = self._run(args, kwargs)
        result = operand(result[0] if self._pair else result)
        self._varying_calls += 1
        if self._varying_calls.bit_count() == 1:  # ever more seldom
            if any(WATCHED[tag].is_certain for tag in tags_on(result) if tag in WATCHED):
                self._require_as_solved(frozen(args), frozen(kwargs), result)
        return result

    def _require_as_solved(self, args: tuple, kwargs: dict[str, object], result: Array) -> None:
        """The solver has had plain numbers, which pandas may treat otherwise than Duals."""
        places = [i for i, x in enumerate(args[:2]) if isinstance(x, float | np.ndarray)]
        point = {i: np.array(args[i])[()] for i in places if np.result_type(args[i]).kind in "fc"}
        # A residual is all rounding error, which counts beside the size of its derivatives.
        size = max(abs(np.nan_to_num(x)).max(initial=0) for x in parts_of(result).values())

        def on_plain(inputs: Sequence[Array]) -> Array:
            moved = dict(zip(point, inputs))
            return size + self.detached(*(moved.get(i, x) for i, x in enumerate(args)), **kwargs)

        with np.errstate(all="ignore"), watching():
            require_plain_value(on_plain, [*point.values()], size + value_of(result))

    def on_values(self, /, *args: object, **kwargs: object) -> Any:
        """What SciPy calls."""
        return self._values(self._run(args, kwargs))

    def detached(self, /, *args: object, **kwargs: object) -> Array:
        """As a call, but it may leave out the derivatives that come from the closure."""
        result = self._quickly(args, kwargs)
        return operand(result[0] if self._pair else result)

    def detached_values(self, /, *args: object, **kwargs: object) -> Any:
        """As `on_values`, but quicker. `tags` may gain some that no result depended on."""
        if self._originals:
            args, self._originals = tuple(self._originals.get(id(x), x) for x in args), {}
        if self._unreached:
            with contextlib.ExitStack() as stack:
                for tag in self._unreached:
                    stack.enter_context(tag.discarding())
                result = self._quickly(args, kwargs)
        else:
            result = self._quickly(args, kwargs)
        self._unreached = tags_of(result) if self._copy and holds_duals(result) else None
        return self._values(result)

    def _quickly(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        """Once a result has varied, and so any cache holds Duals, run a copy without them.

        The search for them is kept in proportion to the calls that it may speed up.
        """
        self._calls += 1
        if self.tags and self._calls >= self._next_search:
            self._copy = Detached(self.function, self.search_budget())
            self.tags |= self._copy.tags
            self._next_search = math.inf if self._copy.is_whole else 4 * self._calls
        if self._copy and self._copy.tags:
            before, state.active = state.active, self._active
            try:
                result = self._copy.function(*args, **kwargs)
                if self._copy.is_current():
                    return note_return(result)
            except Exception:  # the function itself raises it again, unless the copy is to blame
                pass
            finally:
                state.active = before
            self._copy, self._next_search = None, math.inf
        return self._run(args, kwargs)

    def search_budget(self) -> int:
        return min(_SEARCHED + _SEARCHED_A_CALL * self._calls, REFERENCES)

    def _values(self, result: Any) -> Any:
        return tuple(map(self._value, result)) if self._pair else self._value(result)

    def _value(self, result: object) -> object:
        if hasattr(result, "tocoo"):  # a sparse Jacobian
            self.tags |= tags_of(result)
            return stop_gradient(result)
        return values_of(result, self._dropped)

    def _dropped(self, x: Array) -> Array:
        self.tags.update(tags_on(x))
        return value_of(x)

    def _run(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        before, state.active = state.active, self._active
        try:
            if not self._buffers:
                try:
                    return note_return(self.function(*args, **kwargs))
                except (TypeError, ValueError) as error:
                    causes = error, error.__cause__, error.__context__
                    if not any(isinstance(cause, DerivativeLostError) for cause in causes):
                        raise
            # It may be writing a closure's Dual into np.zeros_like(y), where y is plain.
            self._buffers = True
            first = [constant(x.copy()) if type(x) is np.ndarray else x for x in args[:2]]
            return note_return(self.function(*first, *args[2:], **kwargs))
        finally:
            state.active = before


class OnValues:
    """`callback.detached_values` with the function's own signature, which SciPy may go by."""

    def __init__(self, callback: Callback) -> None:
        self._callback, self.__wrapped__ = callback, callback.function
        self.__name__ = getattr(callback.function, "__name__", "function")

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._callback.detached_values(*args, **kwargs)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker process has no use for derivatives."""
        return OnValues, (Callback(Detached(self.__wrapped__).function, self._callback._pair),)


def on_values(function: object) -> object:
    """For a Jacobian or the like, which steers the solver and does not define the solution."""
    if callable(function):
        return Callback(function).on_values
    return stop_gradient(function) if hasattr(function, "tocoo") else value_of(function)


def plain_jacobian(f: Callable[[Array], Array], x: np.ndarray) -> np.ndarray | csr_array:
    """The value of the Jacobian at a vector. It is sparse unless it is small."""
    return stop_gradient(jacobian(f, sparse=x.size > 32)(x))
