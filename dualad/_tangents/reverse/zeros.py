"""The kept steps along one generic direction, which shows how large a tangent is."""

import copy
import itertools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from dualad._tangents import precision
from dualad._tangents.carrier import is_dual, plain
from dualad._tangents.forward.policy.tag import ForwardTag
from dualad._tangents.numeric import Operand, Shape, finite, generic, is_complex
from dualad._tangents.reverse.cotangents import Cotangents
from dualad._tangents.reverse.pushed import Pushed
from dualad._tangents.reverse.steps import Mapped, Scale, Step
from dualad._tangents.reverse.sweep import forget_used, note_uses, sweep, take
from dualad._tangents.reverse.tape import Question, ScalarStep, Steps, Tape

Patch = Callable[[Any], Step | ScalarStep]
Zeros = dict[int, np.ndarray]  # for a step that scales, flat positions at which it scales a zero


class ZeroSearch:
    """Goes through a run that has ended, to find where a tangent may be exactly zero.

    Forward mode sees that by itself, and lets such a zero beat the steep slope that follows, as on
    the diagonal of sqrt((x[:, None] - x)**2). A sweep meets the slope first, and so must take it
    out at the `zeros`, once `ZeroCheck` has agreed to them. The `patches` keep what forward mode
    makes of 0 times an infinite tangent: a NaN. The run's questions are answered on the way.
    """

    def __init__(
        self,
        direction: list[np.ndarray],
        questions: dict[int, list[Question]],
        last_use: dict[int, int],
        steep: bool,
    ) -> None:
        self._held = Pushed(ForwardTag(1), values_only=True)
        self._held.is_sample = True
        for node, move in enumerate(direction, 1):  # the inputs are the first nodes
            self._held.tangents[node] = self._held.tag.given(move[..., None])
        self.patches: dict[int, Patch] = {}
        self.zeros: Zeros = {}
        self._questions, self._steep, self._infinite = questions, steep, False
        self._held.last_use = dict(last_use)
        for node in range(1, len(direction) + 1):
            self._answer(node)

    def value(self, node: int, shape: Shape) -> np.ndarray:
        return self._held.tangent(node, shape).dense()[..., 0]

    def take_through(self, steps: Steps) -> None:
        held = self._held
        if not self._steep:  # only the questions are left, and they may be early
            last = max(self._questions)
            steps = dict(itertools.takewhile(lambda item: item[0] <= last, steps.items()))
        for n, step in reversed(steps.items()):
            note_uses(n, step, held)
        with np.errstate(all="ignore"):
            for n, step in steps.items():
                if type(step) is Scale and (step.steep or self._infinite):
                    self._infinite = self._infinite or not finite(step.slope)
                    self._patch_array(n, step)
                elif type(step) is tuple and self._infinite:
                    self._patch_scalar(n, step)
                elif type(step) is tuple and n not in self._questions and self._mixed(n, *step):
                    continue
                take(n, step, held)
                self._answer(n)
                forget_used(n, step, held)

    def _mixed(self, n: int, a: Operand, x: int, b: Operand, y: int) -> bool:
        """Take a step of a Python loop, which is nothing but overhead, if it is a plain one."""
        held = self._held
        rows, last_use = held.rows, held.last_use
        if type(a) is not float or type(b) is not float or x not in rows or (y and y not in rows):
            return False
        rows[n] = held.tag.mix(a, rows[x], b, rows[y]) if y else held.tag.scale(a, rows[x])
        for node in n, x, y:
            if last_use.get(node, n) == n:
                rows.pop(node, None)
                last_use.pop(node, None)
        return True

    def _answer(self, node: int) -> None:
        for shape, number, listener in self._questions.get(node, ()):
            listener(np.asarray(number * self.value(node, shape)))

    def _patch_scalar(self, n: int, step: ScalarStep) -> None:
        a, x, b, y = step
        first, second = (
            not plain(s) and not finite(self.value(z, ())) for s, z in ((a, x), (b, y))
        )
        if first or second:
            self.patches[n] = lambda s: (
                s[0] + np.nan if first else s[0],
                x,
                s[2] + np.nan if second else s[2],
                y,
            )

    def _patch_array(self, n: int, step: Scale) -> None:
        tangent, slope = self.value(step.node, step.shape), plain(step.slope)
        if (zeros := np.flatnonzero((tangent == 0) & ~(abs(slope) < precision.MAGNIFYING))).size:
            self.zeros[n] = zeros
        if (lost := np.flatnonzero((slope == 0) & ~np.isfinite(tangent))).size:
            self.patches[n] = lambda step: _with_slope(step, lost, np.nan)


class ZeroCheck:
    """Sweeps back from the entries at which a sample was zero, to see if any input moves them.

    A sample can lose a small input in a sum with large ones. A sweep keeps the inputs apart, but
    may leave rounding where there should be zero. So it is done at two scales: a slope is the same
    at both, and rounding is not.
    """

    def __init__(self, zeros: Zeros, tape: Tape, scale: float) -> None:
        self._zeros, self._tape, self._scale = zeros, tape, scale
        self._back = Cotangents((), tape.has_infinite)

    def take_through(self, steps: Steps) -> None:
        """The windows come last first."""
        last = max(self._zeros)
        steps = {n: bare for n, step in steps.items() if n <= last and (bare := _plain(step))}
        patch(steps, {}, self._zeros)
        for n in self._zeros.keys() & steps.keys():
            step, at = cast(Scale, steps[n]), self._zeros[n]
            real, imag = self._scale * generic((2, at.size), n)
            weights = np.zeros(step.shape, complex if step.is_complex else float)
            weights.flat[at] = real + 1j * imag if step.is_complex else real
            self._back.add(step.node, weights[()])
        sweep(steps, self._back, self._tape, consume=True)

    def slopes(self, direction: list[np.ndarray]) -> list[np.ndarray]:
        """The gradient of a weighted sum of the entries, in the form of a direction."""
        self._back.add_all_outer_products()
        found = [plain(self._back.of.get(node, 0.0)) for node in range(1, len(direction) + 1)]
        return [
            np.zeros_like(v) + (g if is_complex(v) else np.real(g)) / self._scale
            for g, v in zip(found, direction)
        ]


def patch(steps: Steps, patches: dict[int, Patch], zeros: Zeros) -> None:
    for n in patches.keys() & steps.keys():
        steps[n] = patches[n](steps[n])
    for n in zeros.keys() & steps.keys():
        steps[n] = _with_slope(cast(Scale, steps[n]), zeros[n], 0.0)


def _with_slope(step: Scale, at: np.ndarray, slope: float) -> Scale:
    step, chosen = copy.copy(step), np.zeros(step.shape, bool)
    chosen.flat[at] = True
    step.slope = np.where(chosen, slope, step.slope)
    return step


def _plain(step: Step | ScalarStep) -> Step | ScalarStep | None:
    """The step without the derivatives of older tags, or None for a pullback of the user's."""
    if isinstance(step, tuple):
        return plain(step[0]), step[1], plain(step[2]), step[3]
    for name in "slope", "matrix":
        if is_dual(getattr(step, name, None)):
            setattr(step := copy.copy(step), name, plain(getattr(step, name)))
    return None if isinstance(step, Mapped) and not step.map.applies_cheaply else step
