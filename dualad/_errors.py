"""The error and the warnings that users can catch, and the advice that errors share."""

import os
import sys
import warnings

PACKAGE = os.path.dirname(__file__) + os.sep


class DerivativeLostError(TypeError):
    """This step would have dropped a derivative. The message says what to write instead.

    >>> import math, dualad
    >>> try:
    ...     dualad.grad(math.sin)(1.0)
    ... except dualad.DerivativeLostError as error:
    ...     print("np.sin" in str(error))
    True
    """

    __module__ = "dualad"


class DenseFallbackWarning(UserWarning):
    """A large job lost its structure and now costs a pass for each chunk of inputs.

    The message names the operation and the line that called it. To make it an error:

    >>> import warnings, dualad
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", dualad.DenseFallbackWarning)
    """

    __module__ = "dualad"


class NonsmoothWarning(RuntimeWarning):
    """The steps that ran are not smooth at this point, so the result may not be the derivative.

    To make it an error:

    >>> import warnings, dualad
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", dualad.NonsmoothWarning)
    """

    __module__ = "dualad"


def warn_user(warning: Warning) -> None:
    """Warn at the innermost line that is not dualad's own."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


BUFFER_ADVICE = (
    "Create the array with np.zeros_like(x, shape=...), where x varies, or build it with np.stack. "
    "Or write `import dualad.numpy as np`; for code that you cannot edit, dualad.adopt(module)."
)
VALUE_ADVICE = "To use the value alone, on purpose, call dualad.stop_gradient(x)."
RULE_ADVICE = "To supply the derivative yourself, use dualad.custom_derivative."


def not_deterministic(who: str, what: str = "gave a different value") -> RuntimeError:
    return RuntimeError(
        f"{who} is not deterministic: it had to run again on the same arguments, and {what}. Draw "
        "random numbers outside it or seed them inside it, and do not change what it reads "
        "between runs."
    )
