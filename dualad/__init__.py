"""Exact derivatives of ordinary NumPy and SciPy code, by dual numbers.

A *transform*, such as `grad`, takes your function `f` and gives its derivative. It runs `f` on
*Duals*, which are numbers and arrays that carry derivatives along with their values. A value
*varies* if it depends on what is being differentiated. The value itself is called the *primal*, and
its rate of change along some direction of the inputs is its *tangent*.

These rules hold for every transform:

- Arguments and outputs are *trees*. A tree is a number, an array, a *struct* (an instance of a
  class that is marked `differentiable`), or a tuple, namedtuple, list or dict of trees. The numbers
  and arrays in it are its *leaves*. Its tangent is a tree of the same form.
- Python numbers and integer arrays in a differentiated argument are taken as float64. Indices
  therefore belong in another argument, or in an `int` field of a struct.
- `f` gets copies of what is differentiated, and may write to them. A write to an argument that
  shares memory with another one raises. Results are plain NumPy data that the caller owns.
- Gradients and the results of `vjp`'s pullback have the dtype of the input. Other derivatives have
  that of the output. Tangents are carried in double precision, so those of `longdouble` values are
  no more accurate.
- Complex values may appear anywhere inside `f`, and in any output but that of `grad`.
- Transforms nest to any depth, and may run in several threads at once. The function that a
  transform returns can be pickled if `f` can.

>>> import dualad, numpy as np
>>> dualad.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
array([2., 4.])
"""

from importlib import metadata as _metadata

from dualad import _rules  # noqa: F401  # registers the rules
from dualad._adopt import adopt
from dualad._custom.decorator import custom_derivative
from dualad._dual import Dual
from dualad._errors import (
    DenseFallbackWarning,
    DerivativeLostError,
    JitFallbackWarning,
    NonsmoothWarning,
)
from dualad._jit.function import jit, vmap
from dualad._laplacian.transform import laplacian
from dualad._smoothness.limit import limit
from dualad._sparsity.transform import sparsity
from dualad._structs import NoDerivative, differentiable, move, ravel, stop_gradient, zero_tangent
from dualad._taylor.transforms import derivative, taylor
from dualad._transforms.directional import jvp, pushforward
from dualad._transforms.jacobians import (
    grad,
    hessian,
    hvp,
    jacobian,
    value_and_grad,
    value_and_jacobian,
    vjp,
)

try:
    __version__ = _metadata.version("dualad")
except _metadata.PackageNotFoundError:  # a source tree that is on the path, but not installed
    __version__ = "0+unknown"

__all__ = [
    "DenseFallbackWarning",
    "DerivativeLostError",
    "Dual",
    "JitFallbackWarning",
    "NoDerivative",
    "NonsmoothWarning",
    "adopt",
    "custom_derivative",
    "derivative",
    "differentiable",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "laplacian",
    "limit",
    "move",
    "pushforward",
    "ravel",
    "sparsity",
    "stop_gradient",
    "taylor",
    "value_and_grad",
    "value_and_jacobian",
    "vjp",
    "vmap",
    "zero_tangent",
]
