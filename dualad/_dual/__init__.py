"""Duals: dispatch, tags, views and writes, and the registry of rules. No rule is written here."""

from dualad._dual import methods  # registers what the methods of Duals do
from dualad._dual.array import DualArray
from dualad._dual.dual import Dual
from dualad._dual.operands import (
    as_array,
    constant,
    holds_duals,
    join,
    operand,
    own_copy,
    peel,
    split,
    value_of,
    varies,
)
from dualad._dual.scalar import Scalar
from dualad._tangents.carrier import layers_of, plain, tags_on
