"""Forward mode: storages whose linear steps are multiplied out from the seeds, at once."""
