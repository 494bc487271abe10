"""What the hook and the setters of a struct store: computing it again, and checking that."""

import enum
import functools
import gc
import inspect
import types
from typing import Any

import numpy as np

from dualad._dual import Dual, layers_of, plain, varies
from dualad._errors import DerivativeLostError
from dualad._structs.fields import PYDANTIC_HOOK, record_of
from dualad._structs.storage import BOOKKEEPING, drop_caches, make, read, write
from dualad._structs.tangent_vector import as_numeric
from dualad._structs.walk import copy_data, find_duals, holds_varying

# For each field behind a descriptor, the attribute that stores its value as it is, or None if its
# setter must run. The tangent is that of the value that the field reads as.
Homes = dict[str, str | None]

_DISCRETE = (types.NoneType, int, str, bytes, enum.Enum, np.bool_, np.integer)
_NUMERIC = (Dual, np.ndarray, np.generic, int, float, complex)
_WAYS_OUT = (
    "Declare it as an ordinary field (Annotated[T, dualad.NoDerivative] holds it constant), "
    "or compute it in a property or a cached_property."
)


class TreeError(Exception):
    """A fault in a tree. Each level adds its step to the path as this passes through."""

    def __init__(self, kind: type[Exception], message: str, step: str = "") -> None:
        self.kind, self.message, self.path = kind, message, step

    def public(self, name: str) -> Exception:
        return self.kind(f"{name}{self.path} {self.message}")


def read_described(obj: object, stored: dict[str, object]) -> tuple[dict[str, object], Homes]:
    """The values of the fields behind descriptors, and their homes, which leave `stored`.

    A setter may validate, so it runs only if it is needed: if what is stored is not the value
    itself, or if there are other attributes, which only the setters can have computed.
    """
    record = record_of(type(obj))
    values = {name: getattr(obj, name) for name in record.descriptors if hasattr(obj, name)}
    declared = {*record.varying, *record.static, *record.derived, *BOOKKEEPING} - values.keys()
    spare = {key: x for key, x in stored.items() if key not in declared}
    homes: Homes = {}
    for name, value in values.items():
        keys = [key for key, x in spare.items() if x is value]
        keys = [key for key in keys if key.endswith(name)] or keys
        homes[name] = min(keys, key=len, default=None)
        spare.pop(homes[name] or "", None)
    if not record.hook and not all(isinstance(x, int | str | None) for x in spare.values()):
        return values, dict.fromkeys(values)
    for key in filter(None, homes.values()):
        del stored[key]
    return values, homes


def _store(obj: object, fields: dict[str, object], homes: Homes) -> None:
    """Give `obj` these fields, past everything but the setters that have to run."""
    if not homes:
        return write(obj, fields)
    write(obj, {key: x for name, x in fields.items() if (key := homes.get(name, name))})
    for name, home in homes.items():
        if home is None:
            record_of(type(obj)).descriptors[name].__set__(obj, fields[name])


def assemble(cls: type, fields: dict[str, Any], homes: Homes) -> Any:
    """An instance with these fields and nothing derived."""
    obj = make(cls, {})
    try:
        _store(obj, fields, homes)
    except Exception as error:
        error.add_note(
            f"dualad ran the setters of {cls.__name__}'s fields again, so that the derivative "
            "reaches what they store."
        )
        raise
    return obj


def _check_setters(
    cls: type, fields: dict[str, Any], homes: Homes, rest: dict[str, object]
) -> None:
    """Take out of `rest` what the setters store, making sure that they store the same again."""
    for name, again in read(assemble(cls, copy_data(fields), homes)).items():
        if name in rest and not _same(value := rest.pop(name), again, set()):
            cause = "differs from what is stored when each field is set to the value it reads as"
            raise _fault(ValueError, name, value, cause)


