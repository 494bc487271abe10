"""Einstein summation, and through it the tangent of any product of arrays."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np

from dualad._dual import as_array, plain
from dualad._rules.kinds import composed, multilinear, rearrange
from dualad._tangents import Tangent, contract, iota
from dualad._tangents.numeric import Array, widened

Labels = list[Any]
Factor = tuple[Any, Labels]


@composed(np.einsum)
def _einsum(*operands: Any, out: None = None, optimize: Any = False, **kwargs: Any) -> Array:
    spelled = isinstance(operands[0], str | bytes)
    places = slice(1, None) if spelled else slice(0, len(operands) // 2 * 2, 2)
    arrays = [as_array(x) for x in operands[places]]

    def call(*factors: Array) -> Array:
        args = list(operands)
        args[places] = factors
        return np.einsum(*args, optimize=optimize, **kwargs)

    def labels() -> tuple[list[Labels], Labels]:
        return _labels(*(_spelled(operands[0]) if spelled else _listed(operands)), arrays)

    if len(arrays) == 1:
        value = call(plain(arrays[0]))
        if np.may_share_memory(value, plain(arrays[0])):
            return rearrange(call, arrays[0])
    return multilinear(call, arrays, lambda i, factors: tangent_product(factors, *labels()))


# NumPy has computed the value by the time that subscripts are read, so they are valid.


def _spelled(subscripts: str | bytes) -> tuple[list[Labels], Labels | None]:
    text = subscripts if isinstance(subscripts, str) else subscripts.decode()
    left, arrow, right = text.replace(" ", "").replace("...", ".").partition("->")

    def read(term: str) -> Labels:
        return [... if letter == "." else ord(letter) for letter in term]

    return [read(term) for term in left.split(",")], read(right) if arrow else None


def _listed(operands: Sequence[Any]) -> tuple[list[Labels], Labels | None]:
    def read(term: Iterable[SupportsIndex | EllipsisType]) -> Labels:
        return [label if label is ... else operator.index(label) for label in term]

    out = read(operands[-1]) if len(operands) % 2 else None
    return [read(term) for term in operands[1::2]], out


def _labels(
    terms: list[Labels], out: Labels | None, arrays: list[Array]
) -> tuple[list[Labels], Labels]:
    """A label for every axis. Those under an ellipsis count back from -1, to broadcast."""

    def filled(term: Labels, count: int) -> Labels:
        return [x for label in term for x in (range(-count, 0) if label is ... else [label])]

    counts = [x.ndim - len(term) + (... in term) for term, x in zip(terms, arrays)]
    if out is None:
        named = [label for term in terms for label in term if label is not ...]
        out = [..., *sorted(label for label in named if named.count(label) == 1)]
    return list(map(filled, terms, counts)), filled(out, max(counts))


def tangent_product(factors: Sequence[Any], terms: Sequence[Labels], out: Labels) -> Tangent:
    """The einsum of one tangent and any number of arrays, two factors at a time."""
    pending = sorted(map(_diagonal, factors, terms), key=lambda x: not isinstance(x[0], Tangent))
    if len(pending) == 1:
        pending.append((np.ones(()), []))
    while len(pending) > 2:
        i, j, kept = _cheapest_pair(pending, out)
        (a, own), (b, other) = pending[i], pending.pop(j)
        pending[i] = (_pair if i else contract)(a, own, b, other, kept), kept
    return contract(*pending[0], *pending[1], out)


def _diagonal(x: Array | Tangent, term: Labels) -> Factor:
    """The same factor with no label repeated."""
    labels = list(dict.fromkeys(term))
    if len(labels) == len(term):
        return x, labels
    if isinstance(x, Tangent):
        at = np.einsum(iota(x.size).reshape(x.shape), *_numbered(term, labels))
        return x.take(at), labels
    return np.einsum(x, *_numbered(term, labels)), labels


def _pair(a: Array, own: Labels, b: Array, other: Labels, out: Labels) -> Array:
    """In floats, because booleans and small integers would not add up as they do in the value."""
    own, other, out = _numbered(own, other, out)
    return np.einsum(widened(a), own, widened(b), other, out, optimize=a.size * b.size > 10**7)


def _numbered(*terms: Labels) -> list[list[int]]:
    """The labels as the small integers that NumPy takes."""
    numbers: dict[Hashable, int] = {}
    return [[numbers.setdefault(label, len(numbers)) for label in term] for term in terms]


def _cheapest_pair(factors: list[Factor], out: Labels) -> tuple[int, int, Labels]:
    """The two factors whose product adds least to what is stored, and that product's labels.

    The tangent comes first among the factors, and waits while plain arrays shrink each other.
    """
    lengths = {label: n for x, term in factors for label, n in zip(term, x.shape) if n != 1}
    choices = []
    for i, j in itertools.combinations(range(len(factors)), 2):
        (a, own), (b, other) = factors[i], factors[j]
        needed = set(out).union(*(term for k, (_, term) in enumerate(factors) if k not in (i, j)))
        kept = [label for label in dict.fromkeys(own + other) if label in needed]
        growth = math.prod(lengths.get(label, 1) for label in kept) - max(a.size, b.size)
        choices.append((max(growth, 0), i == 0, growth, i, j, kept))
    return min(choices)[3:]
