"""Any product of a tangent with a constant array, brought into the one form that storages have."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

from dualad._tangents.numeric import Array, widened
from dualad._tangents.tangent import Linear, Tangent

Labels = Sequence[Hashable]


def matmul(a: Any, b: Any) -> Tangent:
    """a @ b, where one is a tangent and the other a constant array."""
    if isinstance(b, Tangent) and a.ndim == 2 and b.ndim == 1:
        return b.reshape((1, *b.shape, 1)).product(a[None]).reshape(a.shape[:1])
    left = [*range(2 - a.ndim, 0), "i", "j"][-a.ndim :]
    right = [*range(2 - b.ndim, 0), "j", "k"] if b.ndim > 1 else ["j"]
    out = [*range(2 - max(a.ndim, b.ndim), 0), *"i" * (a.ndim > 1), *"k" * (b.ndim > 1)]
    if isinstance(a, Tangent):
        return contract(a, left, b, right, out)
    return contract(b, right, a, left, out)


def contract(t: Tangent, own: Labels, constant: Array, other: Labels, out: Labels) -> Tangent:
    """einsum(t, own, constant, other, out). Axes of length 1 broadcast; no operand repeats one."""
    mine = {label: n for label, n in zip(own, t.shape) if n != 1}
    theirs = {label: n for label, n in zip(other, constant.shape) if n != 1}
    lengths = mine | theirs
    shape = tuple(lengths.get(label, 1) for label in out)
    if 0 in lengths.values():
        return t.tag.zero(shape)
    t, constant = t.reshape(tuple(mine.values())), constant.reshape(tuple(theirs.values()))
    if alone := [a for a, label in enumerate(mine) if label not in theirs and label not in out]:
        t = t.sum(tuple(alone))
    if alone := [a for a, label in enumerate(theirs) if label not in mine and label not in out]:
        constant = widened(constant).sum(tuple(alone))
    own = [label for label in mine if label in theirs or label in out]
    other = [label for label in theirs if label in mine or label in out]
    batch = [label for label in out if label in mine and label in theirs]
    inner = [label for label in own if label not in out]
    rows = [label for label in other if label not in mine]
    columns = [label for label in own if label not in theirs]

    def arranged(x: Linear, labels: Labels, *groups: list[Hashable]) -> Linear:
        x = x.transpose(tuple(labels.index(label) for group in groups for label in group))
        return x.reshape(tuple(math.prod(lengths[label] for label in g) for g in groups))

    t = arranged(t, own, batch, inner, columns)
    t = t.product(arranged(constant, other, batch, rows, inner))
    labels = batch + rows + columns
    t = t.reshape(tuple(lengths[label] for label in labels))
    return t.transpose(tuple(labels.index(x) for x in out if x in lengths)).reshape(shape)
