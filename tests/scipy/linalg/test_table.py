"""Each function against SciPy's own, with the keywords that change what it computes."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy, difference

import dualad
from dualad.scipy import linalg

RNG = np.random.default_rng(3)
M, N, P = RNG.normal(size=(3, 3, 3))
TALL, OTHER = RNG.normal(size=(2, 4, 3))
X, EYE = np.array([0.7, 1.3]), np.eye(3)
VERSION = tuple(map(int, scipy.__version__.split(".")[:2]))


def square(x):
    return np.sin(M * x[0] + N * x[1]) + np.diag([2.0, 3.0, 4.5])


def turning(x):
    """Two of its eigenvalues are complex."""
    return square(x) + 2 * (P - P.T)


def positive(x):
    return square(x) @ square(x).T / 9


def tall(x):
    return np.sin(TALL * x[0] + OTHER * x[1])


def thin(x):
    """Of rank 2."""
    return tall(x)[:, :2] @ square(x)[:2]


def twisted(a):
    return a + 0.3j * a[::-1] ** 2


def hermitian(x):
    return twisted(square(x)) @ twisted(square(x)).conj().T / 9


def band(x, lower=False):
    rows = np.concatenate([tall(x).T[:2], 6 + tall(x).T[2:]])
    return rows[::-1] if lower else rows


def diagonals(x):
    return tall(x)[:, 0] + np.arange(4), tall(x)[1:, 1]


def plant(x):
    return square(x) / 3, tall(x)[:2].T, positive(x), positive(x)[1:, 1:]


def complex_plant(x):
    a, b, _, r = plant(x)
    return twisted(a), twisted(b), hermitian(x), r, twisted(square(x)).T / 2, b[::-1] / 9j


def unsigned(w, v):
    """The signs that SciPy gives may flip from one point to the next."""
    return w, v * v[..., :1, :]


def two(f, x):
    return np.stack([f(x), f(x[::-1])])


CASES = {
    "solveh_banded": lambda s, x: s.solveh_banded(band(x), tall(x)),
    "solveh_banded, lower": lambda s, x: s.solveh_banded(
        band(x, True) * (1 + 0.2j), TALL, lower=True
    ),
    "solveh_banded, narrow": lambda s, x: s.solveh_banded(band(x)[1:] * (1 + 0.2j), TALL[:, 0]),
    "inv": lambda s, x: s.inv(twisted(square(x))),
    "det": lambda s, x: s.det(two(square, x)),
    "norm": lambda s, x: (s.norm(x), s.norm(tall(x), 1), s.norm(tall(x), 3, 0, True)),
    "pinv": lambda s, x: s.pinv(twisted(tall(x)).T),
    "pinv, deficient": lambda s, x: s.pinv(thin(x), return_rank=True),
    "pinv, cut": lambda s, x: s.pinv(square(x), atol=2.5),
    "lstsq": lambda s, x: s.lstsq(tall(x), tall(x**2)[:, 0]),
    "lstsq, wide": lambda s, x: s.lstsq(twisted(tall(x)).T, square(x), lapack_driver="gelss"),
    "lstsq, cut": lambda s, x: s.lstsq(square(x), M * x[0], cond=0.55),
    "lstsq, gelsy": lambda s, x: s.lstsq(thin(x), OTHER, 1e-9, lapack_driver="gelsy")[:3],
    "lu": lambda s, x: s.lu(twisted(tall(x))),
    "lu, wide": lambda s, x: s.lu(tall(x).T, permute_l=True),
    "lu, stack": lambda s, x: s.lu(two(tall, x)[:, 1:], p_indices=True),
    "qr": lambda s, x: s.qr(tall(x)),
    "qr, pivoting": lambda s, x: s.qr(twisted(tall(x)), mode="economic", pivoting=True),
    "qr, r": lambda s, x: s.qr(tall(x), mode="r"),
    "svd": lambda s, x: s.svd(tall(x)),
    "svd, gesvd": lambda s, x: s.svd(twisted(tall(x)).T, False, lapack_driver="gesvd"),
    "svd, values": lambda s, x: (s.svd(tall(x), compute_uv=False), s.svdvals(square(x))),
    "eig": lambda s, x: s.eig(turning(x), left=True),
    "eig, complex": lambda s, x: s.eig(twisted(square(x)), homogeneous_eigvals=True),
    "eig, pair": lambda s, x: s.eig(positive(x), positive(x[::-1] / 2) + EYE, left=True),
    "eigvals": lambda s, x: s.eigvals(turning(x), square(x**2)),
    "eigvalsh": lambda s, x: s.eigvalsh(square(x), hermitian(x), type=2, subset_by_index=(1, 2)),
    "eigh": lambda s, x: s.eigh(twisted(square(x)), lower=False),
    "eigh_tridiagonal": lambda s, x: unsigned(*s.eigh_tridiagonal(*diagonals(x))),
    "eigh_tridiagonal, some": lambda s, x: s.eigh_tridiagonal(*diagonals(x), False, "i", (1, 2)),
    "eigh_tridiagonal, one row": lambda s, x: s.eigh_tridiagonal(x[:1] ** 3, x[:0]),
    "eigvalsh_tridiagonal": lambda s, x: s.eigvalsh_tridiagonal(*diagonals(x), "v", (0.5, 9)),
    "logm": lambda s, x: s.logm(turning(x)),
    "logm, complex": lambda s, x: s.logm(twisted(square(x))),
    "logm, negative": lambda s, x: s.logm(turning(x) - 4 * EYE),
    "fractional_matrix_power": lambda s, x: s.fractional_matrix_power(turning(x), -x[1]),
    "fractional_matrix_power, whole": lambda s, x: s.fractional_matrix_power(thin(x)[1:], 3),
    "polar": lambda s, x: s.polar(twisted(tall(x))),
    "polar, wide": lambda s, x: s.polar(tall(x).T) + s.polar(tall(x).T, "left"),
    "procrustes": lambda s, x: s.orthogonal_procrustes(twisted(tall(x)), tall(x**2)),
    "toeplitz": lambda s, x: (s.toeplitz(twisted(x)), s.toeplitz([1, 2, 3], x**2)),
    "circulant": lambda s, x: s.circulant(tall(x)),
    "sylvester": lambda s, x: s.solve_sylvester(turning(x), square(x)[1:, 1:], tall(x)[:2].T),
    "sylvester, complex": lambda s, x: s.solve_sylvester(twisted(turning(x)), hermitian(x), M),
    "discrete_lyapunov": lambda s, x: s.solve_discrete_lyapunov(twisted(turning(x)), square(x)),
    "continuous_are": lambda s, x: s.solve_continuous_are(*plant(x)),
    "continuous_are, general": lambda s, x: s.solve_continuous_are(*complex_plant(x)),
    "discrete_are": lambda s, x: s.solve_discrete_are(*plant(x), balanced=False),
    "discrete_are, general": lambda s, x: s.solve_discrete_are(*complex_plant(x)),
}
STACKS = {
    "solveh_banded": lambda s, x: s.solveh_banded(two(band, x), TALL),
    "pinv": lambda s, x: s.pinv(np.stack([tall(x), thin(x)])),
    "lstsq": lambda s, x: s.lstsq(two(tall, x), tall(x**2)),
    "qr": lambda s, x: (s.qr(two(tall, x), pivoting=True), s.qr(two(tall, x), mode="r")),
    "svd": lambda s, x: s.svd(two(tall, x)),
    "eig": lambda s, x: s.eig(np.stack([turning(x), square(x)])),
    "eigh_tridiagonal": lambda s, x: unsigned(
        *s.eigh_tridiagonal(two(tall, x)[..., 0], diagonals(x)[1])
    ),
    "logm": lambda s, x: s.logm(two(square, x)),
    "polar": lambda s, x: s.polar(two(tall, x)),
    "procrustes": lambda s, x: s.orthogonal_procrustes(two(tall, x), OTHER),
    "sylvester": lambda s, x: s.solve_sylvester(two(square, x), positive(x), M),
    "discrete_are": lambda s, x: s.solve_discrete_are(two(square, x), *plant(x)[1:]),
}
if VERSION >= (1, 16):
    CASES |= {f"{name}, stack": case for name, case in STACKS.items()}
if VERSION >= (1, 17):
    CASES["inv, assumed"] = lambda s, x: (
        [
            s.inv(twisted(square(x)), assume_a=kind, lower=True)
            for kind in ("sym", "diagonal", "upper triangular")
        ]
        + [s.inv(square(x), assume_a="pos")]
    )


@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name):
    storages = [] if "," in name else ["default"]  # a variant is still run in both modes
    assert_matches_numpy(lambda x: CASES[name](linalg, x), X, storages=storages)


FUNCTIONS = {
    "sqrtm": linalg.sqrtm,
    "logm": linalg.logm,
    "power": lambda a: linalg.fractional_matrix_power(a, 0.3),
    "polar": lambda a: linalg.polar(a)[0],
}


@pytest.mark.parametrize("matrix", [EYE, 2 * EYE + np.eye(3, k=1)], ids=["equal", "defective"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_smooth_where_eigenvalues_repeat(name, matrix):
    def f(x):
        return FUNCTIONS[name](matrix + M * x[0] + N * x[1]).real

    assert_matches_numpy(f, np.zeros(2), storages=["default"])


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_logm_over_a_wide_spectrum(size):
    w = size * np.array([1e-6, 1.0, 1e6])
    gaps = w[:, None] - w + np.diag(w)
    expected = (np.log(w[:, None] / w) + EYE) / gaps
    assert_allclose(dualad.jvp(linalg.logm, (np.diag(w),), (np.ones((3, 3)),))[1], expected, 1e-11)


def test_expm_of_a_large_matrix():
    a, e, g = RNG.normal(size=(3, 32, 32)) / 6
    slope = difference(scipy.linalg.expm, a, e)
    assert_allclose(dualad.jvp(linalg.expm, (a,), (e,))[1], slope, atol=1e-10)
    gradient = dualad.grad(lambda a: np.sum(g * linalg.expm(a)))(a)
    assert_allclose(np.sum(gradient * e), np.sum(g * slope))


def test_expm_to_a_high_order_beside_a_huge_matrix():
    def corner(t):
        return linalg.expm(t * np.stack([[[0.0, 1.0], [-1.0, 0.0]], -1e20 * np.eye(2)]))[0, 0, 1]

    assert_allclose(dualad.derivative(corner, order=4)(0.7), np.sin(0.7), rtol=1e-12)


def test_finite_eigenvalues_beside_an_infinite_one():
    def f(x):
        w = linalg.eigvals(square(x), np.diag([1.0, 0.0, 1.0]) * x[0])
        return w[np.isfinite(w)]

    assert_matches_numpy(f, X, storages=["default"])


def test_a_few_levels_of_a_long_chain():
    grid = np.linspace(-8, 8, 20_000)
    step = grid[1] - grid[0]

    def ground_state(k):
        d, e = 1 / step**2 + k * grid**2 / 2, np.full(len(grid) - 1, -0.5 / step**2)
        w, v = linalg.eigh_tridiagonal(d, e, select="i", select_range=(0, 0))
        return np.stack([w[0], v[:, 0] ** 2 @ grid**2])  # sqrt(k) / 2 and 1 / (2 sqrt(k))

    assert_allclose(dualad.derivative(ground_state)(1.0), [0.25, -0.25], 1e-5)


def test_only_the_vectors_of_repeated_levels_are_undefined():
    def f(e):
        return linalg.eigh_tridiagonal([1.0, 1.0, 3.0], e, select="i", select_range=(1, 2))[1]

    slopes = dualad.jvp(f, (np.zeros(2),), (np.ones(2),))[1]
    assert np.isnan(slopes[:, 0]).all()
    assert_allclose(abs(slopes[:, 1]), [0, 0.5, 0])


def test_the_square_of_a_norm_is_smooth_at_zero():
    assert_allclose(dualad.hessian(lambda x: linalg.norm(x) ** 2)(np.zeros(3)), 2 * EYE, atol=1e-12)


def test_a_riccati_solution_varies_with_the_symmetric_part_of_a_weight():
    a, b, q, r = plant(X)
    gradient = dualad.grad(lambda q: linalg.solve_continuous_are(a, b, q, r)[0, 1])(q)
    assert_allclose(gradient, gradient.T)


@pytest.mark.parametrize("name", ["inv", "pinv", "polar", "qr", "lu", "svd", "eig"])
def test_single_precision_values_are_scipys(name):
    a = turning(X).astype("f")
    values, tangents = dualad.jvp(getattr(linalg, name), (a,), (M.astype("f"),))
    wide = dualad.jvp(getattr(linalg, name), (a.astype(float),), (M,))[1]
    for got, wanted in zip(values, getattr(scipy.linalg, name)(a), strict=True):
        assert_array_equal(got, wanted, strict=True)
    assert_allclose(tangents[-1], wide[-1], atol=1e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda a: linalg.qr(a, mode="raw"), "raw"),
        (lambda a: linalg.eigvals(a, EYE, homogeneous_eigvals=True), "homogeneous_eigvals"),
        (lambda a: abs(linalg.eig(a, EYE)[1]), r"eig\(solve\(b, a\)\)"),
        (lambda a: linalg.svd(1j * a[1:], lapack_driver="gesvd"), "gesvd"),
        (lambda a: linalg.lstsq(a, M, 0.7, lapack_driver="gelsy")[0], "gelsy"),
    ],
)
def test_what_is_refused(call, cause):
    with pytest.raises(dualad.DerivativeLostError, match=cause):
        dualad.jvp(call, (turning(X),), (M,))


@pytest.mark.filterwarnings("ignore:.*(singular|inaccurate)")
@pytest.mark.parametrize("name", ["logm", "power"])
def test_a_singular_matrix_raises(name):
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        dualad.jvp(FUNCTIONS[name], (np.diag([1.0, 2.0, 0.0]),), (M,))


def test_flat_point_sets_turn_within_their_plane():
    points = TALL * [1, 1, 0]

    def f(angle):
        turn = linalg.expm(angle * np.cross(EYE, [0, 0, -1.0]))
        return linalg.orthogonal_procrustes(points, points @ turn)[0][0, 1]

    assert_allclose(dualad.grad(f)(0.3), np.cos(0.3))


def test_under_adopt():
    names = [name for name in CASES if "," not in name]
    expected = [dualad.jvp(lambda x, f=CASES[n]: f(linalg, x), (X,), (X,)) for n in names]
    with dualad.adopt(scipy):
        found = [dualad.jvp(lambda x, f=CASES[n]: f(scipy.linalg, x), (X,), (X,)) for n in names]
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("first", [3, -3])
def test_a_whole_power_of_integers_varies_as_the_powers_beside_it(first):
    a = np.diag([first, 2])
    slope = dualad.derivative(lambda t: linalg.fractional_matrix_power(a, t))(2.0)
    assert_allclose(slope, np.diag([9 * np.emath.log(first), 4 * np.log(2)]), atol=1e-13)
    assert np.iscomplexobj(slope) == (first < 0)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("q", "r"), [(1.0, 1e12), (1e-12, 1.0), (1e12, 1.0), (1e16, 1e16)])
def test_riccati_weights_of_any_size(q, r, mode):
    """Where B is square and A a multiple of I, each mode is a quadratic."""
    b, a = np.linalg.qr(M)[0] * [1.0, 2.0, 3.0], 0.5
    gains = np.array([1.0, 4.0, 9.0]) / r

    def continuous(t):
        return (a + np.sqrt(a * a + gains * q * t)) / gains

    def discrete(t):
        c = 1 - a * a - gains * q * t
        root = np.sqrt(c * c + 4 * gains * q * t)
        return 2 * q * t / (c + root) if c[0] > 0 else (root - c) / (2 * gains)

    def traces(t):
        solvers = linalg.solve_continuous_are, linalg.solve_discrete_are
        return [solve(a * EYE, b, t * q * EYE, r * EYE).trace() for solve in solvers]

    expected = dualad.derivative(lambda t: [continuous(t).sum(), discrete(t).sum()])(1.0)
    assert_allclose(dualad.jacobian(traces, mode=mode)(1.0), expected, 1e-9)


@pytest.mark.parametrize("name", ["continuous_lyapunov", "discrete_lyapunov", "continuous_are"])
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_the_slope_of_a_matrix_equation_follows_its_units(name):
    def f(t, d):
        a, q = (M + t * N) / 3 * d[:, None] / d, positive(X)
        if "are" not in name:
            return getattr(linalg, f"solve_{name}")(a, q * np.outer(d, d)) / np.outer(d, d)
        x = linalg.solve_continuous_are(a, P * d[:, None], q / np.outer(d, d), EYE)
        return x * np.outer(d, d)

    units, slope = np.array([1, 1e-4, 1e-8]), dualad.derivative(f)
    assert_allclose(slope(0.1, units), slope(0.1, np.ones(3)), 1e-10)
    assert_array_equal(dualad.jvp(f, (0.1, units), (1.0, None))[0], f(0.1, units))


def test_a_riccati_solution_that_is_zero_has_a_slope_and_a_wrong_one_has_none():
    a = M - 4 * EYE
    slope = dualad.derivative(lambda t: linalg.solve_continuous_are(a, N, t * EYE, EYE))(0.0)
    assert_allclose(slope, scipy.linalg.solve_continuous_lyapunov(a.T, -EYE), 1e-10)
    with pytest.raises(np.linalg.LinAlgError):
        dualad.derivative(lambda t: linalg.solve_discrete_are(a / 9, N, t * EYE, EYE))(1e-25)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("fast", [1e10, 1e18])
def test_the_slow_rates_of_a_stiff_decay_chain(fast, mode):
    def by_matrix(k):
        rates = k * [1, fast, 1]
        return linalg.expm(np.diag(-rates) + np.diag(rates[:-1], -1))[2, 0]

    def by_bateman(k):
        a, b, c = k * [1, fast, 1]
        return a * b / (c - a) * (np.exp(-a) / (b - a) - np.exp(-c) / (b - c))

    k = np.array([0.7, 1.0, 1.3])
    for transform in dualad.grad, dualad.hessian:
        assert_allclose(transform(by_matrix, mode=mode)(k), transform(by_bateman)(k), 1e-11, 1e-13)
