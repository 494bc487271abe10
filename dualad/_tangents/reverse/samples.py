"""The kept steps along one generic direction, which shows how large a tangent is."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.forward.policy.tag import EagerTag
from dualad._tangents.numeric import Operand, Shape, finite, raw
from dualad._tangents.reverse.replayed import Replayed
from dualad._tangents.reverse.steps import Scale, Step
from dualad._tangents.reverse.sweep import forget_used, note_uses, take
from dualad._tangents.reverse.tape import Question, ScalarStep, Steps

Patch = Callable[[Any], Step | ScalarStep]


class Review:
    """Goes through a run that has ended, to find where a tangent is exactly zero.

    Forward mode sees that by itself, and lets such a zero beat the steep slope that follows, as on
    the diagonal of sqrt((x[:, None] - x)**2). A sweep meets the slope first, and so needs `patches`
    that take it out. They also keep what forward mode makes of 0 times an infinite tangent: a NaN.
    The questions that were asked during the run are answered on the way.
    """

    def __init__(
        self,
        direction: list[np.ndarray],
        questions: dict[int, list[Question]],
        last_use: dict[int, int],
        steep: bool,
    ) -> None:
        self._held = Replayed(EagerTag(1), values_only=True)
        self._held.is_sample = True
        for node, move in enumerate(direction, 1):  # the inputs are the first nodes
            self._held.tangents[node] = self._held.tag.given(move[..., None])
        self.patches: dict[int, Patch] = {}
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
        first, second = (not raw(s) and not finite(self.value(z, ())) for s, z in ((a, x), (b, y)))
        if first or second:
            self.patches[n] = lambda s: (
                s[0] + np.nan if first else s[0],
                x,
                s[2] + np.nan if second else s[2],
                y,
            )

    def _patch_array(self, n: int, step: Scale) -> None:
        tangent, slope = self.value(step.node, step.shape), raw(step.slope)
        gone = np.flatnonzero(
            (tangent == 0) & ~(abs(slope) < thresholds.STEEP / thresholds.KEPT_ONCE)
        )
        lost = np.flatnonzero((slope == 0) & ~np.isfinite(tangent))
        if not (gone.size or lost.size):
            return

        def patched(step: Scale) -> Scale:
            new, fill = np.zeros(step.shape, bool), np.zeros(step.shape)
            new.flat[gone], fill.flat[lost] = True, np.nan
            step.slope = np.where(new, 0, step.slope) + fill  # a Dual stays one, for `sparsity`
            return step

        self.patches[n] = patched


def patch(steps: Steps, patches: dict[int, Patch]) -> None:
    for n in patches.keys() & steps.keys():
        steps[n] = patches[n](steps[n])
