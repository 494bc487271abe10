"""How a stack of directions is stored, behind a few linear operations. No calculus is done here."""

from dualad._tangents.contraction import contract
from dualad._tangents.forward.dense import Dense
from dualad._tangents.forward.policy.products import transposed_product
from dualad._tangents.forward.policy.tag import HAND_MADE, EagerTag
from dualad._tangents.forward.storage import Eager
from dualad._tangents.forward.traced import Traced, TracedTag
from dualad._tangents.lifetime import Restart, TooLarge
from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import silent
from dualad._tangents.positions import iota
from dualad._tangents.reverse.recording import Recording, TooManyWindows
from dualad._tangents.reverse.tag import PendingTag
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
