"""Derivatives that users supply, and the checker for them."""
