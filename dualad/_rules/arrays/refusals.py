"""What cannot carry a derivative, and why. Each of these still works on a constant."""

import functools
from types import ModuleType

import numpy as np

from dualad._dual.registry import when_imported
from dualad._rules.kinds import refused

refused(
    "a file of numbers holds no derivative. Save dualad.stop_gradient(x), or pickle the Dual.",
    *(np.save, np.savez, np.savez_compressed, np.savetxt),
)
refused(
    "it takes integers, not floats. Convert with x.astype(int) first.",
    *(np.packbits, np.unpackbits, np.ravel_multi_index, np.unravel_index),
)
refused(
    "it takes dates and whole days, not floats. Convert with x.astype(int) first.",
    *(np.busday_count, np.busday_offset, np.is_busday, np.datetime_as_string),
)
refused(
    "raw bytes hold no derivative. For the parts of a complex array, use x.real and x.imag.",
    *(np.ndarray.byteswap, np.ndarray.getfield, np.ndarray.setfield),
)
refused(
    "it stores a plain array. Use pickle.dump or pickle.dumps.", np.ndarray.dump, np.ndarray.dumps
)
refused("it takes an array of integers. Convert with x.astype(int) first.", np.ndarray.choose)


def _refuse_all(reason: str, module: ModuleType) -> None:
    overridable = [f for f in vars(module).values() if type(f) is type(np.sum)]
    refused(reason, *(f for f in overridable if f.__module__ != "numpy"))


# NumPy imports these on demand, and so their functions are listed only once somebody has.
_TEXT = "text holds no derivative. Use format(x, spec) or np.array2string(x)."
_RECORDS = (
    "a structured array cannot hold a Dual. Keep the fields in a dict, or in a class marked with "
    "@dualad.differentiable."
)
when_imported("numpy._core.strings", functools.partial(_refuse_all, _TEXT))
when_imported("numpy._core.defchararray", functools.partial(_refuse_all, _TEXT))
when_imported("numpy.lib.recfunctions", functools.partial(_refuse_all, _RECORDS))
