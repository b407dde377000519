"""The first parameters and coordinates of a run."""
