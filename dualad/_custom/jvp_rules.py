"""Running a `defjvp` rule: once on probes if it is made of NumPy calls, or else on plain arrays."""

from __future__ import annotations

import weakref
from collections.abc import Iterable

import numpy as np

from dualad._custom.call import Call, CustomRule, result, zeros_for
from dualad._custom.probes import (
    Looked,
    NotLinear,
    attempt,
    cut_like,
    flattened,
    joined,
    new_probe,
    on_plain_data,
    probed,
    second_order,
    times_jacobian,
    with_tangent,
)
from dualad._custom.vjp_rules import apply_vjp
from dualad._dual import join, plain, tags_on, varies
from dualad._structs import find_duals
from dualad._tangents import ForwardTag, Tag, silent
from dualad._transforms.drivers.determinism import require_same
from dualad._transforms.evaluation import Outcome, Tree

# The rules that a run has found to be compiled, so that it need not try them on probes again.
_COMPILED: weakref.WeakKeyDictionary[Tag, set[CustomRule]] = weakref.WeakKeyDictionary()


def apply_jvp(rule: CustomRule, call: Call, pullback_rule: CustomRule | None) -> Tree:
    """Apply a `defjvp` rule. A gradient turns to `pullback_rule` if this one is compiled."""
    moving, tag = call.take_apart(), call.tag
    if pullback_rule and rule in _COMPILED.get(tag, ()):
        return apply_vjp(pullback_rule, call)
    with attempt(probe := new_probe(tag)) as failure:
        probes = [join(zeros_for(x), t.retagged(probe)) for x, t in moving]
        value, tangent = call.run_jvp(rule, probes, buffers=True)
        if any(probe in tags_on(x) for x in find_duals(value)):
            raise Looked
        values, structure = call.read_value(rule, value)
        given = call.read_tangent(rule, structure, values, tangent, "tangent")
        tangents = [probed(d, probe) for d in given]
        if not any(tangents) and not call.is_nested():
            raise Looked  # it may have given zeros only because a probe is no ndarray
        tag.met_infinity = probe.met_infinity
        return result(structure, values, [t and t.retagged(tag) for t in tangents])

    if failure and isinstance(failure[0], NotLinear) and not call.is_nested():
        raise ValueError(f"{rule} is not linear: zero tangents do not give a zero tangent.")
    if pullback_rule and not any(np.iscomplexobj(plain(x)) for x, _ in moving):
        if not tag.records:
            tag.prefer_other_mode()
        else:
            _COMPILED.setdefault(tag, set()).add(rule)
            return apply_vjp(pullback_rule, call)
    if call.is_nested():
        raise second_order(rule, failure)
    return _on_each_direction(rule, call, failure)


def _on_each_direction(rule: CustomRule, call: Call, failure: list[BaseException]) -> Tree:
    """The directions are the tag's, or the argument's entries if that takes fewer calls."""
    moving, tag = call.take_apart(), call.tag
    flat = flattened(tag, [t for _, t in moving])
    units = [1.0, 1j] if flat.is_complex() else [1.0]
    count = len(units) * flat.size
    if tag.records and count > tag.count:
        tag.prefer_other_mode()
    by_entries = tag.records or count < tag.count
    if by_entries:
        seeds = (unit * np.eye(1, flat.size, i)[0] for unit in units for i in range(flat.size))
        wanted: Iterable[tuple[int, np.ndarray]] = enumerate(seeds) if count else []
    else:
        tag.reserve(flat.size * (count := tag.count))
        stack = silent().run(flat.dense).T
        if varies(stack):
            raise second_order(rule, failure)
        wanted = [(i, plain(stack)[i]) for i in map(int, np.flatnonzero(plain(stack).any(axis=1)))]
    columns = first = None
    for i, seed in wanted or [(0, np.zeros(flat.size))]:
        with on_plain_data(rule):
            value, tangent = call.run_jvp(rule, cut_like(seed, [x for x, _ in moving]))
        values, structure = call.read_value(rule, value)
        column = joined(call.read_tangent(rule, structure, values, tangent, "tangent"), values)
        if varies(column) or any(map(varies, values)):
            raise second_order(rule, failure)
        outcome = Outcome(structure, values, [], None)
        require_same(first := first or outcome, outcome, str(rule))
        if columns is None:
            tag.reserve(column.size * count)
            columns = np.zeros((column.size, max(count, 1)), np.result_type(float, *values))
        columns[:, i] = plain(column)
    assert columns is not None
    if not by_entries:
        assert isinstance(tag, ForwardTag)
        return with_tangent(structure, values, tag.given(columns))
    parts = flattened(tag, [flat.real, flat.imag]) if len(units) > 1 else flat
    return with_tangent(structure, values, silent().run(times_jacobian, columns[:, :count], parts))
