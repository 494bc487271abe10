"""Rewritings of a program that keep its results, in the order in which they are applied."""
