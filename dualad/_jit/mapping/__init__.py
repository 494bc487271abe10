"""`vmap`: the paths of a function for one sample, run over many."""
