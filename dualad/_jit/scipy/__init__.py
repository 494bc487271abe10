"""Lowerings for `dualad.scipy`. Each module is loaded only if the one that it serves is."""
