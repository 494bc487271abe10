"""A sum over a million distances."""

import numpy as np


def scaling_stress(s, scale=1):
    """The stress of multidimensional scaling, in the coordinates of every point."""
    rng = np.random.default_rng(0)
    count = round(1415 * scale**0.5)
    target = s.spatial.distance.pdist(rng.normal(size=(count, 8)))

    def f(x):
        return np.sum((s.spatial.distance.pdist(x) - target) ** 2)

    return f, rng.normal(size=(count, 3))


JOBS = {"scaling_stress": scaling_stress}
