"""Telling the user what to do when a derivative is lost although something was adopted."""

import traceback
from types import TracebackType

from dualad._adopt.scalars import BUILTINS
from dualad._errors import BUFFER_ADVICE, RULE_ADVICE, DerivativeLostError


def add_note(error: Exception, trace: TracebackType | None) -> None:
    advised = BUFFER_ADVICE in str(error) or RULE_ADVICE in str(error)
    if not (advised or isinstance(error, DerivativeLostError)):
        return
    frames = [
        (frame, line, frame.f_globals.get("isinstance") is BUILTINS["isinstance"])
        for frame, line in traceback.walk_tb(trace)
        if not _is_shared(str(frame.f_globals.get("__name__")))
    ]
    if not any(adopted for *_, adopted in frames):
        return
    frame, line, adopted = frames[-1]
    module = str(frame.f_globals.get("__name__"))
    if adopted:
        advice = (
            "which is adopted. adopt cannot reach a name that is imported inside a function, an "
            "array that was made before the call (make the object inside the function that you "
            "differentiate), a cache or compiled code. Give this function, or one that calls it, "
            "a rule with dualad.custom_derivative."
        )
    else:
        package = module if module.startswith("numpy.") else module.partition(".")[0]
        package = ".".join(package.split(".")[:2])
        advice = f"which is not adopted. Import it, and then call dualad.adopt({package})."
    note = f"This happened at line {line} of {module}, in {frame.f_code.co_name}, {advice}"
    if note not in getattr(error, "__notes__", ()):  # each transform of a nest comes here
        error.add_note(note)


def _is_shared(module: str) -> bool:
    root = module.partition(".")[0]
    return root == "dualad" or (root == "numpy" and not module.startswith("numpy.polynomial"))
