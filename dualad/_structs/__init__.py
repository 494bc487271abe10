"""Trees of numbers, arrays and structs, and their tangents. This layer knows no calculus."""

from dualad._structs.annotations import NoDerivative
from dualad._structs.decorator import differentiable
from dualad._structs.fields import is_struct
from dualad._structs.storage import copy_fields
from dualad._structs.structure import Structure
from dualad._structs.trees import flatten
from dualad._structs.vectors import move, ravel, stop_gradient, zero_tangent
from dualad._structs.walk import find_duals, holds_varying, map_leaves
