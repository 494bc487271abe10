"""Duals: dispatch, tags, views and writes, and the registry of rules. No rule is written here."""

from dualad._dual import methods  # noqa: F401  # completes the classes
from dualad._dual.array import DualArray
from dualad._dual.base import Dual
from dualad._dual.operands import (
    as_array,
    constant,
    holds_duals,
    join,
    operand,
    peel,
    plain,
    split,
    value_of,
    varies,
)
from dualad._dual.scalar import Scalar
from dualad._tangents.offer import Looked

__all__ = [
    "Dual",
    "DualArray",
    "Looked",
    "Scalar",
    "as_array",
    "constant",
    "holds_duals",
    "join",
    "operand",
    "peel",
    "plain",
    "split",
    "value_of",
    "varies",
]
