"""The C back end."""

import warnings
from functools import partial

import numpy as np

from jointfit.export.c import harness
from jointfit.export.c.integer import IntegerCode
from jointfit.export.c.source import Source
from jointfit.export.check import Check, answers
from jointfit.export.made_up import retyped
from jointfit.export.program import Program

TOLERANCE = 1e-3
# Rounding a column to a float may change this share of the sample's answers, by this much.
MOST_CHANGED = 0.01


def verify(source: Source) -> bool:
    """Raise if the C differs from its model. Return whether this machine could compare them."""
    _check_digits(source.program)
    run = partial(harness.run, source)
    may_answer = isinstance(source.code, IntegerCode) and not source.code.net.reader.checks_all
    try:
        Check(source.program, run, "C", TOLERANCE, True, source.is_integer, may_answer).verify()
    except harness.CannotRunError as error:
        message = f"The C was not checked against the model: {error}. Install one, or set CC to it."
        warnings.warn(message, stacklevel=3)
        return False
    return True


def _check_digits(program: Program) -> None:
    """Raise if a column's offset leaves a float so few digits that the answers change."""
    for column, cells in zip(program.columns, program.cells(program.sample), strict=True):
        if column.kind != "numbers" or not len(exact := cells[abs(cells) < 1e38].astype(float)):
            continue
        if abs(exact - exact.astype(np.float32)).max() > TOLERANCE * np.ptp(exact) > 0:
            if not _rounding_matters(program):
                return
            raise ValueError(
                f"C takes floats, which have too few digits for column {column.name!r}, so its "
                "answers would differ from the model's. Subtract the column's offset and fit "
                "again, or export to ONNX."
            )


def _rounding_matters(program: Program) -> bool:
    X, program = program.sample, program.only(next(iter(program.outputs)))
    if hasattr(X, "columns"):
        X = X.astype({name: float for name, part in X.items() if part.dtype.kind in "iu"})
    else:
        X = X.astype(float)
    ((method, exact),) = answers(program, X).items()
    rounded = answers(program, retyped(X, np.float32, np.float64))[method]
    slack = 0 if program.gives_index(method) else MOST_CHANGED * exact.std(axis=0)
    return bool((abs(rounded - exact) > slack).any(axis=1).mean() > MOST_CHANGED)
