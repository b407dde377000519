"""``steps=None``: picking a chain for the data (internal)."""
