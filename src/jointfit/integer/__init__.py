"""Models that compute in integers: their arithmetic, their rounding and their cost (internal)."""
