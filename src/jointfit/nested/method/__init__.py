"""The method of auxiliary coordinates: its state, its loop, and the judging of iterates."""
