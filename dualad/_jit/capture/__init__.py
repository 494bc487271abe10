"""Running a function on arrays that record what NumPy is asked to do with them."""
