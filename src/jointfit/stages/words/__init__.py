"""Stages that describe rows, or their windows, by learned words."""
