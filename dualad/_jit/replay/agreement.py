"""Whether a program has given what the function itself gave."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualad._jit.trees import any_node, is_numeric

_NOISE = 4  # times what a change in the last digits of the arguments does


def _pairs(got: Any, expected: Any) -> Iterator[tuple[np.ndarray, np.ndarray] | None]:
    """The numbers at the same places of two results, or None where the results differ otherwise."""
    kind = type(expected)
    if got is expected:
        return
    if type(got) is not kind:
        yield None
    elif is_numeric(expected) or kind in (float, complex):
        got, expected = np.asarray(got), np.asarray(expected)
        yield (
            (got, expected) if (got.shape, got.dtype) == (expected.shape, expected.dtype) else None
        )
    elif hasattr(kind, "tocoo"):
        if (got.shape, got.dtype) != (expected.shape, expected.dtype):
            yield None
        else:
            at = (abs(got) + abs(expected)).tocoo().coords
            yield tuple(
                np.ravel(x.tocsr()[at]) if at[0].size else np.zeros(0) for x in (got, expected)
            )  # type: ignore[misc]
    elif not callable(expected) and (node := any_node(expected)) and (own := any_node(got)):
        if (own.form, len(own.parts)) != (node.form, len(node.parts)):
            yield None
        for pair in zip(own.parts, node.parts):
            yield from _pairs(*pair)
    elif not np.array_equal(got, expected):
        yield None


def _gap(got: np.ndarray, expected: np.ndarray) -> float:
    differs = (got != expected) & ((got == got) | (expected == expected))
    if expected.dtype.kind not in "fc":
        return np.inf if differs.any() else 0.0
    return float(
        np.nan_to_num(abs(got - expected)[differs], nan=np.inf, posinf=np.inf).max(initial=0)
    )


@np.errstate(all="ignore")
def agrees(got: object, expected: object, tolerance: float, nearby: object = None) -> bool:
    """`nearby` is the program's result at slightly other inputs, which shows what noise can do."""
    try:
        pairs = [*_pairs(got, expected)]
    except Exception:  # an object that cannot be compared
        return False
    noise = [pair and _gap(*pair) for pair in _pairs(nearby, got)] if nearby is not None else []
    for i, pair in enumerate(pairs):
        if pair is None:
            return False
        if gap := _gap(*pair):
            if gap == np.inf:
                return False
            size = abs(pair[1][np.isfinite(pair[1])]).max(initial=0)
            if gap > size * max(tolerance, np.finfo(pair[1].dtype).eps ** 0.5):
                if len(noise) != len(pairs) or gap > _NOISE * (noise[i] or 0):
                    return False
    return True
