"""The method of auxiliary coordinates (internal)."""
