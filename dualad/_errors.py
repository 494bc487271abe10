"""The error and the warning that users can catch, and the advice that errors share."""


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


BUFFER_ADVICE = (
    "Create the array with np.zeros_like(x, shape=...), where x varies, or build it with np.stack. "
    "Or write `import dualad.numpy as np`; for code that you cannot edit, dualad.adopt(module)."
)
VALUE_ADVICE = "To use the value alone, on purpose, call dualad.stop_gradient(x)."
RULE_ADVICE = "To supply the derivative yourself, use dualad.custom_derivative."
