"""Errors that name the step they came from."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# What the numerical libraries raise when an iteration has led them somewhere they cannot go.
NUMERICAL_FAILURES = (FloatingPointError, np.linalg.LinAlgError)


@contextmanager
def naming(name: str, doing: str = "failed") -> Iterator[None]:
    """Put the step's name in front of any error raised inside."""
    try:
        yield
    except (FloatingPointError, MemoryError, Warning):
        raise
    except Exception as error:
        kinds = (np.linalg.LinAlgError, ValueError, TypeError)
        kind = next((kind for kind in kinds if isinstance(error, kind)), RuntimeError)
        raise kind(f"Step {name!r} {doing}: {error}") from error
