"""``param_grid``: choosing the steps' parameters during the fit."""
