"""A gradient through `scipy.fft`, at a million pixels."""

import numpy as np


def spectral_energy(s, scale=1):
    """The energy of a field in the basis of cosines, in every pixel."""
    field = np.random.default_rng(0).normal(size=(1000 * scale, 1000))
    stiffness = np.add.outer(*(np.linspace(0, 1, n) ** 2 for n in field.shape))

    def f(x):
        return np.sum(stiffness * s.fft.dctn(x, norm="ortho") ** 2)

    return f, field


JOBS = {"spectral_energy": spectral_energy}
