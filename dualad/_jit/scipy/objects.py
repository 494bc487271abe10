"""Objects of `dualad.scipy` whose commonest methods are native."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from dualad._jit.capture.array import NotLowered, copied
from dualad._jit.capture.calls import as_it_is_now, called, is_captured
from dualad._jit.capture.recorder import recorder
from dualad._jit.trees import Node, data_node, taken_apart


class PartlyNative:
    """It stands for `make(*args, **kwargs)`, which the program calls for any other use.

    The `fields` become its attributes. Their lowerings must guard against what would make that
    call raise. If anything fails, the function is captured again without such objects.
    """

    def __init__(
        self,
        kind: type,
        make: Callable[..., object],
        args: tuple[object, ...],
        kwargs: dict[str, object],
        **fields: object,
    ) -> None:
        if recorder().is_closed:
            raise NotLowered
        recorder().has_opened = True
        leaves, build = taken_apart((args, kwargs), is_captured, data_node, as_it_is_now)
        kept = build(map(copied, leaves))
        vars(self).update(fields, _kind=kind, _make=functools.partial(called, make, *kept))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def whole(self) -> Any:
        with recorder().deriving():
            return self._make()

    def as_node(self) -> Node:
        return Node([self.whole()], lambda parts: parts[0], self._kind)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.whole(), name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise recorder().refuse(f"it changes a {self._kind.__name__}. Build a new one in one call")
