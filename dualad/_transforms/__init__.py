"""Seeding, chunking and assembling results, and custom rules. No rule of NumPy's is known here."""
