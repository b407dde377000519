"""One fit from end to end: validation rows, the sequential fit, the iterations, the refit."""
