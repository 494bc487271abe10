"""How long a perturbation lives, and the signals that cut a run short."""

import itertools
import os
import uuid
import weakref
from typing import NoReturn

from dualad._errors import DerivativeLostError

Name = tuple[str, int, int]

_levels = itertools.count(1)
_INTERPRETER = uuid.uuid4().hex


class Lifetime:
    """The age of a tag. A newer one has a higher `level`, and older Duals are constants to it."""

    _by_name: "weakref.WeakValueDictionary[Name, Lifetime]" = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        self.level = next(_levels)
        self.alive = True

    def name(self) -> Name:
        """What finds this object again when a Dual is unpickled."""
        name = _INTERPRETER, os.getpid(), self.level
        self._by_name[name] = self
        return name

    @classmethod
    def named(cls, name: Name) -> "Lifetime | None":
        return cls._by_name.get(name)


class Restart(BaseException):
    """The job that owns `tag` is to be run in another way. No `except Exception` can swallow it."""

    def __init__(self, tag: Lifetime) -> None:
        self.tag = tag


class TooLarge(Restart):
    """The signal that a dense tangent of this many entries would pass the budget."""

    def __init__(self, tag: Lifetime, entries: float) -> None:
        self.tag, self.entries = tag, entries
        self.operation = ""  # filled in by the outermost NumPy call on the way up


def refuse_leftover(*_: object) -> NoReturn:
    raise DerivativeLostError(
        "This Dual is left over from a call that has ended (kept in a cache or an attribute, say) "
        "or belongs to another process, so its derivative means nothing here. Compute it again "
        "inside the function, or keep dualad.stop_gradient(x) if it is meant as a constant."
    )
