"""`Select`, and its searches among columns."""
