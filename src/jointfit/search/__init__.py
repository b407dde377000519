"""Model selection: one race, and the candidates that enter it (internal)."""
