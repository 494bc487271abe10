"""Running a custom rule, which is written for one direction, on all of them.

The rule is tried once with probes for tangents: Duals whose value is zero and whose own tangent is
the real one. A rule is linear, so the tangent of its result is the rule applied to every direction,
in whatever storage they had. A probe has no meaningful value, so any look at it, any step that is
not linear and any error abandon the try, and the rule is run on plain arrays, once a direction.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dualad._dual import Dual, Looked, join, plain, split, varies
from dualad._dual.context import activity
from dualad._errors import DerivativeLostError
from dualad._structs import Structure, find_duals
from dualad._tangents import Dense, Tag, Tangent, TooLarge, concatenate, seed, silent, zero
from dualad._tangents.maps import transposed_product
from dualad._transforms.chunks import require_same
from dualad._transforms.custom_call import Call, Rule, closure_error, result, zeros_for

_BLOCK = 2**22  # entries of a pullback's Jacobian that are held at a time


class _NotLinear(Exception):
    pass


def apply_jvp(rule: Rule, call: Call) -> Any:
    moving, tag = call.take_apart(), call.tag
    probe = Tag(tag.count, tag.max_memory, tag.outer, probe=True)
    probe.payer, probe.met_infinity = tag.payer or tag, tag.met_infinity
    with _attempt(probe) as failure:
        probes = [join(zeros_for(x), t.retagged(probe)) for x, t in moving]
        value, tangent = call.run_jvp(rule, probes, buffers=True)
        if any(probe in x._tags() for x in find_duals(value)):
            raise Looked
        values, structure = call.read_value(rule, value)
        given = call.read_tangent(rule, structure, values, tangent, "tangent")
        tangents = [_probed(d, probe) for d in given]
        if not any(tangents) and not call.is_nested():
            raise Looked  # it may have given zeros only because a probe is no ndarray
        return result(structure, values, [t and t.retagged(tag) for t in tangents])

    flat = _flat(tag, [t for _, t in moving])
    local = flat.size < tag.count and not flat.is_complex()  # fewer calls, by its own Jacobian
    tag.reserve(flat.size * (flat.size if local else tag.count))
    seeds = np.eye(flat.size) if local else silent().run(flat.dense).T
    if call.is_nested() or varies(seeds):
        raise _second_order(rule, failure)
    if failure and isinstance(failure[0], _NotLinear):
        raise ValueError(f"{rule} is not linear: zero tangents do not give a zero tangent.")
    seeds = plain(seeds)
    columns = first = None
    for i in np.flatnonzero(seeds.any(axis=1)).tolist() or [0]:
        with _on_plain_data(rule):
            value, tangent = call.run_jvp(rule, _cut(seeds[i], [x for x, _ in moving]))
        values, structure = call.read_value(rule, value)
        given = call.read_tangent(rule, structure, values, tangent, "tangent")
        column = _joined(given, values)
        if varies(column) or any(map(varies, values)):
            raise _second_order(rule, failure)
        first = first or (structure, values)
        require_same(*first, structure, values, str(rule))
        if columns is None:
            tag.reserve(column.size * len(seeds))
            columns = np.zeros((column.size, len(seeds)), np.result_type(float, *values))
        columns[:, i] = plain(column)
    assert columns is not None
    out = silent().run(_product, columns, flat) if local else Dense(tag, column.shape, columns)
    return _result(structure, values, out)


def apply_vjp(rule: Rule, call: Call) -> Any:
    moving, tag = call.take_apart(), call.tag
    primals, flat = [x for x, _ in moving], _flat(tag, [t for _, t in moving])
    with _attempt(None) as failure:
        value, pullback = call.run_vjp(rule)
        values, structure = call.read_value(rule, value)
        _refuse_complex(rule, values + primals)
        starts = _starts(values)
        probe = Tag(max(starts[-1], 1), tag.max_memory, probe=True)
        with _attempt(probe) as failure:
            zeros = [zeros_for(x) for x in values]
            probes = [join(z, seed(probe, z.shape, start)) for z, start in zip(zeros, starts)]
            pulled = call.read_pulled(rule, pullback(structure.tangent(probes)))
            parts = [_probed(d, probe) for d in pulled]
            if not any(parts) and not call.is_nested():
                raise Looked
            transpose = _flat(probe, [t or zero(probe, x.shape) for t, x in zip(parts, primals)])
            out = silent().run(transposed_product, transpose, flat)
            return _result(structure, values, out)

    if call.is_nested():
        raise _second_order(rule, failure)
    with _on_plain_data(rule):
        value, pullback = call.run_vjp(rule)
    values, structure = call.read_value(rule, value)
    _refuse_complex(rule, values + primals)
    size = _starts(values)[-1]

    def row(pull: Callable[[Any], Any], i: int) -> np.ndarray:
        with _on_plain_data(rule):
            pulled = pull(structure.tangent(_cut(np.eye(1, size, i)[0], values)))
        weights = _joined(call.read_pulled(rule, pulled), primals)
        if varies(weights):
            raise _second_order(rule, failure)
        return plain(weights)

    def afresh(cotangent: Any) -> Any:
        return call.run_vjp(rule)[1](cotangent)

    def sweep(pull: Callable[[Any], Any]) -> Tangent:
        step = max(_BLOCK // max(flat.size, 1), 1)
        blocks = [
            silent().run(_product, np.stack([row(pull, i) for i in range(size)[at:][:step]]), flat)
            for at in range(0, size, step)
        ]
        return _flat(tag, blocks)

    # A pullback that writes to what it closes over is good for one call only.
    reusable = size > 1 and np.array_equal(row(pullback, size - 1), row(pullback, size - 1), True)
    return _result(structure, values, sweep(pullback if reusable or size == 1 else afresh))


@contextlib.contextmanager
def _attempt(probe: Tag | None) -> Iterator[list[BaseException]]:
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
def _on_plain_data(rule: Rule) -> Iterator[None]:
    try:
        with activity(False):
            yield
    except DerivativeLostError as error:  # it was given no Dual, so it found one elsewhere
        raise DerivativeLostError(f"{closure_error(rule)}\n{error}") from error


def _probed(d: Any, probe: Tag) -> Tangent | None:
    if d is None:
        return None
    if (abs(plain(d)) > 0).any():
        raise _NotLinear
    return split([d])[2][0] if isinstance(d, Dual) and probe in d._tags() else None


def _second_order(rule: Rule, failure: list[BaseException]) -> DerivativeLostError:
    reason = f"\n{failure[0]}".rstrip() if failure else ""
    return DerivativeLostError(
        f"{rule} serves first derivatives only, and cannot be differentiated again. For higher "
        "orders, pass the tangents through NumPy calls alone, linearly and with no branch on "
        "them (a function with a custom rule is no NumPy call), and give a custom_derivative to "
        f"compiled code that the primals go to.{reason}"
    )


def _product(jacobian: np.ndarray, t: Tangent) -> Tangent:
    return transposed_product(Dense(Tag(len(jacobian)), t.shape, jacobian.T), t)


def _refuse_complex(rule: Rule, leaves: list[Any]) -> None:
    if any(np.iscomplexobj(plain(x)) for x in leaves):
        raise TypeError(f"{rule} meets complex values. Give a defjvp rule for those.")


def _starts(leaves: list[Any]) -> list[int]:
    return [0, *itertools.accumulate(np.size(plain(x)) for x in leaves)]


def _flat(tag: Tag, tangents: list[Tangent]) -> Tangent:
    parts = [(t.size, t.reshape((t.size,))) for t in tangents]
    if len(parts) < 2:
        return parts[0][1] if parts else zero(tag, (0,))
    return silent().run(concatenate, tag, (sum(n for n, _ in parts),), parts, 0)


def _cut(vector: np.ndarray, leaves: list[Any]) -> list[Any]:
    """A vector as new arrays and scalars like these leaves."""
    parts = []
    for zeros, start in zip(map(zeros_for, leaves), _starts(leaves)):
        part = vector[start : start + zeros.size].reshape(zeros.shape)
        part = (part if zeros.dtype.kind == "c" else part.real).astype(zeros.dtype)
        parts.append(part if isinstance(zeros, np.ndarray) else part[()])
    return parts


def _joined(parts: list[Any], leaves: list[Any]) -> Any:
    vectors = [np.ravel(zeros_for(x) if d is None else d) for d, x in zip(parts, leaves)]
    return np.concatenate([np.zeros(0), *vectors])


def _result(structure: Structure, values: list[Any], flat: Tangent) -> Any:
    tangents: list[Tangent | None] = []
    for x, start in zip(values, _starts(values)):
        shape, size = np.shape(plain(x)), np.size(plain(x))
        t = flat.index((slice(start, start + size),), (size,)).reshape(shape)
        tangents.append(t if np.iscomplexobj(plain(x)) else t.real)
    return result(structure, values, tangents)
