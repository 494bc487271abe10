"""A step of the function, as it is offered to a tag that does not apply rules as written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from dualad._tangents.numeric import Array


class Looked(BaseException):
    """A custom rule used the value of a probe, which stands for every tangent and has none."""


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
