"""Which entries of a Jacobian can be non-zero, found by one forward run with made-up slopes."""
