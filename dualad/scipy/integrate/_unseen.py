"""Jumps that no comparison announces: of `v / abs(v)`, a table, a branch cut or a custom rule.

They are found in the function's own numbers. One that stays in place when all that varies is moved
a little does no harm. Any other adds a term to the derivative that cannot be had, and is refused.
In a second derivative a kink is such a jump, and so on.
"""

import math
from collections.abc import Callable

import numpy as np

from dualad._dual import as_array, plain, split, value_of
from dualad._tangents.numeric import Array, Real, generic
from dualad.scipy._shared.callbacks import Callback, tags_of
from dualad.scipy._shared.closures import Detached
from dualad.scipy._shared.gauges import EPS, NOISE, Parts, order_of, parts_of, rounding_noise
from dualad.scipy.integrate._first_solve import FirstSolve
from dualad.scipy.integrate._switches import SLIGHT, WAY_OUT, Switch, probe

_POINTS = 13  # on an interval, of which each half has seven
_ROUGHNESS = np.diff(np.eye(_POINTS), 8, axis=0)  # small for what is smooth, and not for a jump
_GLANCE, _HALVINGS = 6, 34  # of an interval, to see that it is rough, and to tell a jump from that
_SUDDEN = 30  # a jump is this many times larger than the changes beside it
_NEAR, _FAR = 1e-7, 1e-9  # how far what varies is moved: as a part of itself, and of the time
_ABRUPT = 1e-7  # of the time: a ramp this short is a jump, which no steps can resolve
_FIXED = 3  # jumps that stay in place, past which the search of an interval goes on
_CLEAR = 1e4  # a state is moved by this many times its change across the jump

Function = Callable[..., Array]
Path = Callable[[float], Array]


