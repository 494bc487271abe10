"""First and second derivatives against mpmath, from 1e-300 to 1e300 and at awkward points."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special as s

import dualad

TINY, MIDDLE, HUGE = [1e-300, 1e-40, 1e-7], [0.07, 0.7, 1.9, 2.2, 6.5, 13.3], [1e7, 1e40, 1e300]
SMALL = TINY + MIDDLE
LARGE = SMALL + [33.3, 700.2]
POSITIVE = LARGE + HUGE
UNIT = [*TINY, 0.3, 0.8, 1 - 1e-9]
PLANE = [0.3 + 0.4j, -1.7 + 0.9j, 2.5 - 6j, -9.2 - 3j, 1e-30j + 1e-30]


def signed(points):
    return [0.0, *points, *(-x for x in points)]


def exact(f, x, order):
    """Central differences, in as many digits as it takes for them to be exact."""
    scale = abs(x) or 1
    decades = int(abs(np.log10(scale)))
    least = 100 + (decades + min(decades, 40) * 2 if scale > 1 else min(decades, 40) * 3)
    for digits in least, least + 340, least + 340 + decades:
        with mp.workdps(digits):
            h, at = mp.mpf(min(scale, 1)) / 10**22, mp.mpmathify(x)
            left, right = f(at - h), f(at + h)
            change = (right - left) / 2 if order == 1 else right - 2 * f(at) + left
            noise = abs(right) * mp.mpf(10) ** (17 - digits)
            if abs(change) > noise or noise / h**order < 1e-310:
                break
    slope = complex(change / h**order) if abs(change) > noise else 0j
    return 0j if abs(slope) < 1e-40 and x in range(-200, 200) else slope


def derivative(f, x, order):
    def slope(x):
        return dualad.jvp(f, (x,), (np.ones_like(x),))[1]

    return slope(x) if order == 1 else derivative(slope, x, order - 1)


def ndtr(x):
    return erfc(-x / mp.sqrt(2)) / 2


def erfcx(x):
    if mp.re(x) > 1e6:
        return mp.hyp2f0(1, 0.5, -1 / x**2) / x / mp.sqrt(mp.pi)
    return mp.exp(x * x) * mp.erfc(x)


def erfc(x):
    if abs(x) > 1e6:
        return 2 * (x < 0) + mp.sign(x) * mp.exp(-x * x) * erfcx(abs(x))
    return mp.erfc(x)


def dawsn(x):
    if abs(x) > 1e6:
        return mp.hyp2f0(1, 0.5, 1 / x**2) / (2 * x)
    return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)


def voigt(x, sigma, gamma):
    if not sigma:
        return gamma / mp.pi / (x * x + gamma * gamma)
    return mp.re(erfcx((gamma - 1j * x) / mp.sqrt(2) / sigma)) / sigma / mp.sqrt(2 * mp.pi)


def betainc(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def betaln(a, b):
    return mp.re(mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b))


def gammaincc(a, x):
    return mp.gammainc(a, x, regularized=True)


def stdtr(df, t):
    return t * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df) / mp.sqrt(df) / mp.beta(df / 2, 0.5)


def chndtr(x, df, nc):
    terms = (mp.gammainc(df / 2 + j, 0, x / 2, True) * (nc / 2) ** j / mp.fac(j) for j in range(50))
    return mp.exp(-nc / 2) * sum(terms)


def boxcox(log, p):
    return mp.expm1(p * log) / p if p else log


def inv_boxcox(y, p):
    return mp.exp(mp.log1p(p * y) / p if p else y)


def zeta(x):
    return x * mp.sqrt(x) * 2 / 3


def output(f, i):
    return lambda *args: f(*args)[i]


CASES = {}


def case(f, reference, *args, tolerance=1e-11, name=None):
    """The argument that is a list varies over it."""
    f, name = (getattr(s, f), f) if isinstance(f, str) else (f, name)
    label = ", ".join("x" if isinstance(a, list) else str(a) for a in args)
    CASES[f"{name}({label})"] = f, reference, args, tolerance


def part(name, i, reference, *args, **options):
    case(output(getattr(s, name), i), reference, *args, name=f"{name}{i}", **options)


case(
    "erf",
    lambda x: mp.erf(x) if abs(x) < 20 else -mp.sign(x) * erfc(abs(x)),
    signed([*LARGE, 25.5, 1e40]) + PLANE,
)
case("erfc", erfc, [*signed(LARGE), 1e160, *PLANE])
case("erfi", mp.erfi, signed(SMALL) + PLANE)
case("erfcx", erfcx, [*signed(SMALL), 7.01, 33.3, *HUGE, *PLANE, -8 + 8.5j, -1 + 20j])
case("wofz", lambda z: erfcx(-1j * z), [*PLANE, 8 + 0j, 30 - 1j, 3 - 9j, 1e9j])
case("dawsn", dawsn, [*signed(POSITIVE), *PLANE, 6 + 6j, 1 - 9j])
case("ndtr", ndtr, [*signed(LARGE), -1e160, *PLANE])
case(
    "log_ndtr",
    lambda x: mp.log1p(-ndtr(-x)) if mp.re(x) > 9 else mp.log(ndtr(x)),
    [*signed(LARGE), -11.9, -1e7, -1e160, 1e40, *PLANE],
)
case("voigt_profile", voigt, [*signed(SMALL), 1e7, 1e20], 1.1, 0.3, tolerance=1e-10)
case("voigt_profile", voigt, signed(SMALL), 1.1, 0.0)
case("voigt_profile", voigt, 1.5, [*SMALL[1:], 1e7], 0.3, tolerance=1e-9)
case("voigt_profile", voigt, 1.5, 0.7, [*SMALL, 1e7], tolerance=1e-9)
case("voigt_profile", voigt, signed(MIDDLE), 0.0, 0.3)
case("voigt_profile", voigt, 2.0, 0.2, [-1e-7, -0.7, -3.0], tolerance=1e-9)
part("fresnel", 0, mp.fresnels, [*signed(LARGE), 1e7 + 0.3, *PLANE[:3]])
part("fresnel", 1, mp.fresnelc, [*signed(LARGE), 1e7 + 0.3, *PLANE[:3]])

POLES = [0.0, -1.0, -4.0, -4 + 1e-9, -30.0]
BETWEEN = [-1e-40, -0.5, -2.3, -20.5]
case("gamma", mp.gamma, [*SMALL, 150.0, *BETWEEN, *PLANE])
case("gammaln", lambda x: mp.re(mp.loggamma(x)), POSITIVE + BETWEEN)
case("loggamma", mp.loggamma, POSITIVE + PLANE)
case("rgamma", mp.rgamma, POSITIVE[1:] + POLES + BETWEEN + PLANE + [-3 + 0j])
case("psi", mp.digamma, [*POSITIVE, *BETWEEN, -1000.5, *PLANE, -3 + 500j, 1e30j])
case("zeta", mp.zeta, 2.5, [*SMALL, 33.3])
case("betaln", betaln, [*LARGE, 1e7, 1e40, *BETWEEN], 1.75)
case("betaln", betaln, 1e-12, POSITIVE[:-1])
case("betaln", betaln, 1e20, POSITIVE[:-1])
case("beta", mp.beta, [*LARGE, 1e40, *BETWEEN, -1.75, -3.75], 1.75)
case("poch", mp.rf, [*LARGE[1:], 1e7, 1e40, *POLES, *BETWEEN], 2.25, tolerance=1e-10)
case("poch", lambda z, m: z * (z + 1) * (z + 2), signed(SMALL) + POLES + [-2.0], 3)
case("poch", mp.rf, 2.5, signed(SMALL[1:-2]))
case("binom", mp.binomial, [*LARGE[1:], 1e7, 0.0, 1.0, 2.0, 3.0, -0.5], 3.0, tolerance=1e-10)
case("binom", mp.binomial, 4.0, [*signed(SMALL[1:]), -1.0, 5.0, 200.0])

case("expit", lambda x: 1 / (1 + mp.exp(-x)), signed(POSITIVE))
case("log_expit", lambda x: -mp.log1p(mp.exp(-x)), signed(POSITIVE))
case("logit", lambda p: mp.log(p / (1 - p)), UNIT)
case("exprel", lambda x: mp.expm1(x) / x if x else 1, [*signed(LARGE), 709.0, -1e7, -1e300])
case("expm1", mp.expm1, signed(LARGE) + PLANE)
case("log1p", mp.log1p, POSITIVE + PLANE)
case("cosm1", mp.cos, signed(LARGE))
case("cbrt", mp.cbrt, POSITIVE)
case("exp2", lambda x: 2**x, signed(LARGE))
case("exp10", lambda x: 10**x, signed(SMALL))
case("sindg", lambda x: mp.sinpi(x / 180), [*signed(LARGE), 90.0, 180.0])
case("cosdg", lambda x: mp.cospi(x / 180), [*signed(LARGE), 90.0, 180.0])
case("tandg", lambda x: mp.tan(x * mp.pi / 180), signed(LARGE))
case("cotdg", lambda x: mp.cot(x * mp.pi / 180), LARGE)
case("xlogy", lambda x, y: x * mp.log(y), 1.5, POSITIVE + PLANE)
case("xlogy", lambda x, y: 0, 0.0, [0.0, 1e-300, 2.0])
case("xlog1py", lambda x, y: x * mp.log1p(y), 1.5, [0.0, *POSITIVE, *PLANE])
case("xlog1py", lambda x, y: x * mp.log1p(y), [0.0, 2.0, 1j], 1e-30)
case("entr", lambda x: -x * mp.log(x), POSITIVE)
case("rel_entr", lambda x, y: x * mp.log(x / y), POSITIVE[:-1], 1e-200)
case("rel_entr", lambda x, y: x * mp.log(x / y), 0.3, POSITIVE)
case("kl_div", lambda x, y: x * mp.log(x / y) - x + y, [*POSITIVE, 0.3 + 1e-12], 0.3)
case("kl_div", lambda x, y: x * mp.log(x / y) - x + y, 0.3, [*POSITIVE, 0.3 + 1e-12])
case("pseudo_huber", lambda d, r: d * r * r / (mp.hypot(d, r) + d), 1.5, signed(POSITIVE[:-1]))
case("pseudo_huber", lambda d, r: d * r * r / (mp.hypot(d, r) + d), POSITIVE[1:-1], 1.5)
case("huber", lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2), 1.5, signed(POSITIVE))
case("boxcox", lambda x, p: boxcox(mp.log(x), p), POSITIVE, 0.3)
case("boxcox", lambda x, p: boxcox(mp.log(x), p), 2.5, [*signed(LARGE), -1e7, -1e40])
case("boxcox", lambda x, p: -1 / p, 0.0, MIDDLE)
case("boxcox1p", lambda x, p: boxcox(mp.log1p(x), p), [0.0, -0.999, *POSITIVE], 0.3)
case("boxcox1p", lambda x, p: boxcox(mp.log1p(x), p), 1e-12, signed(POSITIVE[:-2]))
case("inv_boxcox", inv_boxcox, [0.0, -0.3, *POSITIVE[:-1]], 1.3)
case("inv_boxcox", inv_boxcox, signed(LARGE), 0.0)
case("inv_boxcox", inv_boxcox, 2.5, [0.0, -0.3, *POSITIVE])
case("inv_boxcox1p", inv_boxcox, -30.0, [0.0, 1e-9, -1e-9, -0.3])
case("powm1", mp.powm1, POSITIVE, 0.7)
case("powm1", mp.powm1, 2.5, signed(LARGE))
case("spence", lambda z: mp.polylog(2, 1 - z), [0.3, 0.8, 1.0, 1 + 1e-9, 30.0, 1e40, 0.6 + 0.4j])
case("wrightomega", lambda x: mp.lambertw(mp.exp(x)), [*signed(LARGE), 1e7, 1e40, 0.3 + 0.4j])
case("lambertw", mp.lambertw, [0.0, -0.3, *POSITIVE, *PLANE])
case("lambertw", mp.lambertw, [-1e-40, -0.2, *PLANE], -1)

case("gammainc", lambda a, x: -erfc(mp.sqrt(x)), 0.5, POSITIVE)
case("gammaincc", gammaincc, 1, [0.0, *POSITIVE])
case("gammaincc", gammaincc, 2, [0.0, *POSITIVE])
case("gammainc", lambda a, x: mp.gammainc(a, 0, x, regularized=True), 1.5, SMALL)
case("gammaincc", gammaincc, 1000, [300.0, 990.0, 2000.0])
case("betainc", betainc, 0.5, 1.5, UNIT)
case("betainc", lambda a, b, x: x * x * (3 - 2 * x), 2, 2, [0.0, 1.0, *UNIT])
case("betaincc", lambda a, b, x: (1 - x) ** 3, 1, 3, [0.0, 1.0, *UNIT])
case("betainc", betainc, 300, 500, [0.1, 0.37, 0.6])
case("betainc", lambda a, b, x: -mp.expm1(b * mp.log1p(-x)), 1, 1e15, [1e-300, 1e-15, 1e-13])
case("fdtr", lambda m, n, x: -betainc(n / 2, m / 2, n / (n + m * x)), 3, 5, POSITIVE[1:])
case("fdtrc", lambda m, n, x: (1 + m * x / n) ** (-n / 2), 2, 1, [0.0, *POSITIVE])
case("stdtr", stdtr, 3, signed(POSITIVE[:-1]))
case("stdtr", lambda df, t: mp.atan(t) / mp.pi, 1, signed([*POSITIVE, 1e100]))
case("stdtr", lambda df, t: ndtr(t), np.inf, signed(SMALL))
case("stdtr", lambda df, t: ndtr(t), 1e20, signed(SMALL))
case("chndtr", chndtr, [1e-40, 0.7, 30.0], 3, 1.5)
case("chndtr", chndtr, 2.5, 1, [0.0, 0.7, 6.5])

case("exp1", mp.e1, POSITIVE + PLANE)
case("expi", mp.ei, [*LARGE, 712.0, -0.7, -700.0, *PLANE])
for n in 0, 1, 4:
    case("expn", mp.expint, n, LARGE[2:])
part("sici", 0, mp.si, signed(POSITIVE) + PLANE)
part("sici", 1, mp.ci, POSITIVE + PLANE)
part("shichi", 0, mp.shi, signed(LARGE) + PLANE)
part("shichi", 1, mp.chi, LARGE + PLANE)

for n in 0, 1:
    case(f"j{n}", lambda x, n=n: mp.besselj(n, x), signed(LARGE))
    case(f"y{n}", lambda x, n=n: mp.bessely(n, x), [1e-7, 0.7, 700.2])
    case(f"i{n}", lambda x, n=n: mp.besseli(n, x), signed(LARGE))
    case(f"k{n}", lambda x, n=n: mp.besselk(n, x), [1e-7, 0.7, 700.2])
    case(f"i{n}e", lambda x, n=n: mp.besseli(n, x) / mp.exp(abs(x)), signed(POSITIVE)[1:])
    case(f"k{n}e", lambda x, n=n: mp.besselk(n, x) * mp.exp(x), [1e-7, 0.7, 700.2, *HUGE])
case("jv", mp.besselj, 2, signed(LARGE) + PLANE)
case("jv", mp.besselj, 0.25, LARGE + PLANE)
case("iv", mp.besseli, 1.25, LARGE + PLANE)
case("yv", mp.bessely, 0.25, LARGE + PLANE)
case("kv", mp.besselk, 0.25, LARGE + PLANE)
case("hankel1", mp.hankel1, 0.25, MIDDLE + PLANE)
case("hankel2", mp.hankel2, 0.25, MIDDLE + PLANE)
case("ive", lambda v, x: mp.besseli(v, x) / mp.exp(x), 2.5, [*LARGE, 1e7])
case("ive", lambda v, x: mp.besseli(v, x) / mp.exp(abs(x)), 3, signed([*LARGE, 1e7]))
case("ive", lambda v, x: mp.besseli(v, x) / mp.exp(x), 20, [1.0, 200.0, 240.0], tolerance=1e-10)
FAR_PLANE = [*PLANE, 1e6 + 1j, -200 + 1j, -200 - 1j, -200 - 30j]
case("kve", lambda v, z: mp.besselk(v, z) * mp.exp(z), 0.25, [*LARGE, 1e7, *FAR_PLANE])
case("hankel1e", lambda v, z: mp.hankel1(v, z) / mp.expj(z), 0.25, [*MIDDLE, 1e7, *FAR_PLANE])
case("hankel2e", lambda v, z: mp.hankel2(v, z) * mp.expj(z), 0.25, [*MIDDLE, 1e7, -200 + 1j])
case("struve", mp.struveh, 0, signed(LARGE), tolerance=1e-9)
case("struve", mp.struveh, 2.5, [*LARGE, 1e7], tolerance=1e-9)
case("modstruve", mp.struvel, 1, signed(SMALL), tolerance=1e-9)
# SciPy's Kelvin functions have about nine digits.
case("ber", lambda x: mp.ber(0, x), signed(SMALL), tolerance=1e-7)
case("bei", lambda x: mp.bei(0, x), signed(SMALL), tolerance=1e-7)
case("ker", lambda x: mp.ker(0, x), [1e-7, 0.7], tolerance=1e-7)
case("kei", lambda x: mp.kei(0, x), [1e-7, 0.7], tolerance=1e-7)
for i, (f, growth) in enumerate([(mp.airyai, 1)] * 2 + [(mp.airybi, -1)] * 2):
    part("airy", i, lambda x, f=f, i=i: f(x, i % 2), signed([1e-40, 0.7, 33.3]) + PLANE[:2])
    part(
        "airye",
        i,
        lambda x, f=f, i=i, growth=growth: f(x, i % 2) * mp.exp(growth * zeta(x)),
        [1e-40, 0.7, 6.5, 33.3, 1e5],
        tolerance=1e-10,
    )

BELOW_ONE = [0.0, *UNIT, *(-x for x in POSITIVE)]
case("ellipk", mp.ellipk, BELOW_ONE)
case("ellipe", mp.ellipe, BELOW_ONE[:-1])
case("ellipkm1", lambda p: mp.pi / 2 / mp.agm(1, mp.sqrt(p)), [1.0, *POSITIVE])
case("agm", mp.agm, [1.5, *POSITIVE], 1.5)
for name, f in ("ellipkinc", mp.ellipf), ("ellipeinc", mp.ellipe):
    case(name, f, [0.0, 1e-40, 0.7, np.pi / 2 - 1e-3, -6.5], 0.6)
    case(name, f, 0.9, [0.0, 1e-7, 0.6, 1 - 1e-9, -13.3, -1e40])
    case(name, f, -7.1, [0.0, 0.6, -13.3])
for i, name in enumerate(["sn", "cn", "dn"]):
    part(
        "ellipj", i, lambda u, m, name=name: mp.re(mp.ellipfun(name, u, m)), 5.2, [1e-7, 0.6, 0.99]
    )
WIDE = [1e-40, 0.7, 1.5, 1.5 + 1e-9, 1e40, 0.3 + 0.4j, -1.7 + 0.9j]
case("elliprf", mp.elliprf, WIDE, 1.5, 1.5)
case("elliprf", mp.elliprf, 0.0, 1.5, WIDE)
case("elliprd", mp.elliprd, 0.4, 1.5, WIDE)
case("elliprd", mp.elliprd, WIDE, 0.0, 1.5)
case("elliprg", mp.elliprg, 0.4, WIDE, 1.5)
case("elliprc", mp.elliprc, 1.5, [*WIDE, -2.0])
case("elliprc", mp.elliprc, WIDE[1:4], -2.0)
case("elliprj", mp.elliprj, 0.4, 0.9, 1.5, WIDE[:-1])

ENDS = [0.0, 1.0, -1.0, 1e-7, 0.3, -6.5, 1e40]
for n in 0, 1, 2, 5:
    case("eval_legendre", mp.legendre, n, ENDS)
    case("eval_chebyt", mp.chebyt, n, ENDS + PLANE[:2])
    case("eval_hermite", mp.hermite, n, ENDS)
    case("eval_jacobi", mp.jacobi, n, 0.5, 1.25, ENDS)
    case("eval_genlaguerre", mp.laguerre, n, 0.5, ENDS)
case("eval_legendre", mp.legendre, 2.5, [0.3, 1.0, 1.9])
case("eval_chebyu", mp.chebyu, 60.0, [0.3, 1.0, -1.0])
case("hyp0f1", mp.hyp0f1, 1.5, signed(LARGE) + PLANE)
case("hyp1f1", mp.hyp1f1, 0.5, 1.75, [*signed(LARGE), -1e7, *PLANE[:2]])
case("hyp2f1", mp.hyp2f1, 0.5, 1.25, 2.0, [0.0, *UNIT[:-1], -6.5, -1e40, *PLANE])
case("hyperu", mp.hyperu, 0.5, 1.75, [1e-7, 0.7, 700.2, 1e40], tolerance=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_against_mpmath(name):
    f, reference, args, tolerance = CASES[name]
    (points,) = (a for a in args if isinstance(a, list))

    def along(function, convert=lambda a: a):
        return lambda x: function(*(x if a is points else convert(a) for a in args))

    for kind in float, complex:
        xs = np.array([x for x in points if type(x) is kind])
        for order in (1, 2) if xs.size else ():
            wanted = np.array(
                [exact(along(reference, mp.mpmathify), x, order) for x in xs.tolist()]
            )
            kept = np.isfinite(wanted)
            got = derivative(along(f), xs[kept], order)
            one_by_one = [derivative(along(f), x, order) for x in xs[kept]]
            for result in got, one_by_one:
                message = f"order {order} at {xs[kept]}"
                assert_allclose(result, wanted[kept], tolerance * order**4, 1e-295, err_msg=message)


@pytest.mark.parametrize("x", [0.11, 0.3, -0.89, -2.3])
def test_rgamma_keeps_its_digits_at_a_high_order(x):
    got = dualad.derivative(s.rgamma, order=10)(x)
    assert got == pytest.approx(float(mp.diff(mp.rgamma, x, 10)), 1e-9)


@pytest.mark.parametrize("x", [0.0, 1e-200, 3.0, 1e4, 3e6, 1e7, 1e15, 1e30])
def test_the_logarithm_of_wrights_function(x):
    with mp.workdps(80):
        f = [mp.hyp0f1(1.5 + k, x) / mp.rf(1.5, k) for k in range(3)]
        expected = [float(f[1] / f[0]), float(f[2] / f[0] - (f[1] / f[0]) ** 2)]
    found = [derivative(lambda x: s.log_wright_bessel(1, 1.5, x), x, order) for order in (1, 2)]
    assert_allclose(found, expected, 1e-7)
    assert_allclose(derivative(lambda x: s.log_wright_bessel(0, 2, x), x, 1), 1, 1e-11)
