"""The matrices that `sparse=True` returns. Inside another transform, their entries may vary."""

import importlib
from types import ModuleType

from dualad._dual import varies
from dualad._dual.registry import varying_sparse


def sparse_module(*data: object) -> ModuleType:
    """Where to find `csr_array`, `hstack` and `vstack` for matrices with these arrays of data."""
    return varying_sparse() if any(map(varies, data)) else importlib.import_module("scipy.sparse")
