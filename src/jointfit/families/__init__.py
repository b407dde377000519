"""The kinds of model that a search can choose from, a file each (internal)."""
