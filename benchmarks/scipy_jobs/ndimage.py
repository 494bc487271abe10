"""Gradients through `scipy.ndimage`, at a million pixels."""

import numpy as np


def _image(scale):
    side = round(1000 * scale**0.5)
    return np.random.default_rng(0).normal(size=(side, side))


def blind_deblurring(s, scale=1):
    """The misfit of a blurred image, in the blur's width and every pixel."""
    seen = _image(scale)

    def f(x):
        return np.sum((s.ndimage.gaussian_filter(x[1:].reshape(seen.shape), x[0]) - seen) ** 2)

    return f, np.append(2.0, seen)


def registration(s, scale=1):
    """The misfit of a warped image, in the affine map and every pixel."""
    seen = _image(scale)

    def f(x):
        image, matrix = x[6:].reshape(seen.shape), x[:6].reshape(2, 3)
        return np.sum((s.ndimage.affine_transform(image, matrix, mode="mirror") - seen) ** 2)

    return f, np.append([0.98, 0.05, 1.3, -0.04, 1.01, -2.2], seen)


JOBS = {"blind_deblurring": blind_deblurring, "registration": registration}