def derive(cls: type, fields: dict[str, Any], homes: Homes) -> tuple[object, dict[str, object]]:
    """An instance with these fields on which the hook has run, and the defaults it began with."""
    record = record_of(cls)
    copies = copy_data(fields)  # The hook may write in place.
    obj = assemble(cls, copies, homes)
    defaults = {}
    try:
        for name, field in record.derived.items():
            if field.default:
                defaults[name] = field.default(obj)
                write(obj, {name: defaults[name]})
        if record.hook:
            getattr(obj, record.hook)(*[None] * (record.hook == PYDANTIC_HOOK))
    except Exception as error:
        error.add_note(
            f"dualad ran {cls.__name__}.{record.hook or '__init__ defaults'} again, so that the "
            "derivative reaches the attributes that it derives."
        )
        raise
    _store(obj, {**fields, **_viewed(obj, fields, copies)}, homes)
    drop_caches(obj)
    return obj, defaults


def _viewed(obj: object, fields: dict[str, Any], copies: dict[str, Any]) -> dict[str, Any]:
    """The copies of fields of which a derived attribute is a view, with their values put back."""
    arrays = [plain(x) for name, x in read(obj).items() if name not in fields]
    arrays = [x for x in arrays if isinstance(x, np.ndarray)]
    viewed = {}
    for name, own in copies.items():
        if own is not fields[name] and isinstance(memory := plain(own), np.ndarray):
            if memory.flags.writeable and any(np.may_share_memory(memory, x) for x in arrays):
                own[...] = fields[name]
                viewed[name] = own
    return viewed


def _is_whole(x: object) -> bool:
    return type(x) is int or (isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "iu")


def check_integers(
    cls: type, fields: dict[str, Any], others: dict[str, object], carried: dict[str, object]
) -> None:
    """Refuse an attribute that is an int only because a field that varies was given as one.

    The sign of that is a float in its place, in an instance that is built from floats.
    """
    loose = [name for name, x in carried.items() if _is_whole(x)]
    if not (loose and (floats := {name: 1.0 * x for name, x in fields.items() if _is_whole(x)})):
        return
    try:
        given = copy_data(others | fields | floats)
        twin = read(cls(**{n: given[n] for n in inspect.signature(cls).parameters if n in given}))
    except Exception:  # it has other parameters, or wants integers
        return
    for name in loose:
        if isinstance(twin.get(name), float | np.floating):
            raise TreeError(
                TypeError, f"is computed from a field that varies. {_WAYS_OUT}", f".{name}"
            )


def check_derived(
    obj: object, fields: dict[str, object], homes: Homes, rest: dict[str, object]
) -> tuple[bool, dict[str, object]]:
    """Make sure that `rest`, the other attributes of `obj`, can be rebuilt from its `fields`.

    Returns whether that takes `derive`, and the part of `rest` that is carried over instead.
    """
    cls = type(obj)
    record = record_of(cls)
    if None in homes.values():
        _check_setters(cls, fields, homes, rest)
    if not (rest or record.derived):
        return False, {}
    portable = {
        n for n, value in rest.items() if n in record.static or isinstance(value, _DISCRETE)
    }
    if record.hook_arguments or not (record.hook or record.derived):
        for name in rest:
            if name in portable and name not in record.derived:
                continue
            if record.hook_arguments:
                needs = ", ".join(record.hook_arguments)
                cause = f"cannot be computed again, since {record.hook} needs the InitVar {needs}"
            else:
                cause = f"is no field of {cls.__name__}, which has no post-init hook to rebuild it"
            raise _fault(TypeError, name, rest[name], cause)
        return False, rest
    twin, defaults = derive(cls, fields, homes)
    again = read(twin)
    source = f"{cls.__name__}.{record.hook}" if record.hook else "its default"
    carried = {}
    for name, value in rest.items():
        if name in again and _same(value, again[name], {(id(obj), id(twin))}):
            if not _vary_alike(value, again[name]):
                cause = f"does not vary as it does when {source} computes it again"
                raise _fault(DerivativeLostError, name, value, cause)
            continue
        untouched = name not in again or (
            name in defaults and again[name] is defaults[name] and not record.derived[name].computed
        )
        if untouched and name in portable:
            carried[name] = value
        elif name not in again:
            raise _fault(TypeError, name, value, f"is not set by {source}, so cannot be rebuilt")
        else:
            cause = (
                f"differs from what {source} gives when run again on the fields, as after "
                "either one is changed by hand"
            )
            raise _fault(ValueError, name, value, cause)
    return True, carried


