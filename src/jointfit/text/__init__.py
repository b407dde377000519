"""The one tokeniser, from a text to its letters and from those to its terms (internal)."""
