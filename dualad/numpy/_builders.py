"""np.r_, np.c_ and np.vectorize, which build arrays without asking their arguments."""

import pkgutil
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualad._dual import Dual, as_array, constant, holds_duals, value_of
from dualad._dual.context import state
from dualad._dual.registry import RULES
from dualad._errors import DerivativeLostError
from dualad._rules.formulas import valued
from dualad._rules.kinds import rearrange
from dualad._tangents.numeric import Array
from dualad.numpy._calls import gathered, wants_buffers
from dualad.numpy._proxies import Proxy


class Concatenator(Proxy):
    def __len__(self) -> int:
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        name = "r_" if self._original is np.r_ else "c_"
        return pkgutil.resolve_name, (f"dualad.numpy:{name}",)

    def __getitem__(self, key: Any) -> Any:
        join = self._original
        if not state.active or not wants_buffers():
            return join[key]
        items = key if isinstance(key, tuple) else (key,)
        if not any(
            holds_duals((x.start, x.stop, x.step) if type(x) is slice else x) for x in items
        ):
            return constant(join[key])
        directive = items[:1] if isinstance(items[0], str) else ()
        if directive in [("r",), ("c",)]:
            raise DerivativeLostError("An np.matrix cannot hold derivatives. Use a 2-D array.")
        parts = [_range(x) if type(x) is slice else x for x in items[len(directive) :]]
        return rearrange(lambda *arrays: join[(*directive, *arrays)], *parts)


def _range(part: slice) -> Array:
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if np.iscomplexobj(step):
        return np.linspace(start, part.stop, int(abs(step)))
    return RULES[np.arange](start, part.stop, step)


class Vectorized(np.vectorize):
    """NumPy broadcasts positions in place of Duals, and then assembles the results' values."""

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if not state.active or not callable(self.pyfunc):
            return super().__call__(*args, **kwargs)
        inputs, _, outputs = (self.signature or "").partition("->")
        results, at = self._results(inputs, args, kwargs)
        if not at.size:
            options = {name: value_of(x) for name, x in kwargs.items()}
            return super().__call__(*map(value_of, args), **options)
        signature = f"()->{outputs}" if outputs else None
        value = np.vectorize(lambda i: _values(results[i]), self.otypes, signature=signature)(at)
        if not holds_duals(results) and not wants_buffers():
            return value
        ordered = [results[i] for i in at.flat]
        if isinstance(value, tuple):
            return tuple(map(_assembled, value, zip(*ordered)))
        return _assembled(value, ordered)

    def _results(
        self, inputs: str, args: Sequence[object], kwargs: dict[Any, object]
    ) -> tuple[list[Any], np.ndarray]:
        """What the function returned, and for each entry of the output, which of those is its."""
        given = {**dict(enumerate(args)), **kwargs}
        duals = {}
        for key in given.keys() - self.excluded:
            x = gathered(given[key])
            if isinstance(x, Dual):
                duals[key] = as_array(x).ravel()
                given[key] = np.arange(x.size).reshape(x.shape)
        results = []

        def record(*items: object, **named: object) -> int:
            chosen: dict[Any, Any] = {**dict(enumerate(items)), **named}
            for key, flat in duals.items():
                chosen[key] = flat[chosen[key]] if inputs else flat.item(chosen[key])
            positional = [chosen.pop(i) for i in range(len(items))]
            results.append(self.pyfunc(*positional, **chosen))
            return len(results) - 1

        signature = f"{inputs}->()" if inputs else None
        recorder = np.vectorize(record, "p", excluded=self.excluded, signature=signature)
        positional = [given.pop(i) for i in range(len(args))]
        return results, np.asarray(recorder(*positional, **given))


def _values(result: object) -> object:
    if isinstance(result, tuple):
        return tuple(map(_values, result))
    return value_of(result)


def _assembled(value: Array, items: Sequence[object]) -> Array:
    if not holds_duals(items) or value.dtype.kind in "biu":
        return constant(value)
    if value.dtype == object and value.size == len(items):
        return np.fromiter(items, object).reshape(value.shape)
    if value.dtype.kind not in "fc":
        return as_array(items).reshape(value.shape).astype(value.dtype)
    return valued(value, lambda: as_array(items).reshape(value.shape))
