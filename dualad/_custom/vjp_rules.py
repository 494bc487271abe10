"""Running a `defvjp` rule. Its pullback is a step's adjoint, or gives forward mode the Jacobian."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dualad._custom.call import Call, CustomRule, zeros_for
from dualad._custom.probes import (
    Looked,
    attempt,
    cut_like,
    flattened,
    joined,
    new_probe,
    on_plain_data,
    probed,
    refuse_complex,
    second_order,
    starts_of,
    times_jacobian,
    with_tangent,
)
from dualad._custom.snapshots import Snapshot
from dualad._dual import join, plain, varies
from dualad._dual.context import activity
from dualad._tangents import ForwardTag, LinearMap, Tangent, silent, transposed_product
from dualad._tangents.numeric import Array
from dualad._transforms.evaluation import Tree

_BLOCK = 2**22  # entries of a pullback's Jacobian that are held at a time


def apply_vjp(rule: CustomRule, call: Call) -> Tree:
    moving, tag = call.take_apart(), call.tag
    flat = flattened(tag, [t for _, t in moving])
    pullback = _Pullback(rule, call)
    if tag.records:
        step = LinearMap(
            lambda d: d @ pullback.on_rows(np.eye(pullback.size)).T,
            pullback.on_rows,
            (pullback.size,),
            nbytes=16 * (flat.size + pullback.size),
            applies_cheaply=False,
        )
        return with_tangent(pullback.structure, pullback.values, flat.apply(step))
    probe = ForwardTag(max(pullback.size, 1), tag.max_memory)
    transpose = pullback.on_probes(probe.seed((pullback.size,), 0))
    if transpose is not None:
        out = silent().run(transposed_product, transpose, flat)
        return with_tangent(pullback.structure, pullback.values, out)
    if call.is_nested():
        raise second_order(rule, pullback.failure)
    if pullback.size > 1:
        tag.prefer_other_mode()
    size, rows = pullback.size, max(_BLOCK // max(flat.size, 1), 1)
    blocks = []
    for start in range(0, size, rows):
        jacobian = pullback.on_rows(np.eye(min(rows, size - start), size, start))
        blocks.append(silent().run(times_jacobian, jacobian, flat))
    return with_tangent(pullback.structure, pullback.values, flattened(tag, blocks))


class _Pullback:
    """The user's pullback, from vectors to vectors, fit to be called late and often."""

    def __init__(self, rule: CustomRule, call: Call) -> None:
        self._rule, self._call = rule, call
        self._primals = [x for x, _ in call.take_apart()]
        self.failure: list[BaseException] = []
        self._is_compiled = False
        self._spent = False
        self._first: tuple[np.ndarray, np.ndarray] | None = None  # a call and its result
        self._reusable: bool | None = None
        call.freeze()
        before = (
            Snapshot(call.objects(), call.tag.kept) if call.tag.records and call.objects() else None
        )
        value, self._function = self._run()
        self._before = self._after = before  # the state of the objects, as the rule met and left it
        if before and not before.matches(call.objects()):
            self._after = Snapshot(call.objects(), call.tag.kept)
        self.values, self.structure = call.read_value(rule, value)
        refuse_complex(rule, self.values + self._primals)
        self.size = starts_of(self.values)[-1]
        self._forms = [zeros_for(x) for x in self.values]

    def _run(self) -> tuple[Tree, Callable[[Tree], Tree]]:
        if self._call.is_nested():
            with attempt(None) as failure:
                return self._call.run_vjp(self._rule)
            raise second_order(self._rule, failure)
        with on_plain_data(self._rule):
            return self._call.run_vjp(self._rule)

    def _pulled(self, cotangents: list[Array]) -> list[Array | None]:
        """Call the pullback, or a new one if it may have written to what it closes over.

        If the caller has changed an object since, the rule runs again on a copy of what it was.
        """
        is_stale = self._after and not self._after.matches(self._call.objects())
        if is_stale or (self._spent and not self._reusable):
            if self._before and (is_stale or self._before is not self._after):
                self._call.replace_objects(self._before.restored())
            self._function = self._run()[1]
        self._spent = True
        pulled = self._function(self.structure.tangent(cotangents))
        return self._call.read_pulled(self._rule, pulled)

    def on_probes(self, rows: Tangent) -> Any:
        """Its result for each direction of a forward tangent in one call, or else None."""
        if self._is_compiled:
            return None
        with attempt(probe := new_probe(rows.tag)) as self.failure:
            probe.original = None  # if it is too large, only this try is given up
            rows, starts = rows.retagged(probe), starts_of(self._forms)
            parts = [rows[a:b].reshape(z.shape) for z, a, b in zip(self._forms, starts, starts[1:])]
            with activity(True):
                pulled = self._pulled([join(z.copy(), t) for z, t in zip(self._forms, parts)])
            found = [probed(d, probe) for d in pulled]
            if not any(found) and not self._call.is_nested():
                raise Looked
            return flattened(
                probe, [t or probe.zero(x.shape) for t, x in zip(found, self._primals)]
            )
        self._is_compiled = True
        return None

    def on_rows(self, rows: Array) -> Array:
        if len(rows) > 1 and not varies(rows):
            found = self.on_probes(ForwardTag(len(rows)).given(plain(rows).T))
            if found is not None:
                return found.dense().T
        if not varies(rows) and not self._call.is_nested():
            return np.stack([self._on_vector(row) for row in plain(rows)])
        with attempt(None) as failure:
            pulled = [self._pulled(cut_like(row, self._forms)) for row in rows]
            return np.stack([joined(parts, self._primals) for parts in pulled])
        if self._call.is_nested():
            raise second_order(self._rule, failure)
        return rows @ self.on_rows(np.eye(self.size))  # it is linear, and does not vary itself

    def _on_vector(self, row: np.ndarray) -> np.ndarray:
        if self._first is not None and self._reusable is None:
            self._reusable = True
            self._reusable = np.array_equal(self._on_vector(self._first[0]), self._first[1], True)
        with on_plain_data(self._rule):
            weights = joined(self._pulled(cut_like(row, self._forms)), self._primals)
        if varies(weights):
            raise second_order(self._rule, self.failure)
        if self._first is None and plain(weights).any():
            self._first = row.copy(), plain(weights)
        return plain(weights)
