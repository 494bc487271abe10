"""The ufuncs of scipy.special, registered once SciPy has been imported."""
