"""The linear steps that a tape keeps. Each is one thing with two directions.

A *node* is the number of a step, and stands for its result; node 0 is zero. `pull` hands the
cotangent g of the result back to the nodes that the step read, and may write to g if it is `owned`.
`push` computes the result from theirs. They are adjoint under Re(vdot(a, b)). The cotangent of a
real node may have an imaginary part, which means nothing and is dropped.

A step on scalars is no object, but the tuple (a, x, b, y) for a x + b y.
"""

from dualad._tangents.reverse.steps.arithmetic import (
    Add,
    Broadcast,
    Combination,
    Component,
    Mask,
    Scale,
    Sum,
)
from dualad._tangents.reverse.steps.base import Step, careful_product
from dualad._tangents.reverse.steps.movement import (
    Element,
    Gather,
    Join,
    Put,
    Roll,
    Scatter,
    Stack,
    View,
    Write,
)
from dualad._tangents.reverse.steps.products import Mapped, Product, SparseProduct
