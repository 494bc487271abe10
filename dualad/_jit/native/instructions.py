"""LLVM's instructions for the functions of a program, on single numbers or on vectors."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualad._jit.formulas import Term, parts_of, tracer
from dualad._jit.functions import COPY, SCALE, WHERE
from dualad._jit.native import host
from dualad._jit.program import BOOL, FLOAT, Function

_TESTS = {"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le"}
_TESTS |= {"greater": "gt", "greater_equal": "ge"}
_EXTREMES = {"maximum": "greater", "minimum": "less"}
_BITS = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_LOGIC = {"logical_and": "and", "logical_or": "or", "logical_xor": "xor"}
_ARITHMETIC = {"add": "add", "scan": "add", "subtract": "sub", "multiply": "mul", "scale": "mul"}
_ON_FLOATS = {name: f"f{op}" for name, op in _ARITHMETIC.items()}
_ON_FLOATS |= {"divide": "fdiv", "fmod": "frem"}
_ON_INTEGERS = _ARITHMETIC | _BITS
_BINARY = {"f": _ON_FLOATS, "i": _ON_INTEGERS, "u": _ON_INTEGERS}
_BINARY["b"] = _BITS | {"add": "or", "multiply": "and", "maximum": "or", "minimum": "and"}
_INTRINSICS = {
    name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fabs")
}
_INTRINSICS["absolute"] = "fabs"
_C_NAMES = {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_C_NAMES |= {name[1:]: name[1:] for name in _C_NAMES.values()}
_C_NAMES |= {name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")}
_C_NAMES |= {name: name for name in ("cbrt", "hypot", "erf", "erfc")}
_C_NAMES |= {"arctan2": "atan2", "power": "pow"}
_BY_KIND = {
    "f": {*_ON_FLOATS, *_INTRINSICS, "negative"},
    "i": {*_ON_INTEGERS, "negative", "invert", "absolute", "floor_divide", "remainder"},
    "u": {*_ON_INTEGERS, "negative", "invert"},
    "b": {*_BINARY["b"], "invert"},
}
_FOR_ALL = {*_TESTS, *_EXTREMES, *_LOGIC, "logical_not"}
_BODIES_FOR_INTEGERS = "square", "positive", "sign", "isnan", "isinf", "isfinite"


class Value(NamedTuple):
    text: str
    dtype: np.dtype


@functools.lru_cache(maxsize=4096)
def _form(fn: Function, dtypes: tuple[np.dtype, ...]) -> bool | int | Term:
    """True for an instruction, else a body or the address of a function on doubles, else False.

    The dtypes are those of the operands and then of the result.
    """
    kind, given = dtypes[0].kind, set(dtypes[:-1])
    if fn is COPY or fn is WHERE:
        return True
    if len(given) == 1 and (fn.name in _FOR_ALL or fn.name in _BY_KIND[kind]):
        return True
    is_real = all(dtype.kind == "f" for dtype in given)
    if fn.body is not None and (is_real or fn.name in _BODIES_FOR_INTEGERS):
        body = tracer(fn, dtypes, True).value(fn.body)
        if body and all(is_native(t.fn, _dtypes_of(t)) for t in parts_of([body]) if t.fn):
            return body
    if not is_real or dtypes[-1].kind != "f":
        return False
    in_c = fn.name in _C_NAMES and host.scalar_math(_C_NAMES[fn.name])
    return in_c or host.special_function(fn.evaluate, len(dtypes) - 1) or False


def _dtypes_of(term: Term) -> tuple[np.dtype, ...]:
    return (*[arg.dtype for arg in term.args], term.dtype)


def is_native(fn: Function, dtypes: tuple[np.dtype, ...]) -> bool:
    return _form(fn, dtypes) is not False


@functools.cache
def element(dtype: np.dtype) -> str:
    """The type in memory."""
    assert dtype.kind in "biuf" and dtype.itemsize <= 8
    if dtype.kind == "f":
        return "double" if dtype == FLOAT else "float"
    return f"i{8 * dtype.itemsize}"


class Code:
    """The text of one function, which takes its row of a table and returns the next row.

    With `lanes`, every value is a vector of that length. `needs` gets what the text refers to.
    """

    def __init__(self, lanes: int, needs: set[str]) -> None:
        self.lanes, self.needs = lanes, needs
        self.lines: list[str] = []
        self.mask: str | None = None  # of the lanes that count
        self._known: dict[str, str] = {}

    def new(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """An instruction whose result depends on its operands alone is not repeated."""
        if instruction not in self._known:
            self._known[instruction] = self.new(instruction)
        return self._known[instruction]

    def function(self, name: str, words: int) -> str:
        end = f"ret ptr {self.moved('%row', 'i64', words)}"
        head = f"define ptr @{name}(ptr noalias %row) nounwind {{\nentry:"
        return "\n".join([head, *self.lines, end, "}"])

    def moved(self, pointer: str, unit: str, count: int | str) -> str:
        if count in (0, "0"):
            return pointer
        return self.pure(f"getelementptr {unit}, ptr {pointer}, i64 {count}")

    def word(self, place: int, kind: str = "i64") -> str:
        return self.pure(
            f"load {kind}, ptr {self.moved('%row', 'i64', place)}, !invariant.load !{{}}"
        )

    def of(self, kind: str) -> str:
        return f"<{self.lanes} x {kind}>" if self.lanes else kind

    def type(self, dtype: np.dtype) -> str:
        return self.of("i1" if dtype.kind == "b" else element(dtype))

    def typed(self, x: Value) -> str:
        return f"{self.type(x.dtype)} {x.text}"

    def number(self, value: float, dtype: np.dtype) -> Value:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", dtype.type(value)).hex()
        else:
            text = str(int(value))
        kind = "i1" if dtype.kind == "b" else element(dtype)
        return Value(f"splat ({kind} {text})" if self.lanes else text, dtype)

    def spread(self, scalar: str, kind: str) -> str:
        if not self.lanes:
            return scalar
        vector = self.of(kind)
        first = self.pure(f"insertelement {vector} poison, {kind} {scalar}, i64 0")
        return self.pure(
            f"shufflevector {vector} {first}, {vector} poison, {self.of('i32')} zeroinitializer"
        )

    def loaded(self, text: str, dtype: np.dtype) -> Value:
        """A value from its form in memory."""
        if dtype.kind == "b":
            text = self.pure(f"icmp ne {self.of('i8')} {text}, zeroinitializer")
        return Value(text, dtype)

    def stored(self, x: Value) -> str:
        if x.dtype.kind == "b":
            return self.pure(f"zext {self.typed(x)} to {self.of('i8')}")
        return x.text

    def converted(self, x: Value, dtype: np.dtype) -> Value:
        if (old := x.dtype) is dtype or self.type(old) == self.type(dtype):
            return Value(x.text, dtype)
        if dtype.kind == "b":
            return self._test("not_equal", x, self.number(0, old))
        is_wider = dtype.itemsize > old.itemsize or old.kind == "b"
        if old.kind == "f":
            cast = "fptosi" if dtype.kind != "f" else "fpext" if is_wider else "fptrunc"
        elif dtype.kind == "f":
            cast = "sitofp" if old.kind == "i" else "uitofp"
        else:
            cast = "trunc" if not is_wider else "sext" if old.kind == "i" else "zext"
        text = self.pure(f"{cast} {self.typed(x)} to {self.type(dtype)}")
        if cast == "fptosi":  # a guard hands over what is out of range
            text = self.pure(f"freeze {self.type(dtype)} {text}")
        return Value(text, dtype)

    def select(self, test: str, x: Value, y: Value) -> Value:
        text = f"select {self.of('i1')} {test}, {self.typed(x)}, {self.typed(y)}"
        return Value(self.pure(text), x.dtype)

    def applied(
        self, fn: Function, args: Sequence[Value], dtype: np.dtype, in_a_sum: bool = False
    ) -> Value:
        """`in_a_sum`, a product and an addition may be rounded as one."""
        if fn is COPY:
            return self.converted(args[0], dtype)
        if fn is WHERE:
            return self.select(args[0].text, *[self.converted(x, dtype) for x in args[1:]])
        form = _form(fn, (*[x.dtype for x in args], dtype))
        if form is True:
            result = self._instruction(fn.name, args, in_a_sum or fn is SCALE)
        elif isinstance(form, Term):
            result = self._term(form, args, {})
        else:
            result = self._call(fn.name, form, args, np.result_type(*[x.dtype for x in args]))
        return self.converted(result, dtype)

    def _term(self, term: Term, operands: Sequence[Value], known: dict[Term, Value]) -> Value:
        if term.place is not None:
            return operands[term.place]
        if term.fn is None:
            return self.number(term.number, term.dtype)  # type: ignore[arg-type]
        if term not in known:
            args = [self._term(arg, operands, known) for arg in term.args]
            known[term] = self.applied(term.fn, args, term.dtype)
        return known[term]

    def _binary(self, op: str, x: Value, y: Value) -> Value:
        return Value(self.pure(f"{op} {self.typed(x)}, {y.text}"), x.dtype)

    def _test(self, name: str, x: Value, y: Value) -> Value:
        test, kind = _TESTS[name], x.dtype.kind
        if kind == "f":
            op = "fcmp une" if test == "ne" else f"fcmp o{test}"
        else:
            op = f"icmp {'' if test in ('eq', 'ne') else 's' if kind == 'i' else 'u'}{test}"
        return Value(self._binary(op, x, y).text, BOOL)

    def _instruction(self, name: str, args: Sequence[Value], in_a_sum: bool) -> Value:
        x, y = args[0], args[-1]
        dtype, kind = x.dtype, x.dtype.kind
        if op := _BINARY[kind].get(name):
            return self._binary(f"{op} contract" if in_a_sum and kind == "f" else op, x, y)
        if name in _TESTS:
            return self._test(name, x, y)
        if name in _EXTREMES:  # a NaN wins
            best = self.select(self._test(_EXTREMES[name], x, y).text, x, y)
            return self.select(self._test("not_equal", x, x).text, x, best)
        if name in _LOGIC:
            return self._binary(_LOGIC[name], self.converted(x, BOOL), self.converted(y, BOOL))
        if name == "logical_not":
            return self._test("equal", x, self.number(0, dtype))
        if name == "invert":
            return self._binary("xor", x, self.number(-1, dtype))
        if kind != "f":
            return self._on_integers(name, x, y)
        if name == "negative":
            return Value(self.pure(f"fneg {self.typed(x)}"), dtype)
        suffix = f"{f'v{self.lanes}' if self.lanes else ''}f{8 * dtype.itemsize}"
        head = f"{self.type(dtype)} @llvm.{_INTRINSICS[name]}.{suffix}"
        self.needs.add(f"declare {head}({', '.join([self.type(dtype)] * len(args))})")
        return Value(self.pure(f"call {head}({', '.join(map(self.typed, args))})"), dtype)

    def _on_integers(self, name: str, x: Value, y: Value) -> Value:
        zero, one, minus_one = (self.number(n, x.dtype) for n in (0, 1, -1))
        negated = self._binary("sub", zero, x)
        if name == "negative":
            return negated
        if name == "absolute":
            return self.select(self._test("less", x, zero).text, negated, x)
        # The machine would trap on 0, and on -1 under the least integer.
        by_zero, by_minus_one = (self._test("equal", y, n) for n in (zero, minus_one))
        divisor = self.select(self._binary("or", by_zero, by_minus_one).text, one, y)
        rest = self._binary("srem", x, divisor)
        opposed = self._test("less", self._binary("xor", rest, y), zero)
        is_short = self._binary("and", opposed, self._test("not_equal", rest, zero))
        if name == "remainder":
            return self.select(is_short.text, self._binary("add", rest, y), rest)
        whole = self._binary("sdiv", x, divisor)
        whole = self._binary("sub", whole, self.converted(is_short, x.dtype))
        return self.select(by_zero.text, zero, self.select(by_minus_one.text, negated, whole))

    def _call(self, name: str, scalar: int, args: Sequence[Value], dtype: np.dtype) -> Value:
        """The `scalar` function takes doubles. It serves where there is none on vectors."""
        is_known = self.lanes > 1 and name in _C_NAMES
        vector = is_known and host.vector_math(_C_NAMES[name], len(args), dtype.itemsize)
        dtype = dtype if vector else FLOAT
        args = [self.converted(x, dtype) for x in args]
        if self.mask:  # libraries are slow on what is outside a function's domain
            args = [self.select(self.mask, x, self.number(0.5, dtype)) for x in args]
        given = ", ".join(map(self.typed, args))
        if vector:
            call = f"{pointer(vector)}({given})"
        elif self.lanes:
            call = f"@{self._lane_by_lane(len(args))}(ptr {pointer(scalar)}, {given})"
        else:
            call = f"{pointer(scalar)}({given}, i32 0)"  # SciPy's take one more argument
        return Value(self.pure(f"call {self.type(dtype)} {call} nounwind memory(none)"), dtype)

    def _lane_by_lane(self, count: int) -> str:
        name, kind = f"each{self.lanes}.{count}", self.type(FLOAT)
        code, result = Code(0, self.needs), "poison"
        for lane in range(self.lanes):
            given = [code.new(f"extractelement {kind} %x{i}, i64 {lane}") for i in range(count)]
            value = code.new(f"call double %f({''.join(f'double {x}, ' for x in given)}i32 0)")
            result = code.new(f"insertelement {kind} {result}, double {value}, i64 {lane}")
        parameters = "".join(f", {kind} %x{i}" for i in range(count))
        head = f"define internal {kind} @{name}(ptr %f{parameters}) nounwind {{"
        self.needs.add("\n".join([head, *code.lines, f"ret {kind} {result}", "}"]))
        return name


def pointer(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"
