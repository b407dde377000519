"""Stages whose weights take few bits, read few inputs, or are not negative."""
