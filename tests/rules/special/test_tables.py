"""Every ufunc of scipy.special: a rule that agrees with differences, or a reason."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy, difference
from scipy import special

import dualad
from dualad._dual.registry import LOADERS, REFUSED, RULES

for _load in LOADERS:
    _load()
UFUNCS = {name: f for name, f in vars(special).items() if isinstance(f, np.ufunc)}

X = np.array([0.43, -1.71, 2.6])
P = np.array([1.73, 0.47, 3.29])  # positive
Q = np.array([0.9, 2.4, 1.3])
U = np.array([0.21, 0.62, 0.88])  # between 0 and 1
N = np.array([[0], [1], [4]])

# Arrays of floats vary, and everything else is held fixed.
CALLS = [
    ("erf erfc erfcx erfi wofz dawsn ndtr log_ndtr fresnel", X),
    ("gamma gammaln rgamma psi digamma gammasgn expit log_expit exprel exp2 exp10 expm1", X),
    ("cosm1 cbrt round sindg cosdg tandg cotdg wrightomega expi sici shichi airy", X),
    ("j0 j1 i0 i1 i0e i1e ber bei berp beip itstruve0 it2struve0 itmodstruve0", X),
    ("loggamma log1p entr spence exp1 y0 y1 k0 k1 k0e k1e ker kei kerp keip kelvin airye", P),
    ("itj0y0 iti0k0 it2j0y0 it2i0k0 ellipkm1 modfresnelp modfresnelm", P),
    ("erfinv erfcinv ndtri logit ellipk ellipe itairy", U),
    ("ndtri_exp", -P),
    ("beta betaln poch binom rel_entr kl_div agm elliprc", P, Q),
    ("beta betaln poch binom", X, X[::-1] + 0.03),
    ("xlogy xlog1py owens_t", X, P),
    ("huber pseudo_huber boxcox boxcox1p powm1", P, X),
    ("inv_boxcox inv_boxcox1p", U, X / 3),
    ("ellipkinc ellipeinc ellipj", 2 * X, U),
    ("radian voigt_profile", X, P, Q),
    ("elliprf elliprd elliprg", P, Q, U),
    ("elliprj", P, Q, U, X),
    ("gammainc gammaincc chdtr chdtrc stdtr", Q, P),
    ("gammaincinv gammainccinv chdtri stdtrit", Q, U),
    ("pdtr pdtrc expn yn kn", N, P),
    ("pdtri", N, U),
    ("betainc betaincc betaincinv betainccinv fdtr fdtrc fdtri", P, Q, U),
    ("bdtr bdtrc bdtri nbdtr nbdtrc nbdtri", N, 6, U),
    ("gdtr gdtrc gdtrix", P, Q, U),
    ("gdtria", U, Q, P),
    ("pdtrik chdtriv", U, 2 + P),
    ("bdtrik nbdtrik", U, 9 + P, 0.3 + U / 3),
    ("bdtrin nbdtrin", 2 + P, U, 0.3 + U / 3),
    ("btdtria", U, Q, U[::-1]),
    ("btdtrib gdtrib", Q, U, U[::-1]),
    ("fdtridfd", 2 + Q, 0.6 + U / 5, 2 + P),
    ("stdtridf", 0.7 + U / 5, 2 + P),
    ("nrdtrimn", U, P, X),
    ("nrdtrisd", -P, 0.55 + U / 3, Q),
    ("chndtr", 5 * P, 3.5, 3 * Q),
    ("chndtr", 5 * P, 2 + U, 3 * Q),
    ("chndtridf", 5 + P, U, Q),
    ("ncfdtr", 2 + Q, 3 + P, Q, 4 * U),
    ("ncfdtri", 2 + Q, 3 + P, Q, U),
    ("nctdtr", 1 + P, Q, X),
    ("nctdtrit", 1 + P, X, U),
    ("nctdtrinc", 1 + P, U, X),
    ("nctdtridf", 0.7 + U / 9, U, 2 + P),
    ("kolmogorov kolmogi", U + 0.1),
    ("kolmogorov", Q),
    ("smirnov smirnovi", N + 3, U),
    ("tklmbda", X / 3, U - 0.5),
    ("zetac", X),
    ("mathieu_a mathieu_b", N + 1, 4 * X),
    ("mathieu_a", 0, X),
    ("pro_cv obl_cv", N, 5, 2 * P),
    ("pro_ang1 obl_ang1", 1, 2, 1.5, U),
    ("pro_rad1 obl_rad1", 1, 2, 1.5, 1 + P),
    ("pro_ang1_cv", 1, 2, 1.5, special.pro_cv(1, 2, 1.5), U),
    ("obl_ang1_cv", 1, 2, 1.5, special.obl_cv(1, 2, 1.5), U),
    ("pro_rad1_cv", 1, 2, 1.5, special.pro_cv(1, 2, 1.5), 1 + P),
    ("obl_rad1_cv", 1, 2, 1.5, special.obl_cv(1, 2, 1.5), 1 + P),
    ("chndtr", 120 + 5 * P, 120, 3 * Q),
    ("chndtrix", U, 3.5, Q),
    ("chndtrix", U, P, Q),
    ("chndtrinc", 9 + P, 3.5, U),
    ("chndtrinc", 9 + P, 2 + Q, U),
    ("jv yv iv kv jve yve ive kve hankel1 hankel2 hankel1e hankel2e", U, P),
    ("hyp1f1", X, Q, 2 * X),
    ("hyp2f1", X, Q, P, X / 9),
    ("jv jn yv iv kv jve yve ive kve hankel1 hankel2 hankel1e hankel2e struve modstruve", 1.3, P),
    ("jv iv ive jve struve modstruve", N - 1, X),
    ("besselpoly", P, 1.5, 2),
    ("wright_bessel log_wright_bessel", 0.6, 1.5, P),
    ("eval_legendre eval_chebyt eval_chebyu eval_chebyc eval_chebys eval_laguerre", N, X),
    ("eval_sh_legendre eval_sh_chebyt eval_sh_chebyu eval_hermite eval_hermitenorm", N, X),
    ("eval_legendre eval_chebyt eval_chebyu eval_chebyc eval_chebys", -1 - N, X),
    ("eval_legendre eval_chebyt eval_chebyu eval_chebyc eval_chebys eval_laguerre", 0.6, U),
    ("eval_legendre eval_chebyt eval_chebyu eval_laguerre eval_sh_legendre", -2.6, U),
    ("eval_legendre eval_chebyt eval_chebyu", -3.0, U),
    ("eval_gegenbauer eval_genlaguerre", N, 0.7, X),
    ("eval_gegenbauer eval_genlaguerre", N + 1, 0, X),
    ("eval_gegenbauer eval_genlaguerre", 1.6, 0.7, U),
    ("eval_jacobi eval_sh_jacobi", N, 2.5, 1.5, X),
    ("eval_jacobi eval_sh_jacobi", 1.6, 2.5, 1.5, U),
    ("lpmv", N, 3, X / 3),
    ("lpmv", -2, 4, X / 3),
    ("lpmv", N - 1, -2.6, U),
    ("hyp0f1", 1.5, X),
    ("hyp1f1 hyperu", 0.6, 1.7, P),
    ("hyp1f1", -N, 1.7, X),
    ("hyp2f1", 0.6, 1.7, 2.1, X / 3),
    ("hyp2f1", -2, 1.7, -3, X),
    ("pbdv pbvv pbwa", 1.3, X),
    ("mathieu_cem mathieu_sem", 2, 1.5, 30 * X),
    ("mathieu_modcem1 mathieu_modcem2 mathieu_modsem1 mathieu_modsem2", 2, 1.5, U),
]
EACH = [
    pytest.param(UFUNCS[name], args, id=name)
    for names, *args in CALLS
    for name in names.split()
    if name in UFUNCS
]


# SciPy solves these to four digits, too few for differences. Each has the place that it solves for.
COARSE = {special.ncfdtridfn: 0, special.ncfdtridfd: 1, special.ncfdtrinc: 2}


def varying(args):
    return [i for i, a in enumerate(args) if isinstance(a, np.ndarray) and a.dtype == float]


SOMEWHERE_VARIED = {(p.values[0], i) for p in EACH for i in varying(p.values[1])}


def restricted(ufunc, args, places):
    def f(*xs):
        given = dict(zip(places, xs))
        return ufunc(*(given.get(i, a) for i, a in enumerate(args)))

    return f, [args[i] for i in places]


def slope_of(f, v=1.0):
    return lambda x: dualad.jvp(f, (x,), (v * np.ones_like(x),))[1]


def along_last(ufunc, args):
    f, (x,) = restricted(ufunc, args, varying(args)[-1:])
    return (f if ufunc.nout == 1 else lambda x: np.stack(f(x))), x


def test_every_ufunc_has_a_tested_rule_or_a_reason():
    tested = {param.values[0] for param in EACH} | set(COARSE)
    assert not [name for name, f in UFUNCS.items() if f not in tested and f not in REFUSED]
    assert not [name for name, f in UFUNCS.items() if f in RULES and f in REFUSED]


@pytest.mark.parametrize("ufunc, args", EACH)
def test_two_orders_in_every_argument(ufunc, args):
    f, xs = restricted(ufunc, args, varying(args))
    assert_matches_numpy(f, *xs, tolerance=2e-6, storages=["factored"])


@pytest.mark.parametrize("ufunc, args", EACH)
def test_scalars_single_precision_and_third_order(ufunc, args):
    f, x = along_last(ufunc, args)
    second = slope_of(slope_of(f))
    assert_allclose(slope_of(second)(x), difference(second, x, 1.0), 1e-4, 1e-6)
    if not ufunc.__name__.startswith(("mathieu", "pro_", "obl_")):  # SciPy's give NaN, or hang
        single = x.astype(np.float32)
        value, slope = dualad.jvp(f, (single,), (np.ones_like(single),))
        assert_array_equal(value, f(single), strict=True)
        assert slope.dtype == value.dtype
        assert_allclose(slope, slope_of(f)(x), 1e-3, 1e-6)

    g, _ = along_last(ufunc, [np.ravel(a)[-1:].reshape(()) if np.ndim(a) else a for a in args])
    last = second(x).reshape(ufunc.nout, -1)[:, -1]
    assert_allclose(slope_of(slope_of(g))(x[-1]), last, 1e-10, 1e-13)


@pytest.mark.parametrize(
    "ufunc, args",
    [p for p in EACH if any(t.split("->")[0][-1] == "D" for t in p.values[0].types)],
)
def test_complex_argument(ufunc, args):
    if ufunc is special.elliprj:
        args = [*args[:3], P]
    f, x = along_last(ufunc, args)
    z, v = x + np.array([0.4j, -0.7j, 0.2j]), 0.6 - 0.8j
    assert_allclose(slope_of(f, v)(z), difference(f, z, v), 1e-6, 1e-8)
    assert_allclose(slope_of(slope_of(f, v), 1j)(z), difference(slope_of(f, v), z, 1j), 1e-6, 1e-8)


@pytest.mark.parametrize("ufunc, args", EACH)
def test_other_arguments_are_right_or_refused(ufunc, args):
    for i in set(range(ufunc.nin)) - set(varying(args)):
        if "hermite" in ufunc.__name__ or (i == 1 and ufunc.__name__.startswith("bdtr")):
            continue  # SciPy itself takes no float there
        if (ufunc, i) in SOMEWHERE_VARIED:
            continue
        f, (x,) = restricted(ufunc, args, [i])
        with pytest.raises(
            dualad.DerivativeLostError, match=f"in argument {i + 1}.*(closed|whole)"
        ):
            dualad.jvp(f, (x,), (np.ones(np.shape(x)),))


@pytest.mark.parametrize("ufunc", COARSE)
def test_a_coarse_inverse_undoes_its_function(ufunc):
    def round_trip(x):
        args = list(x)
        args[COARSE[ufunc]] = special.ncfdtr(*x)
        return ufunc(*args)

    slopes = dualad.grad(round_trip)(np.array([2.5, 6.0, 2.2, 2.1]))
    assert_allclose(slopes, np.eye(4)[COARSE[ufunc]], atol=5e-3)


def test_a_refusal_gives_its_reason_and_lets_constants_through():
    with pytest.raises(dualad.DerivativeLostError, match="struve.*argument 1.*order"):
        dualad.grad(special.struve)(2.0, 1.0)
    slope = dualad.grad(lambda v: v * special.struve(dualad.stop_gradient(v), 1.0))(2.0)
    assert_allclose(slope, special.struve(2, 1))


@pytest.mark.parametrize(
    "forward, inverse, points",
    [
        (special.erf, special.erfinv, [1e-300, 0.3, -3.0]),
        (special.erfc, special.erfcinv, [-1.0, 0.3, 26.0]),
        (special.ndtr, special.ndtri, [-37.0, -5.0, 0.0, 2.0]),
        (special.log_ndtr, special.ndtri_exp, [-1e150, -1e5, 0.0, 30.0]),
        (lambda x: special.gammainc(2.5, x), lambda p: special.gammaincinv(2.5, p), [1e-100, 3.0]),
        (lambda x: special.gammaincc(2.5, x), lambda p: special.gammainccinv(2.5, p), [3.0, 650.0]),
        (lambda x: special.betainc(2, 3, x), lambda p: special.betaincinv(2, 3, p), [1e-100, 0.5]),
    ],
)
def test_inverses_in_the_tails(forward, inverse, points):
    x = np.array(points)
    assert_allclose(slope_of(inverse)(forward(x)) * slope_of(forward)(x), 1, 1e-10)


@pytest.mark.parametrize(
    "inverse, point",
    [
        (special.pdtrik, [0.3, 1.0]),
        (special.bdtrik, [0.2, 41.0, 0.001]),
        (special.nbdtrik, [0.002, 1.0, 0.09]),
        (special.chndtridf, [0.25, 0.4, 40.0]),
        (special.chndtrinc, [0.9, 1.0, 0.84]),
        (special.ncfdtrinc, [1.2, 0.5, 0.94, 0.5]),
        (special.fdtridfd, [1.0, 0.73, 0.89]),
        (special.stdtridf, [0.16, 3.5]),
    ],
)
def test_an_inverse_with_no_solution_stays_at_the_bound_of_its_search(inverse, point):
    x = np.array(point)
    if not np.isnan(inverse(*x)):
        assert inverse(*x) == inverse(*x * 0.999)
        assert_array_equal(dualad.grad(lambda x: inverse(*x))(x), 0)
        assert_array_equal(dualad.hessian(lambda x: inverse(*x))(x), 0)


@pytest.mark.parametrize(
    "inverse, point, slopes",
    [
        (lambda p: special.smirnovi(1, p), [0.0], [-1]),
        (lambda p: special.smirnovi(5, p), [0.0], [-np.inf]),
        (special.nbdtrik, [0.0, 5.0, 0.3], [0, 0, 0]),
        (special.stdtridf, [1.0, 3.0], [0, 0]),
        (special.fdtridfd, [3.0, 0.0, 2.0], [0, 0, 0]),
        (special.ncfdtridfd, [3.0, 0.0, 1.5, 2.0], [0, 0, 0, 0]),
        (special.gdtrib, [1.3, 0.0, 2.0], [0, -np.inf, 0]),
        (special.chdtriv, [0.0, 2.0], [-np.inf, 0]),
        (special.ncfdtrinc, [2.0, 3.0, 0.0, 1.0], [0, 0, -np.inf, 0]),
        (lambda nc: special.chndtrix(1.0, 3.0, nc), [1.2], [0]),
    ],
)
def test_inverses_at_a_probability_of_0_or_1(inverse, point, slopes):
    found = dualad.grad(lambda x: inverse(*x))(np.array(point))
    # A search may end short of an infinite solution, where the slope is only huge.
    if not np.isnan(inverse(*point)):
        assert_allclose(np.clip(found, -1e9, 1e9), np.clip(slopes, -1e9, 1e9))


def test_small_and_large_solutions_are_no_bounds():
    # chndtr(x, 2, 0) = 1 - exp(-x / 2), and its slope at 0 falls as exp(-nc / 2).
    assert_allclose(slope_of(lambda p: special.chndtrix(p, 2, 0))(np.array([0, 0.5])), [2, 4])
    assert dualad.grad(special.chndtrix, argnums=2)(0.0, 5.0, 1.0) == 0
    slopes = slope_of(lambda p: special.pdtrik(p, np.array([1.0, 1e6])))(np.array([1e-9, 0.5]))
    assert_allclose(slopes, [0, np.sqrt(2 * np.pi * 1e6)], 1e-5)
    assert_allclose(dualad.grad(special.gdtrib)(1e20, 0.75, 5.0), 5, 1e-3)


@pytest.mark.filterwarnings("ignore:floating point number truncated")
def test_a_count_loses_its_fraction():
    for f in lambda k, p: special.nbdtr(k, 3, p), special.pdtri:
        assert_allclose(*(dualad.grad(f, argnums=1)(k, 0.3) for k in (-0.5, 0)))


def test_a_beta_quantile_that_rounds_to_one():
    # betainc(1, b, x) = 1 - (1 - x)**b
    slope = dualad.grad(special.betaincinv, argnums=2)(1, 0.01, 0.9)
    assert_allclose(slope, 100 * 0.1**99, 1e-10)


@pytest.mark.parametrize(
    "f, x, derivatives",
    [
        (special.exprel, 0.0, [1 / 2, 1 / 3, 1 / 4, 1 / 5]),
        (special.j1, 0.0, [1 / 2, 0, -3 / 8, 0]),
        (special.i1, 0.0, [1 / 2, 0, 3 / 8, 0]),
        (special.i0e, 0.0, [0, 3 / 2]),  # the two sides of the kink are averaged
        (special.expit, 0.0, [1 / 4, 0, -1 / 8, 0]),
        (special.dawsn, 0.0, [1, 0, -4, 0]),
        (special.rgamma, 0.0, [1, 2 * np.euler_gamma, 3 * np.euler_gamma**2 - np.pi**2 / 2]),
        (special.ellipk, 0.0, np.pi * np.array([1 / 8, 9 / 64, 75 / 256, 3675 / 4096])),
        (lambda x: special.sici(x)[0], 0.0, [1, 0, -1 / 3, 0]),
        (lambda x: special.struve(0, x), 0.0, [2 / np.pi, 0, -4 / (3 * np.pi), 0]),
        (lambda x: special.gammainc(3, x), 0.0, [0, 0, 1, -3]),
        (lambda x: special.betainc(2, 2, x), 1.0, [0, -6, -12, 0]),
        (lambda x: special.boxcox(np.e, x), 0.0, [1 / 2, 1 / 3, 1 / 4]),
        (lambda x: special.xlogy(x, 1 + x), 0.0, [0, 2, -3]),
        (lambda x: special.ellipkinc(x, 0.5), np.pi / 2, [2**0.5, 0, -(2**0.5)]),
        (lambda m: special.ellipj(50, m)[0], 1.0, [-1 / 4]),
        (lambda x: special.lpmv(2, 2, x), 1.0, [-6, -6, 0]),
        (lambda x: special.eval_legendre(np.uint8(2), x), -1.0, [-3, 3, 0, 0]),
        (lambda x: special.jv(np.uint8(0), x), 0.0, [0, -1 / 2]),
        (lambda x: special.bdtr(3, 3, x), 0.4, [0, 0]),
        (special.kolmogi, 1.0, [-np.inf]),
        (lambda x: special.mathieu_sem(0, 1.5, x)[0], 20.0, [0, 0]),
        (lambda c: special.pro_cv(1, 2, c), -2.7, [0, 0]),
        (special.erf, np.inf, [0, 0]),
        (special.ndtr, -np.inf, [0, 0]),
        (special.log_ndtr, np.inf, [0, 0]),
        (special.expit, -np.inf, [0, 0]),
    ],
)
def test_exact_values_at_awkward_points(f, x, derivatives):
    got = [dualad.derivative(f, order=k + 1)(x) for k in range(len(derivatives))]
    assert_allclose(got, derivatives, 1e-12, 1e-12)


def test_keywords_of_a_ufunc():
    def f(x):
        si, ci, erf = np.zeros_like(x), np.ones_like(x), np.ones_like(x)
        special.sici(x, out=(si, ci), where=x > 0)
        special.erf(x, out=erf, where=x < 0)
        special.ive(1, x, out=x)
        return si, ci, erf, x, special.beta.outer(erf**2, ci**2)

    assert_matches_numpy(f, X)


@pytest.mark.parametrize(
    "f", [special.i1e, special.log_ndtr, special.psi, special.sici, special.j1]
)
def test_a_large_hessian_takes_one_pass(f):
    calls = []

    def total(x):
        calls.append(1)
        y = f(x)
        return np.sum(y[0] if isinstance(y, tuple) else y)

    x = np.linspace(-40.03, 40.01, 50_000)
    hessian = dualad.hessian(total, sparse=True)(x)
    assert len(calls) == 1
    assert hessian.nnz <= x.size
    assert_allclose(hessian.diagonal()[7], dualad.derivative(total, order=2)(x[7]))


def test_empty_arrays():
    for f in special.erfcx, special.psi, special.ellipk, special.j1, special.exprel:
        assert dualad.hessian(f)(np.zeros(0)).shape == (0, 0, 0)
