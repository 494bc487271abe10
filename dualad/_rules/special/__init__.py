"""The ufuncs of scipy.special. Their rules are registered once the user has imported SciPy.

"DLMF n" credits a formula to chapter n of NIST's Digital Library of Mathematical Functions.
"""

import importlib
import sys

from dualad._dual.registry import LOADERS


def load() -> None:
    # Python's import lock runs the tables once, and makes other threads wait for them.
    if "scipy.special" in sys.modules:
        importlib.import_module(f"{__name__}._load")


LOADERS.append(load)
