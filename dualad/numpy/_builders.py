"""np.r_, np.c_ and np.vectorize, which build arrays without asking their arguments."""

import sys
from typing import Any

import numpy as np

from dualad._dual import Dual, as_array, constant, holds_duals, operand, plain, value_of
from dualad._dual.context import state
from dualad._dual.registry import RULES
from dualad._errors import DerivativeLostError
from dualad._rules.arrays.results import valued
from dualad._rules.kinds import rearrange
from dualad.numpy._calls import gathered, wants_buffers
from dualad.numpy._proxies import Proxy


class Concatenator(Proxy):
    def __len__(self) -> int:
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _concatenator, (self._find, "r_" if self._original is np.r_ else "c_")

    def __getitem__(self, key: Any) -> Any:
        join = self._original
        if not state.active or not wants_buffers(sys._getframe(1)):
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


def _concatenator(find: Any, name: str) -> Any:
    return find(getattr(np, name))


def _range(part: slice) -> Any:
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if np.iscomplexobj(step):
        return np.linspace(start, part.stop, int(abs(step)))
    return RULES[np.arange](start, part.stop, step)


class Vectorized(np.vectorize):
    """NumPy does the broadcasting, on positions; then it assembles the values of the results."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not state.active or not callable(self.pyfunc):
            return super().__call__(*args, **kwargs)
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        entries = {}
        for key in given.keys() - self.excluded:
            x = gathered(given[key])
            if isinstance(x, Dual):
                entries[key] = as_array(x).ravel()
                given[key] = np.arange(x.size).reshape(x.shape)
        results: list[Any] = []

        def record(*items: Any, **named: Any) -> int:
            chosen: dict[Any, Any] = {**dict(enumerate(items)), **named}
            for key, flat in entries.items():
                chosen[key] = flat[chosen[key]] if self.signature else flat.item(chosen[key])
            results.append(self.pyfunc(*map(chosen.pop, range(len(items))), **chosen))
            return len(results) - 1

        inputs, _, outputs = (self.signature or "").partition("->")
        at = np.vectorize(
            record, [np.intp], excluded=self.excluded, signature=inputs and f"{inputs}->()" or None
        )(*map(given.pop, range(len(args))), **given)
        if not at.size:
            return super().__call__(
                *map(value_of, args), **{k: value_of(x) for k, x in kwargs.items()}
            )
        if not any(map(holds_duals, results)) and not wants_buffers(sys._getframe(1)):
            finish = lambda value, items: value  # noqa: E731
        else:
            finish = _assembled
        replay = np.vectorize(
            lambda i: _values(results[i]),
            self.otypes,
            signature=outputs and f"()->{outputs}" or None,
        )
        value, ordered = replay(at), [results[i] for i in at.flat]
        if isinstance(value, tuple):
            return tuple(map(finish, value, zip(*ordered)))
        return finish(value, ordered)


def _values(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_values, result))
    return plain(operand(result)) if holds_duals(result) else result


def _assembled(value: np.ndarray, items: Any) -> Any:
    if not holds_duals(items):
        return constant(value)
    if value.dtype.kind in "biu":
        value_of(items)  # a look, as far as a custom rule's probe is concerned
    elif value.dtype.kind not in "fc":
        objects = np.fromiter(items, object, len(items))
        return (
            objects.reshape(value.shape)
            if objects.size == value.size
            else np.array(items, object).reshape(value.shape)
        )
    return valued(value, lambda: as_array(items).reshape(value.shape))
