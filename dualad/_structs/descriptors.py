"""Fields behind a descriptor. The tangent is that of the value that the attribute reads as."""

from dualad._structs.fields import record_of
from dualad._structs.storage import BOOKKEEPING, write

# For each such field, the attribute that stores its value as it is, or None if its setter must run.
Homes = dict[str, str | None]


def read_described(obj: object, stored: dict[str, object]) -> tuple[dict[str, object], Homes]:
    """The values of these fields and their homes, which are taken out of `stored`.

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


def store(obj: object, fields: dict[str, object], homes: Homes) -> None:
    """Give `obj` these fields, past everything but the setters that have to run."""
    if not homes:
        return write(obj, fields)
    write(obj, {key: x for name, x in fields.items() if (key := homes.get(name, name))})
    for name, home in homes.items():
        if home is None:
            record_of(type(obj)).descriptors[name].__set__(obj, fields[name])
