"""Reverse mode: a storage that keeps its linear steps, to be multiplied from the cheaper end."""
