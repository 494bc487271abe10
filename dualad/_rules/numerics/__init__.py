"""Differences, interpolation, polynomials and functions that apply other functions."""
