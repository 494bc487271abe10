"""What a doubt is: a kind of step that may have spoiled a derivative, at a line of the user's."""

import enum
import sys
import warnings
from typing import NamedTuple

from dualad._errors import NonsmoothWarning
from dualad._frames import module_of, users_frame

_NO_DERIVATIVE = "There is no derivative here, so the result is that of the steps that ran."


class Kind(enum.Enum):
    TIES = "kinks that may cancel, or one that is differentiated twice"
    SIDES = "such kinks, beside which the formula may lose its digits"
    CONE = "a norm or a root at a zero that varies"
    FLAT = "a root at a zero with no slope, of which it is not known whether it varies"
    GUARD = "a branch or a jump at this very point"
    POLE = "an infinity that a later step may undo"
    SPECIAL = "a special case of a rule"
    NAN = "a step that may have left the derivative without a finite value"
    VECTORS = "such a step, in the vectors of a decomposition"
    NOISE = "such a step, whose infinite slope may have met a rounding error"
    MENDED = "a derivative inside that comes from nearby points, and so has fewer digits"
    NEAR = "a narrow piece of the function that may stand for a point"
    SMALL = "a value below a small threshold, in a shortcut or at the end of a loop"
    SEARCH = "comparisons that close in on a point"


class Line(NamedTuple):
    file: str
    number: int
    module: str


class Doubt(NamedTuple):
    kind: Kind
    line: Line
    message: str

    def warn(self) -> None:
        module = sys.modules.get(self.line.module)
        registry = vars(module).setdefault("__warningregistry__", {}) if module else {}
        text = f"{_NO_DERIVATIVE} {self.message}"
        warnings.warn_explicit(NonsmoothWarning(text), NonsmoothWarning, *self.line, registry)


def users_line() -> Line:
    frame = users_frame()
    return Line(frame.f_code.co_filename, frame.f_lineno, module_of(frame))
