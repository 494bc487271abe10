"""Buffers, their views and writes to them."""
