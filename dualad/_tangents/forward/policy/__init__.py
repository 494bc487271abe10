"""Which forward storage a tangent gets, and the operations that may change it."""
