"""Making, reshaping, selecting from, writing to and asking about arrays."""
