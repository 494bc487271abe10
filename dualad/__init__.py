"""Exact derivatives of ordinary NumPy code, by forward-mode dual numbers.

>>> import dualad, numpy as np
>>> dualad.grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
array([2., 4.])
"""

import importlib as _importlib

from dualad import _rules  # noqa: F401  # registers the rules
from dualad._adopt import adopt
from dualad._dual import Dual
from dualad._dual.registry import Sparse as _Sparse
from dualad._errors import DenseFallbackWarning, DerivativeLostError, NonsmoothWarning
from dualad._structs import NoDerivative, differentiable, move, ravel, zero_tangent
from dualad._transforms.custom import custom_derivative
from dualad._transforms.directional import jvp, pushforward
from dualad._transforms.evaluation import stop_gradient
from dualad._transforms.jacobians import (
    grad,
    hessian,
    hvp,
    jacobian,
    value_and_grad,
    value_and_jacobian,
    vjp,
)
from dualad._transforms.laplacians import laplacian
from dualad._transforms.limiting import limit
from dualad._transforms.one_variable import derivative, taylor

_Sparse.load = lambda: _importlib.import_module("dualad.scipy.sparse._mixing")

__all__ = [
    "DenseFallbackWarning",
    "DerivativeLostError",
    "Dual",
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
    "jvp",
    "laplacian",
    "limit",
    "move",
    "pushforward",
    "ravel",
    "stop_gradient",
    "taylor",
    "value_and_grad",
    "value_and_jacobian",
    "vjp",
    "zero_tangent",
]
