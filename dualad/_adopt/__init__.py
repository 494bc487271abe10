"""`adopt`, the one place where dualad touches other people's modules."""

from dualad._adopt.adoption import adopt
from dualad._adopt.notes import add_note
from dualad._transforms.advice import NOTES

__all__ = ["adopt"]

NOTES.append(add_note)