class UnseenJumps:
    """`shaped(f, t, y, args)` gives the rates at (t, y), for the user's function or a copy of it.

    A jump counts from `tolerance` times the size of the rates, and a kink from that over `span`.
    """

    def __init__(self, first: FirstSolve, shaped: Function, tolerance: float, span: float) -> None:
        self._first, self._shaped, self._share = first, shaped, max(tolerance, SLIGHT)
        self._span = span
        self.followed: list[float] = []  # the times of the switches that the solver has seen to
        self.ramps: list[float] = []  # times at which it should end a step, and has not
        self._copies: dict[float, tuple[Callback, tuple]] = {}

    def _rate(self, t: Real, y: Array) -> Array:
        return self._shaped(self._first.callback, t, y.copy(), self._first.args)

    def _value(self, t: float, y: np.ndarray) -> np.ndarray:
        first = self._first
        try:
            return 1.0 * self._shaped(first.callback.detached_values, t, y, first.frozen_args)
        except (ArithmeticError, ValueError):  # a straight path may leave the function's domain
            return np.full(y.shape, np.nan)

    def hides_a_step(self, cut: float, nodes: list[float]) -> bool:
        """Whether an integrand changes level between a cut and the two nodes next to it."""
        gap = nodes[0] - cut
        if (inset := max(_FAR * abs(gap), 16 * np.spacing(abs(cut)))) > 1e-3 * abs(gap):
            return False
        inside = (cut + n * math.copysign(inset, gap) for n in (1, 2))
        edge, beside, near, far = (self._value(t, np.zeros(1))[0] for t in (*inside, *nodes))
        least = max(_SUDDEN * abs(near - far), self._share * abs(near), 1e3 * abs(edge - beside))
        return abs(edge - near) > least

    def _ramp(
        self, f: Path, a: float, b: float, path: Path, least: Real, sudden: float
    ) -> list[float]:
        """The place, if any, of a ramp that moves, and whose derivatives its ends do not show.

        `f` gives the values along the path. It must be `sudden` times as steep as is usual there.
        """
        times = np.linspace(a, b, _POINTS).tolist()
        changes = np.diff([f(t) for t in times], axis=0)
        excess = np.nan_to_num(abs(changes - np.median(changes.real, 0)) / (least + 1e-300))
        i, entry = np.unravel_index(np.argmax(excess), excess.shape)
        if not excess[i, entry] > max(1, sudden and sudden * np.median(excess[:, entry])):
            return []
        left, right, is_jump = _narrowed(lambda t: f(t)[entry], times[i], times[i + 1])
        if is_jump:
            return []
        middle, width = (left + right) / 2, abs(right - left)
        start, on, stop = (parts_of(self._rate(t, path(t))) for t in (a, middle, b))
        for key in on.keys() - {()}:
            beside = sum(abs(parts[key][entry]) for parts in (start, stop) if key in parts)
            if (abs(on[key][entry]) > beside * max(2, self._share * abs(b - a) / width)).any():
                if width < _ABRUPT * max(abs(middle), abs(b - a)):
                    raise _refusal(middle)
                return [middle]
        return []

    def overlooked(
        self, a: float, b: float, states: tuple[Array, Array], path: Path, usual: Real
    ) -> Switch | None:
        """The switch of a comparison that the solver has stepped over. Any other is refused."""
        if (found := self.moving(a, b, states, path, usual)) and not found.matters():
            raise _refusal(found.right.t)
        near = _NEAR * abs(b - a) + 16 * math.ulp(a)
        is_new = found and all(abs(found.right.t - t) > near for t in self.followed)
        return found if is_new else None

    def moving(
        self,
        a: float,
        b: float,
        states: tuple[Array, Array],
        path: Path,
        usual: Real,
        fixed: int = 0,
    ) -> Switch | None:
        """A jump that moves, between two times with these states and rates of the `usual` size."""
        order = order_of(self._first.tags() | tags_of(states))
        start, stop = map(value_of, states)
        seen: dict[float, np.ndarray] = {}

        def line(t: float) -> Array:
            return states[0] + (t - a) / (b - a) * (states[1] - states[0])

        def on_a_line(t: float) -> np.ndarray:
            if t not in seen:
                seen[t] = self._value(t, start + (t - a) / (b - a) * (stop - start))
            return seen[t]

        def values_on_the_path(t: float) -> np.ndarray:
            return self._value(t, np.array(value_of(path(t))))

        def on_the_path(t: float) -> np.ndarray:
            return values_on_the_path(t) if order < 2 else flat(self._rate(t, path(t)))

        def flat(rates: Array) -> np.ndarray:
            parts = parts_of(rates)
            return np.concatenate([parts.get(k, 0 * x).ravel() for k, x in sizes.items()])

        power = max(order - 1, 0)
        share = self._share * (abs(b - a) / self._span) ** power
        is_rough = share <= NOISE * EPS or _roughest(on_a_line, a, b, share * usual, _GLANCE, power)
        if not fixed and (is_rough or len(seen) > _POINTS):  # at the first glance at least
            enough = self._share * usual
            if ramp := self._ramp(on_a_line, a, b, line, enough, 0 if is_rough else _SUDDEN):
                self.ramps += self._ramp(values_on_the_path, a, b, path, enough, 0) or ramp
                return None
        if not is_rough:
            return None
        sizes: Parts = {(): np.reshape(usual, (-1, 1))}
        for t in (a, b) if order > 1 else ():
            for key, part in parts_of(self._rate(t, path(t))).items():
                if len(key) < order:
                    sizes[key] = np.fmax(sizes.get(key, 0), abs(part))
        least = self._share * np.concatenate([size.ravel() for size in sizes.values()])
        if not (found := _jump(on_the_path, a, b, least)):
            return None
        left, right, entry = found
        y, jump = path(left), abs(on_the_path(right) - on_the_path(left))[entry]
        noise = rounding_noise(lambda k: self._rate(k * left, k * y))
        noises = np.concatenate([noise.get(k, 0 * x).ravel() for k, x in sizes.items()])
        ends = [probe(self._rate, t, path(t)) for t in (left, right, a, b)]
        if not jump > NOISE * noises[entry]:
            return None
        old = np.array([flat(end.f)[entry] for end in ends[:2]])

        def moved(step: float) -> np.ndarray:
            function, args = self._moved(step)
            state = _moved(y, step + _CLEAR * abs(value_of(ends[1].y - y)))
            rates = (self._shaped(function, end.t, state + (end.y - y), args) for end in ends[:2])
            return np.array([flat(x)[entry] for x in rates])

        # What is tiny needs a move that t can resolve, and that may change the rates altogether.
        near, far = moved(0.0), moved(_FAR * 2.0 ** max(math.frexp(right)[1], 0))
        if np.ptp(near) < jump / _SUDDEN or any((abs(far - x) < jump / _SUDDEN).all() for x in old):
            return Switch(self._rate, ends[0], ends[1], (ends[2], ends[3]), usual)
        # This one stays in place, but it may have drawn the search away from another.
        for first, last in ((ends[2], ends[0]), (ends[1], ends[3])) if fixed < _FIXED else ():
            if abs(last.t - first.t) > _NEAR * abs(b - a):
                other = self.moving(first.t, last.t, (first.y, last.y), path, usual, fixed + 1)
                if other:
                    return other
        return None

    def _moved(self, step: float) -> tuple[Callback, tuple]:
        if step not in self._copies:
            given = self._first.callback.function, self._first.args
            copy = Detached(given, replace=lambda x: _moved(x, step), globals_too=True)
            self._copies[step] = Callback(copy.function[0]), copy.function[1]
        return self._copies[step]


