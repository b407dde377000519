"""`Binary`, and its start."""
