"""`adopt`, the one place where dualad touches other people's modules."""

from dualad._adopt.adoption import adopt

__all__ = ["adopt"]
