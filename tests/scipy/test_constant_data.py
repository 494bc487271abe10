"""Integers, masked arrays and tables as constant data, beside something that varies."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from oracle import difference

import dualad
import dualad.scipy

# Their sums, products and differences leave the range of a byte.
BYTES = np.array([5, 90, 20, 127, 60, 110, 3, 75, 121, 40, 99, 12])
KINDS = {
    "uint8": lambda d: d.astype(np.uint8),
    "int8": lambda d: d.astype(np.int8),
    "int32": lambda d: d.astype(np.int32) * 50_000,
    "bool": lambda d: d > 50,
    "masked": lambda d: np.ma.array(d * 1.0, mask=d == 20),
    "table": lambda d: (pd.Series if d.ndim == 1 else pd.DataFrame)(d * 1.0, -np.arange(len(d))),
}
FORMS = {
    "v": BYTES,
    "u": BYTES[:3],
    "rising": np.sort(BYTES),
    "image": BYTES.reshape(3, 4),
    "square": np.array([[120, 20, 5], [20, 110, 45], [5, 45, 100]]),
    "general": np.array([[90, 5, 127], [60, 110, 20], [3, 75, 121]]),
}
T = np.linspace(0.1, 1.2, 12)
A = np.array([[3.0, 1.0, 0.5], [1.0, 2.0, 0.2], [0.5, 0.2, 4.0]])
# Each takes the library, a scalar that varies, and the data in the forms that it names.
CALLS = {
    "lfilter x": lambda s, k, v: s.signal.lfilter([k, 1], [1, -k], v),
    "lfilter b": lambda s, k, u: s.signal.lfilter(u, u[::-1], k * T),
    "lfilter zi": lambda s, k, u, v: s.signal.lfilter([k, 1, 1, 1], [1, -k], v, zi=u)[1],
    "sosfilt": lambda s, k, v: s.signal.sosfilt([[1, k, 0, 1, -k, 0]], v),
    "filtfilt": lambda s, k, v: s.signal.filtfilt([1 - k], [1, -k], v),
    "filtfilt even": lambda s, k, v: s.signal.filtfilt([1 - k], [1, -k], v, padtype="even"),
    "filtfilt flat": lambda s, k, v: s.signal.filtfilt([1 - k], [1, -k], v, padtype="constant"),
    "filtfilt gust": lambda s, k, v: s.signal.filtfilt([1 - k], [1, -k], v, method="gust"),
    "filtfilt b": lambda s, k, u: s.signal.filtfilt(u, [1, -k], T),
    "convolve": lambda s, k, v: s.signal.convolve(v, [k, k * k]),
    "correlate": lambda s, k, v: s.signal.correlate([k, k * k], v),
    "fftconvolve": lambda s, k, v: s.signal.fftconvolve(v, [k, k * k]),
    "convolve2d": lambda s, k, image: s.signal.convolve2d(image, k * A, "same", fillvalue=2.5),
    "freqz": lambda s, k, u: s.signal.freqz(u, [1, -k], 4)[1],
    "freqz at": lambda s, k, u: s.signal.freqz(u, u[::-1], [k])[1],
    "freqz w": lambda s, k, u: s.signal.freqz([1, k], 1, u, fs=300)[1],
    "simpson x": lambda s, k, rising: s.integrate.simpson(k * T, x=rising),
    "simpson back": lambda s, k, rising: s.integrate.simpson(k * T, x=rising[::-1]),
    "simpson y": lambda s, k, v: s.integrate.simpson(v, x=T**k),
    "simpson two": lambda s, k, v: s.integrate.simpson(v[[3, 8]], x=k * T[:2]),
    "simpson dx": lambda s, k, v: s.integrate.simpson(v, dx=k),
    "trapezoid x": lambda s, k, v: s.integrate.cumulative_trapezoid(k * T, v),
    "trapezoid y": lambda s, k, v: s.integrate.cumulative_trapezoid(v, T**k),
    "gaussian": lambda s, k, image: s.ndimage.gaussian_filter(image, k, output=float, radius=2),
    "stencil": lambda s, k, image: s.ndimage.convolve(image, k * A, float, "constant", 2.5),
    "weights": lambda s, k, image: s.ndimage.correlate(k * A, image),
    "box": lambda s, k, image: s.ndimage.uniform_filter(image, 3, float, "constant", k),
    "shift": lambda s, k, v: s.ndimage.shift(v, k, float, 3, "grid-constant", 2.5),
    "shift cval": lambda s, k, v: s.ndimage.shift(v, 1.3, float, 3, "grid-constant", k),
    "rotate": lambda s, k, image: s.ndimage.rotate(image, 9 * k, output=float, mode="nearest"),
    "affine": lambda s, k, v: s.ndimage.affine_transform(v, [[k]], 0.135, output=float, order=1),
    "coordinates": lambda s, k, v: s.ndimage.map_coordinates(k * T, [v], mode="grid-wrap"),
    "cubic x": lambda s, k, rising: s.interpolate.CubicSpline(rising, T**k)([30.0, 70.0]),
    "cubic y": lambda s, k, v: s.interpolate.CubicSpline(T * k, v)(0.3),
    "cubic at": lambda s, k, u: s.interpolate.CubicSpline(100 * T, T**k)(u),
    "pchip": lambda s, k, rising, v: s.interpolate.PchipInterpolator(rising, v)(70 * k),
    "pchip y": lambda s, k, v: s.interpolate.PchipInterpolator(T**k, v)(0.7),
    "akima": lambda s, k, v: s.interpolate.Akima1DInterpolator(T**k, v)(0.7),
    "hermite": lambda s, k, v: s.interpolate.CubicHermiteSpline(T**k, v, v)(0.7),
    "spline y": lambda s, k, v: s.interpolate.make_interp_spline(T**k, v)(0.7),
    "spline x": lambda s, k, rising: s.interpolate.make_interp_spline(rising, T**k)(33.0),
    "bspline": lambda s, k, rising, v: s.interpolate.BSpline(rising, v, 2)(100 * k, 1),
    "splev": lambda s, k, rising, v: s.interpolate.splev(100 * k, (rising, v, 2)),
    "interp1d": lambda s, k, rising, v: s.interpolate.interp1d(rising, v)(70 * k),
    "interp1d x": lambda s, k, v: s.interpolate.interp1d(v, T**k, "quadratic")(33.0),
    "grid": lambda s, k, image: s.interpolate.RegularGridInterpolator((T[:3], T[:4]), image)(
        [k / 2, k / 3]
    ),
    "grid x": lambda s, k, v: s.interpolate.RegularGridInterpolator((np.sort(v)[::-1],), T**k)(
        [70 * k]
    ),
    "surface": lambda s, k, image: s.interpolate.RectBivariateSpline(T[:3], T[:4], image, kx=2)(
        k / 2, k / 3
    ),
    "solve a": lambda s, k, general: s.linalg.solve(general, k * A),
    "solve b": lambda s, k, u: s.linalg.solve(k * A, u),
    "triangular": lambda s, k, general: s.linalg.solve_triangular(general, k * A),
    "banded": lambda s, k, general: s.linalg.solve_banded((1, 1), general, k * A),
    "hermitian": lambda s, k, u: s.linalg.solveh_banded(k * np.array([[1, 1, 1], [4, 4, 4]]), u),
    "cho_solve": lambda s, k, general: s.linalg.cho_solve((general, True), k * A),
    "lstsq a": lambda s, k, image: s.linalg.lstsq(image.T, T[:4] ** k)[0],
    "lstsq b": lambda s, k, v: s.linalg.lstsq(T[:, None] ** k, v)[1],
    "eigh a": lambda s, k, square: s.linalg.eigvalsh(square, A**k + np.eye(3)),
    "eigh b": lambda s, k, square: s.linalg.eigvalsh(A**k, square),
    "eig": lambda s, k, square: np.sum(s.linalg.eigvals(A**k, square) ** 2),
    "tridiagonal": lambda s, k, u: s.linalg.eigvalsh_tridiagonal(u, [9 * k, 20 * k]),
    "power": lambda s, k, square: s.linalg.fractional_matrix_power(square, k),
    "procrustes": lambda s, k, general: s.linalg.orthogonal_procrustes(general, A**k)[0],
    "toeplitz": lambda s, k, u: s.linalg.toeplitz(u, k * T),
    "block_diag": lambda s, k, u: s.linalg.block_diag(u, k * A),
    "sylvester": lambda s, k, general, square: s.linalg.solve_sylvester(square, k * A, general),
    "lyapunov": lambda s, k, square: s.linalg.solve_continuous_lyapunov(square, k * A),
    "discrete": lambda s, k, square: s.linalg.solve_discrete_lyapunov(k * A / 9, square),
    "riccati": lambda s, k, square: s.linalg.solve_continuous_are(-k * A, square, A, A),
    "sparse": lambda s, k, general: (s.sparse.csr_array(general) * k @ general).sum(0),
    "sparse sum": lambda s, k, u: (s.sparse.diags_array(k * T[:3]) - np.diag(u)).sum(0),
    "spsolve": lambda s, k, square: s.sparse.linalg.spsolve(s.sparse.csc_array(square), k * T[:3]),
    "cg": lambda s, k, u: s.sparse.linalg.cg(k * A, u, rtol=1e-12)[0],
    "logsumexp": lambda s, k, v: s.special.logsumexp(k * T, b=v),
    "logsumexp b": lambda s, k, v: s.special.logsumexp(v, b=k * T),
    "polygamma": lambda s, k, u: s.special.polygamma(u // 40, 3 * k),
    "norm": lambda s, k, v: s.stats.norm.logpdf(v, v[::-1], 50 * k),
    "gamma": lambda s, k, v: s.stats.gamma.logsf(v, k, scale=v[::-1]),
    "poisson": lambda s, k, v: s.stats.poisson.logpmf(v, 50 * k),
    "binom": lambda s, k, v: s.stats.binom.logpmf(v // 2, v, k),
    "multinomial": lambda s, k, u: s.stats.multinomial.logpmf(u, 115, [k, 0.2, 0.8 - k]),
    "normal": lambda s, k, u: s.stats.multivariate_normal.logpdf(u, u[::-1], 99 * k * A),
    "entropy p": lambda s, k, v: s.stats.entropy(v, T**k),
    "entropy q": lambda s, k, v: s.stats.entropy(T**k, v),
    "entropy base": lambda s, k, image: s.stats.entropy(image, base=1 + k, axis=1),
    "boxcox": lambda s, k, v: s.stats.boxcox(v, k),
    "cdist": lambda s, k, general: s.spatial.distance.cdist(general, 9 * k * A),
    "cosine": lambda s, k, general: s.spatial.distance.cdist(general, A**k, "cosine"),
    "pdist": lambda s, k, general: s.spatial.distance.pdist(general, "minkowski", p=2 + k),
    "tree": lambda s, k, general: s.spatial.KDTree(general).query(30 * k * A)[0],
    "query": lambda s, k, general: s.spatial.KDTree(30 * k * A).query(general)[0],
    "apply": lambda s, k, u: s.spatial.transform.Rotation.from_rotvec(k * T[:3]).apply(u),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CALLS)
def test_the_value_and_the_slope_are_those_of_scipys_call(name):
    call = CALLS[name]
    wanted = call.__code__.co_varnames[2 : call.__code__.co_argcount]
    compared = set()
    for kind, convert in KINDS.items():

        def f(k, library=scipy, convert=convert):
            return call(library, k, *(convert(FORMS[form]) for form in wanted))

        try:
            value = np.asarray(f(np.float64(0.47)))
        except (TypeError, ValueError, KeyError, RuntimeError, NotImplementedError, OverflowError):
            continue  # SciPy takes no such data here
        try:
            found, slope = dualad.jvp(lambda k: f(k, dualad.scipy), (0.47,), (1.0,))
        except TypeError:
            assert kind == "masked"
            continue
        slack = 1e-3 if kind in ("uint8", "int8", "bool") else 1e-6  # these may be taken as float32
        expected = difference(lambda k: np.asarray(f(k)), np.float64(0.47), 1.0)
        kept = np.isfinite(expected)
        floor = slack * np.max(abs(value[kept]), initial=0)
        assert_allclose(found, value, 1e-6, err_msg=kind)
        assert_allclose(slope[kept], expected[kept], slack, floor, err_msg=kind)
        compared.add(kind)
    assert "uint8" in compared
