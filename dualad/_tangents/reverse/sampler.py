"""Tangents of kept steps during the run, for a solver that chooses its steps by them."""

import math
import threading
from collections.abc import Collection

import numpy as np

from dualad._tangents import thresholds
from dualad._tangents.forward.policy.tag import ForwardTag
from dualad._tangents.numeric import Array, Shape
from dualad._tangents.reverse.pushed import Pushed
from dualad._tangents.reverse.sweep import take
from dualad._tangents.reverse.tangent import Reverse
from dualad._tangents.reverse.tape import Steps, parents_of

_DENSER = 4  # given directions have no zeros to exploit, so larger tangents stay dense


class Sampler:
    """Takes some directions forward through the steps on which a wanted node depends.

    Under nesting the tangents are Duals of the older tags, which show mixed derivatives too.
    Arrays that have not been read for a while are dropped, and made again if they are wanted.
    """

    def __init__(self, directions: list[np.ndarray]) -> None:
        """Start from an array for each input, directions last. The inputs are the first nodes."""
        self._held = held = Pushed(ForwardTag(directions[0].shape[-1]), values_only=False)
        held.is_sample = True
        held.tag.dense_size *= _DENSER
        held.tangents.update(enumerate(map(held.tag.given, directions), 1))
        self._sizes: dict[int, int] = {}  # of those that may be dropped, the last read at the end
        self._total, self._room = 0, thresholds.FOLLOWED
        self._newest = self._spare = 0  # how many more steps were taken once than again
        self._lock = threading.RLock()

    def columns(self, steps: Steps, node: int, shape: Shape) -> Array:
        with self._lock:
            self._reach(steps, [node])
            return self._held.tangent(node, shape).dense()

    def leave(self, steps: Steps, alive: Collection[Reverse]) -> None:
        """Keep for good what a later step may read of these, which are about to be dropped."""
        with self._lock:
            held = self._held
            wanted = {node for t in alive for node in t.nodes()}
            wanted.update(n for n, s in steps.items() if isinstance(s, tuple) or not s.shape)
            self._reach(steps, wanted)
            for node in [*held.stores, *(n for n, t in held.tangents.items() if t.shape)]:
                if node not in wanted:
                    held.forget(node)
            self._sizes, self._total = {}, 0

    def _reach(self, steps: Steps, nodes: Collection[int]) -> None:
        held, sizes = self._held, self._sizes
        last_use: dict[int, float] = dict.fromkeys(nodes, math.inf)
        waiting, missing = list(nodes), []
        while waiting:
            if (n := waiting.pop()) in sizes:
                sizes[n] = sizes.pop(n)
            elif n in steps and not (n in held.rows or n in held.tangents or n in held.stores):
                missing.append(n)
                for parent in parents_of(steps[n]):
                    if parent not in last_use:
                        waiting.append(parent)
                    last_use[parent] = max(last_use.get(parent, 0), n)
        with np.errstate(all="ignore"):
            for n in sorted(missing):
                take(n, step := steps[n], held)
                self._spare += 1 if n > self._newest else -1
                self._newest = max(self._newest, n)
                if not isinstance(step, tuple) and step.shape:
                    sizes[n] = math.prod(step.shape) * held.tag.count
                    self._total += sizes[n]
                    if self._total > self._room:
                        self._drop_oldest([m for m in sizes if last_use.get(m, 0) <= n])
        if self._spare < 0:  # too much has been dropped
            self._room, self._spare = 2 * self._room, len(missing)

    def _drop_oldest(self, candidates: list[int]) -> None:
        for node in candidates[: len(candidates) // 2]:
            self._total -= self._sizes.pop(node)
            self._held.forget(node)
