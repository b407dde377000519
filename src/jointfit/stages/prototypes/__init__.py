"""Centres that learn."""
