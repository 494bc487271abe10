"""`scipy.stats` for Duals. Names outside `__all__` are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.stats import _samples
from dualad.scipy.stats._multivariate import multivariate as _multivariate
from dualad.scipy.stats._univariate import univariate as _univariate

norm = _univariate("norm")
halfnorm = _univariate("halfnorm")
lognorm = _univariate("lognorm")
truncnorm = _univariate("truncnorm")
skewnorm = _univariate("skewnorm")
t = _univariate("t")
cauchy = _univariate("cauchy")
halfcauchy = _univariate("halfcauchy")
laplace = _univariate("laplace")
logistic = _univariate("logistic")
uniform = _univariate("uniform")
expon = _univariate("expon")
gamma = _univariate("gamma")
invgamma = _univariate("invgamma")
chi2 = _univariate("chi2")
f = _univariate("f")
beta = _univariate("beta")
weibull_min = _univariate("weibull_min")
gumbel_r = _univariate("gumbel_r")
genextreme = _univariate("genextreme")
genpareto = _univariate("genpareto")
pareto = _univariate("pareto")
vonmises = _univariate("vonmises")
poisson = _univariate("poisson")
binom = _univariate("binom")
nbinom = _univariate("nbinom")
bernoulli = _univariate("bernoulli")
geom = _univariate("geom")
betabinom = _univariate("betabinom")

multivariate_normal = _multivariate("multivariate_normal")
multivariate_t = _multivariate("multivariate_t")
dirichlet = _multivariate("dirichlet")
multinomial = _multivariate("multinomial")
wishart = _multivariate("wishart")

boxcox, entropy, zscore = _samples.boxcox, _samples.entropy, _samples.zscore

__all__ = [name for name in dir() if not name.startswith("_")]
__getattr__ = _passing_through(__name__)
