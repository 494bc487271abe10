"""What it takes to run a custom rule, which is written for one direction, on all.

The rule is tried once with probes for tangents: Duals whose value is zero and whose own tangent is
the real one. A rule is linear, so the tangent of its result is the rule applied to every direction,
in whatever storage they had. A probe has no meaningful value, so any look at it, any step that is
not linear and any error abandon the try, and the rule is run on plain arrays, once a direction.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from dualad._custom.call import CustomRule, closure_error, result, zeros_for
from dualad._dual import Dual, plain, split, tags_on
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad._structs import Structure
from dualad._tangents import ForwardTag, Tag, Tangent, TooLarge, silent, transposed_product
from dualad._tangents.interpreter import Interpreter, Offer
from dualad._tangents.numeric import Array
from dualad._transforms.evaluation import Tree


class NotLinear(Exception):
    pass


class Looked(BaseException):
    """A custom rule used the value of a probe, which stands for every tangent and has none."""


class _Probing(Interpreter):
    has_values = False

    def take_over(self, step: Offer) -> object:
        if not step.is_linear:
            raise Looked
        return step.first_order()

    def look(self, x: Dual, branches: bool) -> None:
        raise Looked


def new_probe(tag: Tag) -> Tag:
    probe = tag.twin()
    probe.interpreter, probe.original = _Probing(), tag.original or tag
    probe.met_infinity = tag.met_infinity
    return probe


@contextlib.contextmanager
def attempt(probe: Tag | None) -> Iterator[list[BaseException]]:
    """Swallows what abandons a try, and yields a list that then holds it."""
    failure: list[BaseException] = []
    try:
        yield failure
    except (Looked, Exception) as error:  # a real fault comes again on plain arrays
        failure.append(error)
    except TooLarge as signal:
        if signal.tag is not probe:
            raise
    finally:
        if probe is not None:
            probe.close()


@contextlib.contextmanager
def on_plain_data(rule: CustomRule) -> Iterator[None]:
    try:
        with activity(False):
            yield
    except DerivativeLostError as error:  # it was given no Dual, so it found one elsewhere
        raise DerivativeLostError(f"{closure_error(rule)}\n{error}") from error


def probed(d: Array | None, probe: Tag) -> Tangent | None:
    if d is None:
        return None
    if (abs(plain(d)) > 0).any():
        raise NotLinear
    return split([d])[2][0] if probe in tags_on(d) else None


def second_order(rule: CustomRule, failure: list[BaseException]) -> DerivativeLostError:
    reason = f"\n{failure[0]}".rstrip() if failure else ""
    return DerivativeLostError(
        f"{rule} serves first derivatives only, and cannot be differentiated again. For higher "
        "orders, pass the tangents through NumPy calls alone, linearly and with no branch on "
        "them (a function with a custom rule is no NumPy call), and give a custom_derivative to "
        f"compiled code that the primals go to.{reason}"
    )


def times_jacobian(jacobian: np.ndarray, t: Tangent) -> Tangent:
    """jacobian @ t, in which an entry that is zero keeps even an infinite tangent out."""
    return transposed_product(ForwardTag(len(jacobian)).given(jacobian.T), t)


def refuse_complex(rule: CustomRule, leaves: list[Array]) -> None:
    if any(np.iscomplexobj(plain(x)) for x in leaves):
        raise TypeError(f"{rule} meets complex values. Give a defjvp rule for those.")


def starts_of(leaves: list[Array]) -> list[int]:
    return [0, *itertools.accumulate(np.size(plain(x)) for x in leaves)]


def flattened(tag: Tag, tangents: list[Tangent]) -> Tangent:
    parts = [(t.size, t.reshape((t.size,))) for t in tangents]
    if len(parts) < 2:
        return parts[0][1] if parts else tag.zero((0,))
    return silent().run(tag.concatenate, (sum(n for n, _ in parts),), parts, 0)


def cut_like(vector: np.ndarray, leaves: list[Array]) -> list[Array]:
    """A vector as new arrays and scalars like these leaves."""
    parts = []
    for zeros, start in zip(map(zeros_for, leaves), starts_of(leaves)):
        part = vector[start : start + zeros.size].reshape(zeros.shape)
        part = (part if zeros.dtype.kind == "c" else part.real).astype(zeros.dtype)
        parts.append(part if isinstance(zeros, np.ndarray) else part[()])
    return parts


def joined(parts: Sequence[Array | None], leaves: list[Array]) -> Array:
    vectors = [np.ravel(zeros_for(x) if d is None else d) for d, x in zip(parts, leaves)]
    return np.concatenate([np.zeros(0), *vectors])


def with_tangent(structure: Structure, values: list[Array], flat: Tangent) -> Tree:
    tangents: list[Tangent | None] = []
    for x, start in zip(values, starts_of(values)):
        shape, size = np.shape(plain(x)), np.size(plain(x))
        t = flat.index((slice(start, start + size),), (size,)).reshape(shape)
        tangents.append(t if np.iscomplexobj(plain(x)) else t.real)
    return result(structure, values, tangents)
