"""Jets that know how much cancellation went into them, and a choice of method by that."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from dualad._errors import RULE_ADVICE, DerivativeLostError
from dualad._rules.special import jets
from dualad._rules.special.jets import Jet
from dualad._tangents.numeric import Array

MOST_LOSS = 1e6  # terms may be this many times their sum, which leaves it ten digits
_UNDERFLOW = 1e-290


class Sum:
    """A jet, and the size of the terms that were added to make each coefficient.

    The rounding error of a coefficient is about its size times the machine's epsilon.
    """

    __array_ufunc__ = None

    def __init__(self, jet: Jet, size: Jet | None = None) -> None:
        self.jet, self.size = jet, jet.map(abs) if size is None else size

    def __getitem__(self, at: Array) -> Sum:
        return Sum(self.jet[at], self.size[at])

    def __add__(self, other: Sum) -> Sum:
        return Sum(self.jet + other.jet, self.size + other.size)

    def __sub__(self, other: Sum) -> Sum:
        return Sum(self.jet - other.jet, self.size + other.size)

    def __mul__(self, other: Sum | Jet) -> Sum:
        if isinstance(other, Jet):
            return Sum(self.jet * other, self.size * other.map(abs))
        mine, theirs = self.jet.map(abs), other.jet.map(abs)
        return Sum(self.jet * other.jet, self.size * theirs + mine * (other.size - theirs))

    def exp(self) -> Sum:
        jet = jets.exp(self.jet)
        return Sum(jet, jet.map(abs) * (1 + self.size))

    def reciprocal(self) -> Sum:
        jet = 1 / self.jet
        return Sum(jet, jet.map(abs) * self.size * jet.map(abs))

    def blurred(self, x: Jet) -> Sum:
        """Allow for cancellation within each term, which has x above and below the line."""
        return Sum(self.jet, self.size * jets.exp(x.change().map(abs) / (1 + abs(x.value)) + 0.0))

    def is_accurate(self) -> Array:
        tests = [
            np.isfinite(c) & (self.size.terms[m] <= MOST_LOSS * abs(c) + _UNDERFLOW)
            for m, c in self.jet.terms.items()
        ]
        return functools.reduce(np.logical_and, tests)


def merged(places: Sequence[np.ndarray], parts: Sequence[Sum]) -> Sum:
    return Sum(*(jets.merged(places, x) for x in zip(*((p.jet, p.size) for p in parts))))


Method = tuple[Callable[..., Array | np.bool], Callable[..., Sum]]  # where it applies, and how


def leniently(method: Callable[..., Sum]) -> Callable[..., Sum]:
    """The method, with each error judged against the largest derivative and not its own."""

    def call(*args: Jet) -> Sum:
        found = method(*args)
        size, error = (
            functools.reduce(np.maximum, map(abs, x.terms.values()))
            for x in (found.jet, found.size)
        )
        return Sum(found.jet, found.jet.map(abs) * (error / (size + _UNDERFLOW)))

    return call


def refusal(name: str) -> Method:
    """The last of a function's methods."""

    def refuse(*args: Jet) -> Sum:
        point = ", ".join(str(np.ravel(x.value)[0]) for x in args)
        raise DerivativeLostError(
            f"{name} cannot be differentiated in its parameters at ({point}): no method of "
            f"dualad's keeps nine digits there. {RULE_ADVICE}"
        )

    return lambda *args: np.True_, refuse


def first_accurate(methods: Sequence[Method], *args: Jet) -> Sum:
    """For each entry, the result of the first method that applies and keeps its digits.

    The last method takes whatever is left.
    """
    (applies, method), *others = methods
    if not others:
        return method(*args)
    shape = np.broadcast_shapes(*(x.value.shape for x in args))
    done = np.broadcast_to(applies(*(x.value for x in args)), shape).copy()
    if not done.any():
        return first_accurate(others, *args)
    found = method(*args) if done.all() else method(*(x[done] for x in args))
    accurate = np.broadcast_to(found.is_accurate(), done[done].shape if shape else ())
    done[done] = accurate
    if done.all():
        return found
    rest = first_accurate(others, *(x[~done] for x in args))
    if not done.any():
        return rest
    return merged([np.flatnonzero(done), np.flatnonzero(~done)], [found[accurate], rest])
