"""The ufuncs of scipy.special. Their rules are registered once the user has imported SciPy.

"DLMF n" credits a formula to chapter n of NIST's Digital Library of Mathematical Functions.
"""

import importlib

from dualad._dual.registry import when_imported

# Python's import lock runs the tables once, and makes other threads wait for them.
when_imported("scipy.special", lambda _: importlib.import_module(f"{__name__}._load"))
