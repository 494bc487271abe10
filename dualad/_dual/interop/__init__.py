"""Other people's array types, and what NumPy gets when it insists on an ndarray."""
