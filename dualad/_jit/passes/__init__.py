"""Rewritings of a program that keep its results. `schedule` applies them in turn."""
