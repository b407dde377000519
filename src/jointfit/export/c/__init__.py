"""The C back end."""

import warnings
from functools import partial

import numpy as np

from jointfit.export.c import harness
from jointfit.export.c.source import Source
from jointfit.export.check import Check
from jointfit.export.program import Program

TOLERANCE = 1e-3


def verify(source: Source) -> bool:
    """Raise if the C differs from its model. Return whether this machine could compare them."""
    _warn_of_lost_digits(source.program)
    try:
        Check(source.program, partial(harness.run, source), "C", TOLERANCE, True).verify()
    except harness.CannotRunError as error:
        message = f"The C was not checked against the model: {error}. Install one, or set CC to it."
        warnings.warn(message, stacklevel=3)
        return False
    return True


def _warn_of_lost_digits(program: Program) -> None:
    for column, cells in zip(program.columns, program.cells(program.sample), strict=True):
        if column.kind != "numbers" or not len(exact := cells[abs(cells) < 1e38].astype(float)):
            continue
        if abs(exact - exact.astype(np.float32)).max() > TOLERANCE * np.ptp(exact) > 0:
            warnings.warn(
                f"C takes floats, which have too few digits for column {column.name!r}, so its "
                "answers may differ from the model's. Subtract the column's offset, and fit again.",
                stacklevel=4,
            )
            return
