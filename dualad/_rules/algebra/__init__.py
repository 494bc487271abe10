"""Products, np.linalg and np.fft."""

from dualad._rules.algebra import (
    convolution,
    determinants,
    eigen,
    einsum,
    fft,
    least_squares,
    norms,
    products,
    qr,
    solving,
    svd,
)
