"""Products, np.linalg and np.fft."""

from dualad._rules.algebra import einsum, fft, products, solving  # noqa: F401
