"""A package, so that the cluster, which is busy even when idle, ends with these tests."""
