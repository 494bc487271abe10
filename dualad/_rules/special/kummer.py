"""The hypergeometric series on jets, and from it Kummer's function (DLMF 13 and 16).

Each method reports what it lost to cancellation, and an entry that lost too much goes on to the
next. The point z is a constant jet here: `with_point` supplies the derivatives in it.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dualad._rules.special import jets, precise, sums
from dualad._rules.special.gamma import cospi, is_pole, log_gamma, sinpi
from dualad._rules.special.jets import Jet, choose
from dualad._rules.special.sums import Sum, first_accurate
from dualad._tangents.numeric import Array

EPSILON = np.finfo(float).eps
_STRIDE = 12  # terms between two looks at convergence
_MANY = 500  # entries, for which array operations cost more than the Python around them
_HUGE = 1e100  # a term beyond this is scaled down, so that exp(z) times the sum can be finite


def _divisor(x: Jet) -> Jet:
    """x, or 1 in place of 0. Only a series that has already ended meets a pole."""
    return x if x.value.all() else x.with_value(x.value + (x.value == 0))


def series(
    upper: Sequence[Jet],
    lower: Sequence[Jet],
    z: Jet,
    exponent: Sum,
    most: int = precise.MOST_TERMS,
) -> Sum:
    """exp(exponent) times the hypergeometric series. What `most` terms leave out counts as lost."""

    def continued(
        n: int,
        upper: Sequence[Jet],
        lower: Sequence[Jet],
        z: Array,
        term: Jet,
        total: Sum,
        exponent: Sum,
    ) -> Sum:
        while True:
            ratios = [_ratio(upper, lower, k) for k in range(n, n + _STRIDE)]
            n += _STRIDE
            term, total = _advanced(ratios, z, term, total)
            size = term.map(abs)
            largest = functools.reduce(np.maximum, size.terms.values())
            small = [
                c <= jets.NEGLIGIBLE / 100 * total.size.terms[m] for m, c in size.terms.items()
            ]
            # No later term is larger than this one if this bound on their ratio is below 1.
            top = abs(z) * math.prod(abs(p.value) + n for p in upper)
            bottom = (n + 1) * math.prod(np.maximum(q.value + n, 0) for q in lower)
            done = functools.reduce(np.logical_and, small, top < bottom)
            done = done | (largest == 0) | ~(largest < np.inf)
            if n >= most or done.all():
                left_out = size * np.where(done, 0, 1 / EPSILON)
                return Sum(total.jet, total.size + left_out) * exponent.exp()
            if largest.max() > _HUGE:
                scale = np.where(largest > _HUGE, 1 / _HUGE, 1)
                term, total = term * scale, total * term.constant(scale)
                exponent = exponent - Sum(term.constant(np.log(scale)))
            if done.size > _MANY and done.mean() > 0.5:
                ended, on = np.flatnonzero(done), np.flatnonzero(~done)
                left = [p[on] for p in upper], [q[on] for q in lower], z[on] if z.ndim else z
                rest = continued(n, *left, term[on], total[on], exponent[on])
                return sums.merged([ended, on], [total[ended] * exponent[ended].exp(), rest])

    one = z.constant(np.float64(1))
    return continued(0, upper, lower, z.value, one, Sum(one), exponent)


def _ratio(upper: Sequence[Jet], lower: Sequence[Jet], k: int) -> Jet:
    ratio = math.prod((p + k for p in upper[1:]), start=(upper[0] + k) * (1 / (k + 1)))
    return ratio / _divisor(lower[0] + k) if lower else ratio


def _advanced(ratios: list[Jet], z: Array, term: Jet, total: Sum) -> tuple[Jet, Sum]:
    """The last term and the total, after a term for each ratio."""
    if np.ndim(ratios[0].value) or z.size < _MANY or abs(z).max() > 1e10:
        for ratio in ratios:
            term = term * (ratio * z)
            total = total + Sum(term)
        return term, total
    # All entries share their parameters, so these terms are one polynomial.
    shared = list(itertools.accumulate(ratios, operator.mul))
    rows = Jet(
        {m: np.array([c.terms.get(m, 0) for c in shared]) for m in shared[-1].terms}, term.degree
    )
    powers = np.stack(list(itertools.accumulate([z] * len(ratios), operator.mul)))
    sizes = abs(powers)
    part = Sum(rows.map(lambda c: c @ powers), rows.map(lambda c: abs(c) @ sizes))
    return term * shared[-1] * powers[-1], total + part * term


def coefficients(*parameters: Jet) -> Iterator[Jet]:
    """Those of the hypergeometric series, in the arithmetic of the parameters."""
    *upper, lower = parameters
    c = lower.constant(1)
    for n in itertools.count():
        yield c
        c = math.prod((p + n for p in upper), start=c) / ((lower + n) * (n + 1))


def over_gamma(x: Jet) -> tuple[Jet, Sum]:
    """1 / gamma(x), as a factor that has its zeros and the logarithm of the rest."""
    left = x.value < 0.5
    factor = choose((x,), left, lambda x: sinpi(x) / np.pi, lambda x: x.constant(np.float64(1)))
    return factor, Sum(choose((x,), left, lambda x: log_gamma(1 - x), lambda x: -log_gamma(x)))


def with_point(function: Callable[..., Sum], *args: Jet) -> Jet:
    """The function on jets. Each derivative in z raises every parameter by one."""

    def expanded(*args: Jet) -> Jet:
        *parameters, z = args
        point, weight, total = z.constant(z.value), z.constant(1.0), z.constant(0.0)
        for k in range(z.degree + 1 if z.change().terms else 1):
            raised = [(p + k).truncated(z.degree - k) for p in parameters]
            ended = functools.reduce(
                np.logical_and, [np.equal(c, 0) for c in weight.terms.values()]
            )
            found = choose(
                (*raised, point.truncated(z.degree - k)),
                ended,
                jets.flat,
                is_pole(raised[-1].value),
                lambda *a: series(a[:-2], a[-2:-1], a[-1], Sum(jets.flat(*a))).jet,
                lambda *a: function(*a).jet,
            )
            total = total + weight * Jet(found.terms, z.degree)
            weight = math.prod((p + k for p in parameters[:-1]), start=weight * z.change())
            weight = weight / (_divisor(parameters[-1] + k) * (k + 1))
        return total

    *upper, lower, z = args
    ends_first = [is_pole(p.value) & (p.value >= lower.value) & (len(p.terms) == 1) for p in upper]
    pole = is_pole(lower.value) & ~functools.reduce(np.logical_or, ends_first, np.False_)
    return choose(args, pole | ~np.isfinite(sum(x.value for x in args)), jets.nan, expanded)


def _exponential(z: Jet) -> tuple[Jet, Sum]:
    """exp(z), as its phase and its real exponent. That has no rounding error."""
    phase = np.exp(1j * z.value.imag) if np.iscomplexobj(z.value) else np.float64(1)
    return z.constant(phase), Sum(z.map(np.real), z.constant(0.0))


def _direct(a: Jet, b: Jet, z: Jet) -> Sum:
    return series([a], [b], z, Sum(jets.flat(z)))


def _reflected(a: Jet, b: Jet, z: Jet) -> Sum:
    phase, exponent = _exponential(z)
    return series([b - a], [b], -z, exponent).blurred(b) * phase


def _asymptotic(a: Jet, b: Jet, z: Jet) -> Sum:
    """On the real line, a power of a negative number is the mean of its two values."""
    factor, exponent = over_gamma(b)

    def part(p: Jet, q: Jet, w: Jet, phase: Jet, growth: Sum) -> Sum:
        """w**-p / gamma(q) times the series in 1 / w."""
        if np.iscomplexobj(w.value):
            logarithm = np.log(w.value)
        else:
            logarithm, phase = np.log(abs(w.value)), cospi(p * (w.value < 0))
        zeros, rest = over_gamma(q)
        rest = rest + growth - exponent - Sum(p * logarithm)
        most = int(min(abs(w.value).min(), 200))
        return series([p, 1 - q], [], 1 / w, rest, most) * (phase * zeros / factor)

    still = z.constant(np.float64(1)), Sum(jets.flat(z))
    return part(a, b - a, -z, *still) + part(b - a, a, z, *_exponential(z))


def _rising_terms(a: Array, b: Array, z: Array) -> Array:
    return 2 * abs(z) + 2 * np.sqrt(abs(a * z)) + np.maximum(-b, 0)


def _precise(a: Jet, b: Jet, z: Jet) -> Sum:
    least = _rising_terms(a.value, b.value, z.value)
    return precise.power_series(coefficients, (a, b), z.value, least)


def _is_far(a: Array, b: Array, z: Array) -> Array:
    return (abs(z) > 50) & (abs(z) > abs(b) / 2)


def _is_left(a: Array, b: Array, z: Array) -> Array:
    return (z.real < -2) & (-z.real > b / 4)


def _is_short(a: Array, b: Array, z: Array) -> Array:
    return abs(z) < np.maximum(b, precise.MOST_TERMS)


_METHODS: list[sums.Method] = [
    (_is_far, _asymptotic),
    (lambda *args: _is_left(*args) & _is_short(*args), _reflected),
    (_is_short, _direct),
    (lambda *args: ~_is_left(*args) & _is_short(*args), _reflected),
    (lambda *args: _rising_terms(*args) < precise.MOST_TERMS / 10, _precise),
    (_is_far, sums.leniently(_asymptotic)),
    sums.refusal("hyp1f1"),
]


def confluent_hypergeometric_function(a: Jet, b: Jet, z: Jet) -> Jet:
    return with_point(functools.partial(first_accurate, _METHODS), a, b, z)
