"""Derivatives of a program's steps, as further steps, from the slopes that the rules state."""
