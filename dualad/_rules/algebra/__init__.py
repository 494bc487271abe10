"""Products, np.linalg and np.fft."""
