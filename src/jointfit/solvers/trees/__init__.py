"""Gradient boosting on histograms, with one tree for all outputs in each round."""
