"""What `adopt` uses for a distribution that SciPy froze, when it is called at varying points."""

from collections.abc import Callable

from scipy.stats import rv_continuous, rv_discrete
from scipy.stats.distributions import rv_frozen

from dualad._tangents.numeric import Array
from dualad.scipy import stats
from dualad.scipy.stats._multivariate import PARAMETERS, Frozen
from dualad.scipy.stats._stand_in import ENTRYWISE
from dualad.scipy.stats._univariate import Univariate


class Methods:
    """The methods that `adopt` redirects. It calls them on the result of `_from_scipy`."""

    _frozen: rv_frozen
    _dist: "rv_continuous | rv_discrete | Univariate"

    @classmethod
    def _from_scipy(cls, frozen: rv_frozen) -> object:
        name = type(frozen).__name__.removesuffix("_frozen")
        if name in PARAMETERS:
            return Frozen(name, frozen, _varying={})
        ours, name = object.__new__(cls), frozen.dist.name
        ours._frozen, ours._dist = frozen, frozen.dist
        if name in stats.__all__ and type(frozen.dist) is getattr(stats, name).__class__:
            ours._dist = Univariate(name, frozen.dist)
        return ours


def _method(name: str) -> Callable[..., Array]:
    def method(self: Methods, /, *args: object, **kwargs: object) -> Array:
        frozen = self._frozen
        return getattr(self._dist, name)(*args, *kwargs.values(), *frozen.args, **frozen.kwds)

    return method


for _name in ENTRYWISE:
    setattr(Methods, _name, _method(_name))

SERVED = {f"{name}_frozen": Methods for name in ("rv_continuous", "rv_discrete", *PARAMETERS)}
