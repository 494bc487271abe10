"""Multiplying kept steps out: backwards from the outputs, or forwards from the seeds."""

import itertools
from typing import Any

import numpy as np

from dualad._tangents.carrier import is_dual
from dualad._tangents.numeric import Array
from dualad._tangents.reverse.cotangents import Cotangents
from dualad._tangents.reverse.pushed import Pushed
from dualad._tangents.reverse.steps import Step, careful_product
from dualad._tangents.reverse.tape import ScalarStep, Steps, Tape, parents_of


@np.errstate(all="ignore")
def sweep(steps: Steps, back: Cotangents, tape: Tape, consume: bool) -> None:
    """Take the cotangents back through one window. `consume` frees each step as it is passed."""
    of, owned, waiting = back.of, back.owned, back.outer_products
    pop, has_complex = of.pop, tape.has_complex
    all_floats = not (back.lead or tape.has_duals)
    newest_first: Any = reversed(steps.items())
    if consume:
        newest_first = itertools.islice(iter(steps.popitem, None), len(steps))
    for n, step in newest_first:
        if waiting and n in waiting:
            back.add_outer_products(n)
        g = pop(n, None)
        if g is None:
            continue
        if type(step) is tuple:
            a, x, b, y = step
            if all_floats and not back.careful:
                of[x] = of[x] + a * g if x in of else a * g
                if y:
                    of[y] = of[y] + b * g if y in of else b * g
            else:
                _pull_scalar(a, x, g, back)
                _pull_scalar(b, y, g, back)
                owned.discard(n)
            continue
        mine = n in owned
        if mine:
            owned.remove(n)
        if type(g) is float and not step.takes_floats:
            g = np.float64(g)
        elif has_complex and not step.is_complex and type(g) is not float and g.dtype.kind == "c":
            g = g.real
        step.pull(g, mine, back)


def _pull_scalar(slope: Array, node: int, g: Array, back: Cotangents) -> None:
    if not node:
        return
    if type(slope) is float and slope == 1:
        back.add(node, g)
    elif back.careful or is_dual(slope):
        numbers = [np.float64(x) if type(x) is float else x for x in (g, slope)]
        back.add(node, careful_product(*numbers), True)
    else:
        back.add(node, slope * g, True)


def push_through(steps: Steps, held: Pushed) -> None:
    """Take the seeds' tangents to the nodes that `held.last_use` has."""
    for n, step in reversed(steps.items()):
        if n in held.last_use:
            note_uses(n, step, held)
    for n, step in steps.items():
        if n in held.last_use:
            take(n, step, held)
            forget_used(n, step, held)


def note_uses(n: int, step: Step | ScalarStep, held: Pushed) -> None:
    for parent in parents_of(step):
        held.last_use.setdefault(parent, n)


def take(n: int, step: Step | ScalarStep, held: Pushed) -> None:
    held.now, tag = n, held.tag
    if isinstance(step, tuple):
        a, x, b, y = step
        row = tag.scale_row(held.slope(a), held.row(x))  # type: ignore[arg-type]
        held.rows[n] = tag.add(row, tag.scale_row(held.slope(b), held.row(y))) if y else row  # type: ignore[arg-type]
    else:
        step.push(held)


def forget_used(n: int, step: Step | ScalarStep, held: Pushed) -> None:
    for node in (n, *parents_of(step)):
        if held.last_use.get(node, n) == n:
            held.forget(node)
            held.last_use.pop(node, None)
