"""The most accurate model whose exported C has at most so many bytes of constant data."""
