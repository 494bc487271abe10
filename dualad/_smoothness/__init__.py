"""Derivatives at points where the steps of a function are not smooth."""
