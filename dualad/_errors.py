"""The error and the warnings that users can catch, and the advice that errors share."""

import os
import warnings

from dualad._frames import users_frame

PACKAGE = os.path.dirname(__file__) + os.sep


class DerivativeLostError(TypeError):
    """A step would have dropped a derivative. The message says what to write instead.

    It is a `TypeError`. The usual causes are `float(x)`, the `math` module, a write into a plain
    array, and compiled code.

    >>> import math, dualad
    >>> try:
    ...     dualad.grad(math.sin)(1.0)
    ... except dualad.DerivativeLostError as error:
    ...     print("np.sin" in str(error))
    True
    """

    __module__ = "dualad"


class DenseFallbackWarning(UserWarning):
    """A large job in forward mode no longer fits in `max_memory`, and runs in chunks of inputs.

    The result is still right, but the function runs once for each chunk. The message names the
    operation whose tangent was too large, and the line that called it. The same warning is given
    when `np.asarray` turns a large Dual into a slow array of Python objects.

    >>> import warnings, dualad, numpy as np
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     matrix = dualad.jacobian(np.fft.fft, max_memory=2**16)(np.ones(200))
    >>> caught[0].category
    <class 'dualad.DenseFallbackWarning'>
    """

    __module__ = "dualad"


class NonsmoothWarning(RuntimeWarning):
    """The function has no derivative at this point, so the result is that of the steps that ran.

    It is a `RuntimeWarning`, given at your line for a jump or an isolated value, where no
    convention applies. To make it an error, call
    `warnings.simplefilter("error", dualad.NonsmoothWarning)`.

    >>> import warnings, dualad, numpy as np
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     slope = dualad.grad(lambda x: 5.0 if x == 0 else x)(0.0)
    >>> caught[0].category
    <class 'dualad.NonsmoothWarning'>
    """

    __module__ = "dualad"


class JitFallbackWarning(UserWarning):
    """`jit` or `vmap` runs a function uncompiled. The result is right, but comes no sooner.

    The message gives the cause and a way out, and points at your line.

    >>> import warnings, dualad, numpy as np
    >>> noisy = dualad.jit(lambda x: x + np.random.normal())
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     draws = [noisy(0.0) for _ in range(5)]
    >>> [warning.category for warning in caught]
    [<class 'dualad.JitFallbackWarning'>]
    """

    __module__ = "dualad"


def warn_user(warning: Warning, line: tuple[str, int] | None = None) -> None:
    """Warn at a line of the user's, by default the innermost that is running."""
    frame = users_frame()
    names = frame.f_globals
    place = line or (frame.f_code.co_filename, frame.f_lineno)
    seen = names.setdefault("__warningregistry__", {})
    warnings.warn_explicit(warning, type(warning), *place, names.get("__name__", "?"), seen)


BUFFER_ADVICE = (
    "Create the array with np.zeros_like(x, shape=...), where x varies, or build it with np.stack. "
    "Or write `import dualad.numpy as np`; for code that you cannot edit, dualad.adopt(module)."
)
VALUE_ADVICE = "To use the value alone, on purpose, call dualad.stop_gradient(x)."
SHUFFLE_ADVICE = "NumPy's shuffle repeats rows of a Dual. Write x = x[rng.permutation(len(x))]."
RULE_ADVICE = "To supply the derivative yourself, use dualad.custom_derivative."


def not_deterministic(who: str, what: str = "gave a different value") -> RuntimeError:
    return RuntimeError(
        f"{who} is not deterministic: it had to run again on the same arguments, and {what}. Draw "
        "random numbers outside it or seed them inside it, and do not change what it reads "
        "between runs."
    )
