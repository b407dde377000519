"""`LowRank`, and its start."""