def _refusal(t: float) -> RuntimeError:
    return RuntimeError(
        f"There is a jump or kink at t = {t:.6g} whose position varies, and its effect cannot be "
        f"followed, because it does not come from a comparison in your function. {WAY_OUT} Or "
        "write it with `if`, np.where or np.sign. To hold it in place, call dualad.stop_gradient "
        "outside the function."
    )


def _moved(x: Array, step: Real) -> Array:
    """x, with each entry that varies moved away from zero by about `step` and a small part of
    itself. Its tangent decides how far exactly, so that copies of it move alike."""
    moves, rest = np.zeros(np.shape(x)), as_array(x)
    while (layer := split([rest]))[0] is not None:
        tag, (rest,), (t,) = layer
        if t is not None and tag is not None:
            columns = plain(t.gauge()) if tag.records else t.sample()[..., None]
            moves += abs(columns @ generic(columns.shape[-1:]))
    value, share = value_of(x), np.frexp(np.nan_to_num(moves))[0]
    change = share * (_NEAR * value + np.where(np.real(value) < 0, -step, step))
    return x + np.nan_to_num(change, posinf=0, neginf=0) if share.any() else x.copy()


def _roughest(
    f: Callable[[float], np.ndarray], a: float, b: float, least: Real, halvings: int, power: int = 0
) -> tuple[float, float, np.ndarray] | None:
    """Follow the rougher half of an interval, and return the last with its values, unless it turns
    out to be smooth. A jump in the derivative of order `power` counts as rough."""

    def excess(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(abs(values) / (least + 1e-300))

    times = np.linspace(a, b, _POINTS).tolist()
    values = np.array([f(t) for t in times])
    for _ in range(halvings):
        changes = excess(np.diff(values, axis=0))
        if excess(_ROUGHNESS @ values).max() <= 1 or changes.max() <= 1:
            return None
        second, first = np.sort(changes, 0)[-2:]
        if ((first > 1) & (first > _SUDDEN * second)).any() and halvings > _GLANCE:
            break
        middles = [(s + t) / 2 for s, t in zip(times, times[1:])]
        times = sorted(times + middles, reverse=b < a)
        values = np.insert(values, np.arange(1, _POINTS), [f(t) for t in middles], 0)
        halves = slice(_POINTS), slice(_POINTS - 1, None)
        half = max(halves, key=lambda half: excess(_ROUGHNESS @ values[half]).max())
        times, values, least = times[half], values[half], least / 2**power
    return times[0], times[-1], values


def _jump(
    f: Callable[[float], np.ndarray], a: float, b: float, least: np.ndarray
) -> tuple[float, float, int] | None:
    """Neighbouring times between which an entry of f changes by more than `least`, and that."""
    if not (found := _roughest(f, a, b, least, _HALVINGS)):
        return None
    times, values = np.linspace(*found[:2], _POINTS).tolist(), found[2]
    changes = np.nan_to_num(abs(np.diff(values, axis=0)) / (least + 1e-300))
    second, first = np.sort(changes, 0)[-2:]
    entry = int(np.argmax(np.where(first > _SUDDEN * second, first, 0)))
    if not first[entry] > max(_SUDDEN * second[entry], 1):
        return None
    i = int(np.argmax(changes[:, entry]))
    left, right, is_jump = _narrowed(lambda t: f(t)[entry], times[i], times[i + 1])
    return (left, right, entry) if is_jump else None


def _narrowed(f: Callable[[float], float], left: float, right: float) -> tuple[float, float, bool]:
    """Bisect to the times that hold the change of f, and say whether they are neighbours."""
    before, after = f(left), f(right)
    size, width = abs(after - before), abs(right - left)
    while abs(right - left) > 4 * np.spacing(max(abs(left), width)):
        value = f(middle := (left + right) / 2)
        if np.isnan(value):  # as 0 / 0 is, at the very place
            value = f(middle := (middle + right) / 2)
        if abs(value - before) < abs(value - after):
            left, before = middle, value
        else:
            right, after = middle, value
        if not abs(after - before) > size / 4:
            return left, right, False
    return left, right, True
