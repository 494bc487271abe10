"""An object that passes for one of SciPy's distributions, and differs only where Duals are."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from dualad._dual.context import capturable, state
from dualad._errors import RULE_ADVICE, VALUE_ADVICE, DerivativeLostError
from dualad.scipy._shared.wrapping import any_varies, as_one_call, called_on_values

ENTRYWISE = "pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"


class StandIn:
    """A subclass supplies `_differentiated`, for the calls in which something varies."""

    _scipys: Any  # SciPy's distribution; their classes have no common base
    _name: str
    _varies = False  # whether it holds parameters that vary

    def __init__(self, name: str, scipys: object, **fields: object) -> None:
        vars(self).update(_name=name, _scipys=scipys, **fields)

    def _differentiated(self, method: str, /, *args: object, **kwargs: object) -> object:
        raise NotImplementedError

    def _on_values(self, method: str, /, *args: object, **kwargs: object) -> Any:
        return called_on_values(as_one_call, getattr(self._scipys, method), *args, **kwargs)

    def _refusal(self, what: str, advice: str = RULE_ADVICE) -> DerivativeLostError:
        return DerivativeLostError(f"stats.{self._name}.{what}. {advice} {VALUE_ADVICE}")

    def _call(self, method: str, /, *args: object, **kwargs: object) -> object:
        if self._varies or any_varies(*args, *kwargs.values()):
            return self._differentiated(method, *args, **kwargs)
        return self._on_values(method, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "_scipys" or name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self._scipys, name)
        if name.startswith("_") or not inspect.ismethod(found):
            return found
        method: Callable[..., object] = functools.partial(call_method, self, name)
        vars(method).update(__name__=name, __doc__=found.__doc__, __wrapped__=found)
        return method

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._scipys, name, value)

    def __dir__(self) -> list[str]:
        return dir(self._scipys)

    def __repr__(self) -> str:
        return repr(self._scipys)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """SciPy's own functions, such as `fit`, ask `isinstance` of a distribution."""
        return type(self._scipys)

    def __reduce_ex__(self, protocol: object) -> str | tuple[object, ...]:
        """A distribution of the module goes by its name."""
        return self._name if "__module__" in vars(self) else (_restored, (type(self), vars(self)))


@capturable
def call_method(owner: StandIn, method: str, /, *args: object, **kwargs: object) -> object:
    if state.inspector and not owner._varies and method in ENTRYWISE and hasattr(owner, "isf"):
        call = functools.partial(owner._call, method)  # of a distribution in one variable
        vars(call).update(__name__=method, role="entrywise")
        return state.inspector(call, call, args, kwargs)
    return owner._call(method, *args, **kwargs)


def _restored(cls: type[StandIn], fields: dict[str, object]) -> StandIn:
    restored = object.__new__(cls)
    vars(restored).update(fields)
    return restored
