"""The frequency response of a filter: a ratio of polynomials in exp(-iw)."""

import numpy as np
import scipy.signal

from dualad._dual import as_array, varies
from dualad._tangents.numeric import Array
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import Function, wraps


def _polynomial(c: Array, z: Array, circle: int) -> Array:
    """At z. If `circle` is not 0, z goes round the unit circle from 1 in that many steps."""
    if 1 < len(c) <= circle and (c.ndim == 1 or c.shape[-1] == 1):
        return np.fft.fft(np.moveaxis(c[..., 0], 0, -1) if c.ndim > 1 else c, circle)[..., : z.size]
    total = c[-1]
    for k in range(len(c) - 2, -1, -1):
        total = total * z + c[k]
    return total


@wraps(scipy.signal.freqz)
def freqz(
    by_scipy: Function,
    b: Array,
    a: Array,
    worN: Array,
    whole: bool,
    plot: object,
    fs: Array,
    include_nyquist: bool,
) -> tuple[Array, Array]:
    """`scipy.signal.freqz`, in the coefficients, the frequencies and `fs`. `plot` gets values.

    >>> import dualad
    >>> from dualad.scipy.signal import freqz
    >>> print(dualad.grad(lambda r: abs(freqz([1.0], [1.0, -r], 4)[1][0]))(0.5))
    4.0
    """
    frequencies, response = by_scipy()
    if worN is None or (np.ndim(worN) == 0 and as_array(worN).dtype.kind in "iu"):
        count = len(frequencies)
        circle = count if whole else 2 * (count - bool(include_nyquist))
        angles = 2 * np.pi / max(circle, 1) * np.arange(count)
        w = angles * (fs / (2 * np.pi)) if varies(fs) else frequencies
    else:
        w, circle = np.atleast_1d(as_array(worN)), 0
        w = w.real if np.isscalar(worN) else w
        angles = 2 * np.pi * w / fs
    z = np.exp(-1j * angles)
    top, bottom = (_polynomial(np.atleast_1d(as_array(c)), z, circle) for c in (b, a))
    return revalued(w, frequencies), revalued(top / bottom, response)
