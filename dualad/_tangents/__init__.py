"""How a stack of directions is stored, behind a few linear operations. No calculus is done here."""

from dualad._tangents.forward.inner import Peel, divergence, inner, inner_of_rows, inner_product
from dualad._tangents.forward.policy.products import transposed_product
from dualad._tangents.forward.policy.tag import HAND_MADE, ForwardTag
from dualad._tangents.forward.storage import Forward
from dualad._tangents.lifetime import Restart, TooLarge
from dualad._tangents.linear import LinearMap
from dualad._tangents.numeric import silent
from dualad._tangents.positions import iota
from dualad._tangents.reverse.tag import ReverseTag
from dualad._tangents.reverse.windows import TapedRun
from dualad._tangents.tag import Tag
from dualad._tangents.tangent import Tangent, contract
