"""Telling the user what to do when a derivative is lost although something was adopted."""

import sys
import traceback
from types import TracebackType

from dualad._adopt.adoption import can_gain
from dualad._adopt.scalars import BUILTINS
from dualad._errors import BUFFER_ADVICE, RULE_ADVICE, DerivativeLostError
from dualad._frames import module_of


def add_note(error: Exception, trace: TracebackType | None) -> None:
    advised = BUFFER_ADVICE in str(error) or RULE_ADVICE in str(error)
    if not (advised or isinstance(error, DerivativeLostError)):
        return
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(trace)
        if not _is_shared(module_of(frame))
    ]
    if not frames:
        return
    frame, line = frames[-1]
    module = module_of(frame)
    package = ".".join(module.split(".")[: 2 if module.startswith("numpy.") else 1])
    in_adopted_package = _is_adopted(getattr(sys.modules.get(package), "__dict__", {}))
    adopting = in_adopted_package or any(_is_adopted(f.f_globals) for f, _ in frames)
    if not adopting and package != "numpy.polynomial":
        return
    if _is_adopted(frame.f_globals):
        advice = (
            "which is adopted. adopt cannot reach a name that is imported inside a function, an "
            "array that was made before the call (make the object inside the function that you "
            "differentiate), a cache or compiled code. Give this function, or one that calls it, "
            "a rule with dualad.custom_derivative."
        )
    elif not in_adopted_package:
        advice = f"which is not adopted. Import it, and then call dualad.adopt({package})."
    elif can_gain(frame.f_globals) and frame.f_code.co_filename.endswith(".py"):
        advice = f"which was loaded after {package} was adopted. Import it first."
    else:
        advice = f"which adopt cannot reach. {RULE_ADVICE}"
    if in_adopted_package or _is_adopted(frame.f_globals):  # so that advice has been followed
        error.args = tuple(_without_imports(x) if isinstance(x, str) else x for x in error.args)
    error.add_note(f"This happened at line {line} of {module}, in {frame.f_code.co_name}, {advice}")


def _is_adopted(names: dict[str, object]) -> bool:
    return names.get("isinstance") is BUILTINS["isinstance"]


def _without_imports(text: str) -> str:
    return text.replace(BUFFER_ADVICE[BUFFER_ADVICE.index(" Or write") :], "")


def _is_shared(module: str) -> bool:
    root = module.partition(".")[0]
    return root == "dualad" or (root == "numpy" and not module.startswith("numpy.polynomial"))
