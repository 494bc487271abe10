"""Recursive filters. With * for convolution, the output solves a * y = b * x + zi.

So the frequency response is a ratio of polynomials in exp(-iw).
"""

from collections.abc import Callable

import numpy as np
import scipy.signal
from scipy.signal import lfilter as _plain_lfilter
from scipy.signal import sosfilt as _plain_sosfilt

from dualad._dual import as_array, value_of, varies
from dualad._dual.operands import order_of
from dualad._tangents.numeric import Array
from dualad.scipy._shared.boundaries import extended
from dualad.scipy._shared.convolution import convolved
from dualad.scipy._shared.linear import Operator, applied
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import Function, wraps


def causal(
    run: Callable[[np.ndarray, np.ndarray], np.ndarray], coefficients: np.ndarray, length: int
) -> Operator:
    """The filter `run(coefficients, x)`, from rest. Its transpose runs backwards in time."""
    kept = coefficients.astype(np.result_type(coefficients, float))
    return Operator(
        lambda x: run(kept, x),
        lambda g: run(kept.conj(), g[..., ::-1])[..., ::-1],
        (length,),
        (length,),
        is_complex=kept.dtype.kind == "c",
        stacked=True,
    )


def _along_time(x: Array, taps: Array, start: int, length: int, wanted: bool = True) -> Array:
    """A window of x * taps, along the last axis. Unless `wanted`, ones stand for its value."""
    lead = x.ndim - 1
    shape = (*x.shape[:-1], length)
    value = None if wanted else np.ones(shape, np.result_type(x.dtype, taps.dtype, float))
    return convolved(x, taps[(None,) * lead], (0,) * lead + (start,), shape, value)


def _filtered(b: Array, a: Array, x: Array, zi: Array | None, value: np.ndarray) -> Array:
    """The output along the last axis, for a[0] == 1, given its value.

    With a0 for the value of a, it solves a0 * y = b * x + zi + (a0 - a) * y. Each pass through
    that equation makes one more order of derivative exact, and none needs the right side's value.
    """
    length = x.shape[-1]
    forcing = _along_time(x, b, 0, length, wanted=False)
    if varies(zi):
        forcing = forcing + extended(zi, -1, 0, length)
    if len(a) == 1 or not value.size:
        return revalued(forcing, value)
    poles = causal(lambda a, x: _plain_lfilter([1.0], a, x), value_of(a), length)
    if not varies(a):
        return applied(forcing, poles, value)
    y, change = value, value_of(a) - a
    for _ in range(order_of(forcing, a)):
        y = applied(forcing + _along_time(y, change, 0, length, wanted=False), poles, value)
    return y


def _final_state(b: Array, a: Array, x: Array, zi: Array, y: Array) -> Array:
    """What is left of b * x + zi - a * y beyond the end of the signal."""
    length, delays = x.shape[-1], zi.shape[-1]
    last = min(length, delays)
    fed, fed_back = (
        _along_time(signal[..., length - last :], taps, last, delays)
        for signal, taps in ((x, b), (y, a))
    )
    return fed - fed_back + extended(zi, -1, length, length + delays)


def _normalized(b: Array, a: Array) -> tuple[Array, Array]:
    b, a = np.atleast_1d(as_array(b), as_array(a))
    return b / a[0], a / a[0]


def _time_last(x: Array, axis: int) -> Array:
    return np.moveaxis(as_array(x), axis, -1)


def _restored(y: Array, axis: int, value: np.ndarray) -> Array:
    return revalued(np.moveaxis(y, -1, axis), value)


@wraps(scipy.signal.lfilter)
def lfilter(
    by_scipy: Function, b: Array, a: Array, x: Array, axis: int, zi: Array | None
) -> Array | tuple[Array, Array]:
    """`scipy.signal.lfilter`, in the coefficients, the signal and `zi`.

    >>> dualad.derivative(lambda r: lfilter([1.0], [1.0, -r], [1.0, 0.0, 0.0, 0.0]))(0.5)
    array([0.  , 1.  , 1.  , 0.75])
    """
    result = by_scipy()
    (b, a), x = _normalized(b, a), _time_last(x, axis)
    if zi is None:
        return _restored(_filtered(b, a, x, None, _time_last(result, axis)), axis, result)
    value, state = result
    zi = np.broadcast_to(_time_last(zi, axis), _time_last(state, axis).shape)
    y = _filtered(b, a, x, zi, _time_last(value, axis))
    return _restored(y, axis, value), _restored(_final_state(b, a, x, zi, y), axis, state)


