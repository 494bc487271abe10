"""Initial value problems whose steps, derivatives and all, are repeated without Python."""
