"""How a stack of directions is stored, behind a few linear operations. No calculus is done here."""

from dualad._tangents.dense import Dense, zero
from dualad._tangents.joins import assemble, concatenate, seed
from dualad._tangents.linear import LinearMap
from dualad._tangents.maps import apply_linear, contract, sparse_product
from dualad._tangents.numeric import iota, silent
from dualad._tangents.tag import HAND_MADE, Tag, TooLarge
from dualad._tangents.tangent import Tangent

__all__ = [
    "HAND_MADE",
    "Dense",
    "LinearMap",
    "Tag",
    "Tangent",
    "TooLarge",
    "apply_linear",
    "assemble",
    "concatenate",
    "contract",
    "iota",
    "seed",
    "silent",
    "sparse_product",
    "zero",
]
