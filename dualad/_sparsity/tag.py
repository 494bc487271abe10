"""The tag under which a tangent says only which inputs each entry depends on.

Each slope that can be non-zero is replaced by a random number from 1 to 2. So nothing cancels or
underflows, and a tangent that has grown large is reset to ones before it can overflow. One more
direction than there are inputs marks what varies and has no derivative, such as floor(x).
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import cast

import numpy as np

from dualad._dual import Dual, Scalar, join, layers_of, plain, split, varies
from dualad._dual.scalar import peel_row, scalar
from dualad._rules.formulas import valued
from dualad._rules.ufuncs.piecewise import clip
from dualad._sparsity.calls import Inspector
from dualad._sparsity.ghosts import ghost, haunted, is_ghost, total, trace
from dualad._sparsity.outcomes import Value
from dualad._structs import flatten
from dualad._tangents import Forward, ForwardTag, Tag, Tangent, silent
from dualad._tangents.interpreter import Interpreter, Offer, role_of
from dualad._tangents.numeric import Array, Shape, is_complex, times
from dualad._transforms.directional import jvp

_LARGE = 1e60  # of a row's sum: the next several dozen steps cannot take it out of range
_CHECK_RATE = 0.125  # sizes are checked at random steps, since a fixed period may suit a loop's

_PRODUCTS = np.multiply, times
# The slopes of these are written with no decision, so inner derivatives need no ghost.
_RATIONAL = *_PRODUCTS, np.add, np.subtract, np.negative, np.positive, np.square, np.divide
_STRAIGHT = np.maximum, np.minimum, np.fmax, np.fmin, clip, np.absolute, np.fabs


class PatternTag(ForwardTag, Interpreter):
    is_made_up = True

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.interpreter = self
        self._random = np.random.default_rng(0)
        self.find_mixture = lambda: 1 + np.random.default_rng(1).random(count)
        self.zero_that_varies = scalar(np.float64(0), self, self.seed_row(count - 1))
        self.inspector = Inspector(self.zero_that_varies)

    def _arguments(self) -> tuple[object, ...]:
        return (self.count,)

    def twin(self) -> Tag:
        return ForwardTag(self.count)

    def look(self, x: Dual, branches: bool) -> None:
        self.inspector.look(x, branches)

    def take_over(self, step: Offer) -> Array:
        if step.kind == "elementwise" and self._is_on_scalars(step):
            return self._on_scalars(step)
        newest, primals, tangents = split(step.operands)
        if step.kind == "custom" and newest is not self:
            return step.first_order()  # the rule is followed as any code is
        if step.kind == "custom" and not self.inspector.in_rule:
            with contextlib.suppress(TypeError, ValueError):  # the rule takes only plain arrays
                return self._by_its_rule(step, primals)
        role = role_of(step.rule) if step.kind == "primitive" else None
        is_product = "product" in (step.kind, role)
        is_linear = step.is_linear and role != "solve"  # in which far entries would underflow
        if not (is_product or is_linear or step.kind == "elementwise"):
            return self._opaque(step, newest is self, primals)
        with self.inspector.within([]):
            if newest is not self:
                return self._with_inner_derivative(step)
            value = step.again(*primals)
            if plain(value).dtype.kind not in "fc":
                return value
            value = self._finite(value)
            find = self._product if is_product else self._linear
            find = self._entrywise if step.kind == "elementwise" else find
            t = silent().run(find, step, primals, tangents, value.shape)
            return silent().run(self._joined, value, t)

    def _joined(self, value: Array, t: Tangent) -> Array:
        if self._random.random() < _CHECK_RATE and not abs(t.sample()).max(initial=0) < _LARGE:
            t = self._reset(t)
        return join(value, t.scale(1 + 1j) if is_complex(value) else t)

    def _reset(self, t: Tangent) -> Tangent:
        """The same pattern, with ones for entries."""
        assert isinstance(t, Forward)
        if not t.size:
            return t
        entry, direction, data = t.basis().sparse().entries()
        kept = data != 0
        ones = self.seed((self.count,), 0).take(direction[kept].astype(np.intp))
        return ones.scatter(entry[kept].astype(np.intp), t.size).reshape(t.shape)

    def _generic(self, shape: Shape, where: np.ndarray | bool = True) -> np.ndarray:
        numbers = np.asarray(1 + self._random.random(shape))
        return numbers if where is True else np.asarray(numbers * where)

    def _can_be_nonzero(self, primal: Array, t: Tangent | None) -> np.ndarray | bool:
        nonzero = np.not_equal(plain(primal), 0)
        if nonzero.all() or varies(primal) or not self.inspector.trusts_zeros:
            return True
        return nonzero if t is None else nonzero | (t.sample() != 0)

    def _entrywise(
        self, step: Offer, primals: list[Array], tangents: list[Tangent | None], shape: Shape
    ) -> Tangent:
        rule, parts = step.rule, []
        for i, t in enumerate(tangents):
            if t is None:
                continue
            if type(rule.slopes[i]) is str:
                raise rule._refuse(i)
            if rule.slopes[i] is None:
                t = layers_of(self.zero_that_varies)[0]
            where: np.ndarray | bool = True
            if rule.function in _PRODUCTS or (rule.function is np.divide and i):
                where = self._can_be_nonzero(primals[1 - i], tangents[1 - i])
            parts.append(_real(t).broadcast_to(shape).scale(self._generic(shape, where), True))
        return functools.reduce(operator.add, parts)

    def _is_on_scalars(self, step: Offer) -> bool:
        """Whether it is the usual step of a Python loop, for which rows are much quicker."""
        for x, slope in zip(step.operands, step.rule.slopes):
            if isinstance(x, Scalar):
                if type(peel_row(x, self)[0]) is not np.float64:
                    return False
                if slope is None or type(slope) is str:
                    return False
                if step.rule.function in _RATIONAL[:2] + (np.divide,) and not plain(x):
                    if peel_row(x, self)[1] == self.zero_row:
                        return False
            elif type(x) not in (int, float, np.float64) or not x:
                return False
        return not step.options and self._random.random() > _CHECK_RATE / 2

    def _on_scalars(self, step: Offer) -> Array:
        rows = [
            self.scale(1 + self._random.random(), peel_row(x, self)[1])
            for x in step.operands
            if isinstance(x, Scalar)
        ]
        value = self._finite(step.rule.function(*map(plain, step.operands)))
        if type(value) is not np.float64:
            return self._joined(value, self.from_row(functools.reduce(self.add, rows), False))
        return scalar(value, self, functools.reduce(self.add, rows))

    def _product(
        self, step: Offer, primals: list[Array], tangents: list[Tangent | None], shape: Shape
    ) -> Tangent:
        """The same product, of made-up factors with the zeros that the true ones always have."""
        factors = [
            self._generic(np.shape(x), self._can_be_nonzero(x, t))
            for x, t in zip(primals, tangents)
        ]
        parts = [t and _real(t).scale(self._generic(t.shape), True) for t in tangents]
        if step.kind == "primitive":
            rest, options = _rest_of(step)
            return step.rule(*factors, *rest, **options)[1](*parts)
        terms = [
            step.partial(i, [*factors[:i], t, *factors[i + 1 :]]) for i, t in enumerate(parts) if t
        ]
        return _real(functools.reduce(operator.add, terms)).reshape(shape)

    def _linear(
        self, step: Offer, primals: list[Array], tangents: list[Tangent | None], shape: Shape
    ) -> Tangent:
        role, (rest, options) = role_of(step.rule), _rest_of(step)
        if role == "choice" and not (self.inspector.trusts_zeros and _are_finite(step.operands)):
            both = [_real(t).broadcast_to(shape) for t in tangents if t]
            return functools.reduce(operator.add, both)
        if role == "sparse":
            rest = self._made_up(rest[0]), *rest[1:]
        parts = [t and t.scale(self._generic(t.shape), True) for t in tangents]
        t = step.rule(*primals, *rest, **options)[1](*parts).broadcast_to(shape)
        if role is not None:  # which neither cancels entries nor scales them much
            return _real(t)
        return self._reset(t.real) + self._reset(t.imag) if t.is_complex() else self._reset(t)

    def _made_up(self, matrix: Value) -> Value:
        entries = matrix.tocoo()
        data = self._generic(entries.data.shape, self._can_be_nonzero(entries.data, None))
        return type(entries)((data, entries.coords), entries.shape)

    def _with_inner_derivative(self, step: Offer) -> Array:
        """The newer tag's rule is followed as any code is, and a ghost stands for its decisions."""
        result = self._with_finite_slopes(step)
        if step.kind == "elementwise":
            function = step.rule.function
            if is_ghost(function) or function in _RATIONAL or not isinstance(result, Dual):
                return result
        elif self.inspector.trusts_zeros or not _is_select(step):
            return result
        return silent().run(self._widened, step, result)

    def _with_finite_slopes(self, step: Offer) -> Array:
        """After an infinite slope, a derivative leaves out what is zero at this point alone."""
        inspector = self.inspector
        if inspector.repairs is not None:
            return step.first_order()
        inspector.repairs = 0
        try:
            operands = list(map(self._finite, step.operands))
            result = step.again(*operands) if inspector.repairs else step.first_order()
            if not inspector.repairs:
                return result
        finally:
            inspector.repairs = None
        return valued(silent().run(step.again, *map(plain, step.operands)), lambda: result)

    def _finite(self, x: Array) -> Array:
        """Within an inner rule, x with ones for its infinities and NaNs."""
        if self.inspector.repairs is None or x is None or np.isfinite(plain(x)).all():
            return x
        self.inspector.repairs += 1
        value = np.nan_to_num(plain(x), nan=1, posinf=1, neginf=1)
        return valued(value, lambda: x) if isinstance(x, Dual) else value

    def _widened(self, step: Offer, result: Array) -> Array:
        zero = self.zero_that_varies
        extra = total([trace(x, zero) for x in step.operands if varies(x)], zero)
        is_straight = _is_select(step) or step.rule.function in _STRAIGHT
        return haunted(result, extra if is_straight and not is_complex(extra) else ghost(extra))

    def _by_its_rule(self, step: Offer, primals: Sequence[Array]) -> Array:
        """What the custom rule makes of ghosts for tangents, at a point that may be any."""
        zero, places = self.zero_that_varies, [i for i, x in enumerate(step.operands) if varies(x)]
        point = tuple(haunted(primals[i], zero) for i in places)
        ghosts = tuple(trace(step.operands[i], zero) for i in places)

        def f(*moved: Array) -> Array:
            return step.again(*(dict(enumerate(primals)) | dict(zip(places, moved))).values())

        self.inspector.in_rule = True
        try:
            value, tangent = jvp(f, point, ghosts)
        finally:
            self.inspector.in_rule = False
        leaves, structure = flatten(value, "output", output=True)
        pairs = zip(leaves, flatten(tangent, "output", output=True)[0], strict=True)
        return structure.build(haunted(_array(x), t) for x, t in pairs)

    def _opaque(self, step: Offer, is_newest: bool, primals: Sequence[Array]) -> Array:
        def run(*_: object, **__: object) -> Array:
            if not is_newest:
                return step.first_order()
            leaves, structure = flatten(step.again(*primals), "output", output=True)
            return structure.build(haunted(_array(x), self.zero_that_varies) for x in leaves)

        inspector = self.inspector
        operands = [x for x in step.operands if varies(x)]
        if inspector.seen is not None:  # the call that this is a part of will be widened
            for x in operands:
                inspector.look(x, False)
            return run()
        if step.kind == "primitive":
            rest, options = _rest_of(step)
            return inspector.opaque(step.rule, run, (*step.operands, *rest), options, operands)
        return inspector.opaque(run, run, step.operands, {}, operands)


def _rest_of(step: Offer) -> tuple[tuple[Value, ...], dict[str, Value]]:
    """The arguments of a primitive that cannot vary."""
    return cast(Value, step.options)


def _is_select(step: Offer) -> bool:
    return step.kind == "primitive" and role_of(step.rule) == "choice"


def _are_finite(operands: Sequence[Array]) -> bool:
    """If not, a mask may be one with which an inner derivative keeps an infinity out."""
    return all(np.isfinite(plain(x)).all() for x in operands if varies(x))


def _array(x: Array) -> Array:
    return np.asarray(x)[()] if isinstance(x, int | float | complex) else x


def _real(t: Tangent) -> Tangent:
    return t.real + t.imag if t.is_complex() else t
