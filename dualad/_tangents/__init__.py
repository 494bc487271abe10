"""How a stack of directions is stored, behind a few linear operations. No calculus is done here."""

from dualad._tangents.contraction import contract
from dualad._tangents.eager.dense import Dense
from dualad._tangents.eager.policy.products import transposed_product
from dualad._tangents.eager.policy.tag import HAND_MADE, EagerTag
from dualad._tangents.eager.storage import Eager
from dualad._tangents.eager.traced import Traced, TracedTag
from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import silent
from dualad._tangents.pending.recording import Recording, TooManyWindows
from dualad._tangents.pending.tag import PendingTag
from dualad._tangents.positions import iota
from dualad._tangents.tag import Restart, TooLarge
from dualad._tangents.tangent import Tag, Tangent

__all__ = [
    "HAND_MADE",
    "Dense",
    "Eager",
    "EagerTag",
    "LinearMap",
    "PendingTag",
    "Recording",
    "Restart",
    "Tag",
    "Tangent",
    "TooLarge",
    "TooManyWindows",
    "Traced",
    "TracedTag",
    "contract",
    "iota",
    "silent",
    "transposed_product",
]
