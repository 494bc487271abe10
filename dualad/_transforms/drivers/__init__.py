"""How a job is run: the choice of mode, both modes, chunks and workers."""