def refuse_bound(obj: object, name: str, function: object) -> None:
    """A field's function that holds on to the instance would go on reading the old one."""
    held = [function.__self__] if type(function) is types.MethodType else []
    if type(function) is functools.partial:
        refuse_bound(obj, name, function.func)
        held = [*function.args, *function.keywords.values()]
    elif type(function) is types.FunctionType:
        held = [*gc.get_referents(*function.__closure__ or ()), *(function.__defaults__ or ())]
    if any(x is obj for x in held):
        raise TreeError(
            TypeError,
            f"is bound to this very {type(obj).__name__}, so would not see the fields vary. Make "
            "it a method, or declare it with field(init=False) and set it in __post_init__.",
            f".{name}",
        )


def _vary_alike(a: object, b: object) -> bool:
    """Whether two trees with the same values have the same slopes, along one direction."""
    for x, y in zip(*([x for x in find_duals(tree) if varies(x)] for tree in (a, b))):
        others = {t.tag: t for t in layers_of(y) if t.tag.observer and t.shape == x.shape}
        for t in layers_of(x):
            if t.tag in others and not _close(t.sample(), others[t.tag].sample(), 0.5):
                return False
    return holds_varying(a) == holds_varying(b)


def _fault(kind: type[Exception], name: str, value: object, cause: str) -> TreeError:
    kind = DerivativeLostError if holds_varying(value) else kind
    return TreeError(kind, f"{cause}. {_WAYS_OUT}", f".{name}")


def _same(a: Any, b: Any, seen: set[tuple[int, int]]) -> bool:
    """Whether two values agree, as far as can be seen, to within rounding."""
    if a is b or (id(a), id(b)) in seen:
        return True
    if isinstance(a, _NUMERIC) and isinstance(b, _NUMERIC):
        return _close(np.asarray(plain(as_numeric(a))), np.asarray(plain(as_numeric(b))))
    if type(a) is not type(b) or isinstance(a, type | types.ModuleType):
        return False
    pair = id(a), id(b)
    seen.add(pair)
    try:
        if isinstance(a, dict):
            return a.keys() == b.keys() and all(_same(a[key], b[key], seen) for key in a)
        if isinstance(a, list | tuple):
            return len(a) == len(b) and all(_same(x, y, seen) for x, y in zip(a, b))
        if isinstance(a, types.FunctionType):
            return a.__code__ == b.__code__ and _same(_captured(a), _captured(b), seen)
        if isinstance(a, _DISCRETE + (np.ufunc, types.BuiltinFunctionType)):
            return bool(a == b)
        if state := read(a):
            other = read(b)  # An attribute that only one has is taken for a cache.
            return all(_same(state[name], other[name], seen) for name in state.keys() & other)
        # An opaque object, such as a lock, shows nothing but its type.
        return type(a).__eq__ is object.__eq__ or bool(np.all(a == b))
    finally:
        seen.remove(pair)


def _captured(function: types.FunctionType) -> list[object]:
    return [function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())]


def _close(a: np.ndarray, b: np.ndarray, share_of_digits: float = 0.75) -> bool:
    if a.shape != b.shape:
        return False
    if a.dtype.kind not in "fc" or b.dtype.kind not in "fc":
        return np.array_equal(a, b)
    if (a == b).all():
        return True
    tolerance = max(float(np.finfo(x.dtype).eps) for x in (a, b)) ** share_of_digits
    scale = np.max(np.abs(a), where=np.isfinite(a), initial=0)
    return np.allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=True)
