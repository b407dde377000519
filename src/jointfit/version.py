"""The release, which model files and exports record."""

__version__ = "0.1.0"
