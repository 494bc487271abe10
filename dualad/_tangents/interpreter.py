"""The hook by which a tag takes over the steps of a function, in place of applying their rules.

Taylor series, Laplacians and the probes of custom rules each put an interpreter on their tag.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

from dualad._tangents.lifetime import refuse_leftover
from dualad._tangents.numeric import Array

# What a primitive does: it adds entries up, picks them by a mask, multiplies by a sparse constant,
# is linear in each of two inputs, solves for each matrix of a stack, or works entry by entry.
Role = Literal["sum", "choice", "sparse", "product", "solve", "entrywise"]


def role_of(rule: object) -> Role | None:
    return getattr(rule, "role", None)


class Offer(NamedTuple):
    """One call of a rule. Steps that only move data or sum it are not offered.

    The `rule` is an `Elementwise`, the function that a product computes, the function that was
    decorated with `primitive`, or the function that has a custom derivative.
    """

    kind: Literal["elementwise", "product", "primitive", "custom"]
    rule: Any
    operands: Sequence[Array]  # what may vary, with all its tags, as Duals, arrays or numbers
    options: object  # the rest of the call, which with `rule` says what is computed
    is_linear: bool  # in the operands that have the newest tag, taken together
    again: Callable[..., Any]  # the same call on other operands, which is offered in its turn
    first_order: Callable[[], Any]  # the result that an ordinary newest tag would get
    partial: Any = None  # of a product: as `multilinear` takes it


class Interpreter:
    """What computes the steps in which its tag is the newest."""

    has_values = True  # False if its Duals stand for tangents, and have no value to look at

    def take_over(self, step: Offer) -> Any:
        """Return the result of the step."""
        raise NotImplementedError

    def look(self, x: Any, branches: bool) -> None:
        """Take word that the value of a Dual decides something, which may be a Python branch."""


class _Ended(Interpreter):
    def take_over(self, step: Offer) -> NoReturn:
        refuse_leftover()


ENDED = _Ended()  # that of every tag whose call has ended
