"""Numerical methods that stages and estimators share (internal)."""