@wraps(scipy.signal.sosfilt)
def sosfilt(
    by_scipy: Function, sos: Array, x: Array, axis: int, zi: Array | None
) -> Array | tuple[Array, Array]:
    """`scipy.signal.sosfilt`, in the sections, the signal and `zi`.

    >>> dualad.derivative(lambda r: sosfilt([[1, 0, 0, 1, -r, 0]], [1.0, 0.0, 0.0, 0.0]))(0.5)
    array([0.  , 1.  , 1.  , 0.75])
    """
    result = by_scipy()
    sos, x = np.atleast_2d(as_array(sos)), as_array(x)
    if zi is None and not varies(sos):
        cascade = causal(_plain_sosfilt, value_of(sos), x.shape[axis])
        y = applied(_time_last(x, axis), cascade, _time_last(result, axis))
        return _restored(y, axis, result)
    states = []
    for i, section in enumerate(sos):
        if zi is None:
            x = lfilter(section[:3], section[3:], x, axis)
        else:
            x, state = lfilter(section[:3], section[3:], x, axis, as_array(zi[i]))
            states.append(state)
    if zi is None:
        return revalued(x, result)
    return revalued(x, result[0]), revalued(np.stack(states), result[1])


@wraps(scipy.signal.filtfilt)
def filtfilt(
    by_scipy: Function,
    b: Array,
    a: Array,
    x: Array,
    axis: int,
    padtype: str | None,
    padlen: int | None,
    method: str,
    irlen: int | None,
) -> Array:
    """`scipy.signal.filtfilt`, in the coefficients and the signal, by either method.

    >>> dualad.derivative(lambda gain: filtfilt([gain], [1.0, -0.5], np.ones(7)))(0.5)
    array([4., 4., 4., 4., 4., 4., 4.])
    """
    value = by_scipy()
    (b, a), x = _normalized(b, a), _time_last(x, axis)
    taps = max(len(a), len(b))
    if taps == 1:
        return _restored(b**2 * x, axis, value)
    if method == "gust":
        return _restored(_gustafsson(b, a, x, irlen), axis, value)
    edge, length = 0 if padtype is None else 3 * taps if padlen is None else padlen, x.shape[-1]
    if edge > 0:
        left, right = x[..., edge:0:-1], x[..., -2 : -edge - 2 : -1]
        if padtype != "even":
            left, right = (  # in the signal's own dtype, where SciPy's padding may wrap around
                2 * end - side if padtype == "odd" else np.broadcast_to(end, side.shape)
                for end, side in ((x[..., :1], left), (x[..., -1:], right))
            )
        x = np.concatenate([left, x, right], -1)
    # The state in which a constant input of 1 gives a constant output.
    imbalance = extended(b, 0, 0, taps) - extended(a, 0, 0, taps) * (b.sum() / a.sum())
    steady = np.cumsum(imbalance[:0:-1])[::-1]
    for _ in range(2):
        x = lfilter(b, a, x, zi=steady * x[..., :1])[0][..., ::-1]
    return _restored(x[..., edge : edge + length] if edge > 0 else x, axis, value)


def _gustafsson(b: Array, a: Array, x: Array, irlen: int | None) -> Array:
    """Choose the initial states for which the order of the two passes matters least.

    The method is from F. Gustafsson, "Determining the initial states in forward-backward
    filtering", 1996.
    """
    delays, length = max(len(a), len(b)) - 1, x.shape[-1]
    reach = length if irlen is None or length <= 2 * irlen else irlen

    def forwards(x: Array) -> Array:
        return lfilter(b, a, x)

    def backwards(x: Array) -> Array:
        return lfilter(b, a, x[..., ::-1])[..., ::-1]

    def ends(x: Array) -> Array:
        return x if reach == length else np.concatenate([x[..., :reach], x[..., -reach:]], -1)

    def with_mirror_image(rows: Array, mirrored: Array) -> Array:
        rows, mirrored = (extended(r, 1, 0, min(2 * reach, length)) for r in (rows, mirrored))
        return np.concatenate([rows, mirrored[:, ::-1]])

    # The responses to each entry of a state. SciPy drops imaginary parts here, with a warning.
    once = lfilter([1.0], a, np.eye(delays, reach)).real
    twice = backwards(once) if reach == length else backwards(once).real
    y = backwards(forwards(x))
    mismatch = ends(forwards(backwards(x)) - y)
    matrix = with_mirror_image(twice - once, once - twice)
    columns = mismatch.reshape(-1, mismatch.shape[-1]).T
    states = np.linalg.lstsq(matrix.T, columns, rcond=np.finfo(float).eps)[0]
    correction = (states.T @ with_mirror_image(twice, once)).reshape(mismatch.shape)
    if reach < length:
        middle = np.zeros((*x.shape[:-1], length - 2 * reach))
        correction = np.concatenate([correction[..., :reach], middle, correction[..., reach:]], -1)
    return y + correction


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
        w = w if np.iscomplexobj(frequencies) else w.real
        angles = 2 * np.pi * w / fs
    z = np.exp(-1j * angles)
    top, bottom = (_polynomial(np.atleast_1d(as_array(c)), z, circle) for c in (b, a))
    return revalued(w, frequencies), revalued(top / bottom, response)
