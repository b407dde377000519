"""Export to ONNX and to C. A model is lowered to one graph, from which both are written."""

import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from jointfit.export import c
from jointfit.export.disclosure import disclosures
from jointfit.export.program import program_of
from jointfit.integer.budget import Cost

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any, X_sample: Any) -> "onnx.ModelProto":
    """Convert a fitted model to ONNX, and check the result against it in ONNX Runtime.

    Parameters
    ----------
    model : estimator
        One of jointfit's estimators or stages, or a `Pipeline` that holds them.
    X_sample : array, sparse matrix, data frame or list of str
        Real rows to check on; up to 2,000 are used, and more are made up from them. They also set
        the input. Numbers give one matrix ``X``: float for float32, double for float64.
        Strings give one vector ``X``. A data frame with any column that is not numeric gives one
        input for each column, under its name, of shape (n_samples, 1).

    Returns
    -------
    onnx.ModelProto
        A classifier's outputs are ``label``, then ``probabilities`` and ``scores`` where it has
        them. A regressor's is ``prediction``. ``coordinates``, the result of `transform`, follows,
        and for an autoencoder ``reconstruction``. Where jointfit encodes categories, the last is
        ``unknown_category``.

    Raises
    ------
    ValueError
        If a step has no converter, or an output differs from the model's by more than 1e-4
        (relative to the value, where that is above 1).
    """
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise ImportError("to_onnx needs more. Run: pip install onnx onnxruntime")
    from jointfit.export.onnx import export

    result = export(program_of(model, X_sample))
    _disclose(model)
    return result


def to_c(model: Any, X_sample: Any, name: str = "model") -> str:
    """Write a fitted model as one C99 header, which needs only the C standard library.

    The header's opening comment says how to call it, and how much flash and stack it needs. If
    there is a C compiler (``$CC``, or ``cc``, ``gcc`` or ``clang`` on the path), the header is
    compiled and checked against the model. Otherwise a warning says that it was not.

    Parameters
    ----------
    model : estimator
        One of jointfit's estimators or stages, or a `Pipeline` that holds them.
    X_sample : array, sparse matrix, data frame or list of str
        Real rows to check on; up to 2,000 are used. They also set the columns and their kinds.
    name : str
        A C identifier, with which every name in the header begins.

    Returns
    -------
    str

    Raises
    ------
    ValueError
        If a step has no converter; if a label differs from the model's, ties within rounding
        aside; or if a number differs by more than 1e-3 of its own or of the typical size.
    """
    c.verify(source := c.Source(program_of(model, X_sample), name))
    _disclose(model)
    return source.single_header()


def _disclose(model: Any) -> None:
    for sentence in disclosures(model):
        warnings.warn(sentence, stacklevel=3)


def data_bytes(model: Any, X_sample: Any) -> int:
    """Return the bytes of constant data in the model's C. One row will do as `X_sample`.

    This needs no compiler, and does not run the model.
    """
    return c.Source(program_of(model, X_sample), "model").n_bytes


def cost_of(model: Any, X_sample: Any, chip: str) -> Cost:
    """Return all that the model's C takes on a chip, likewise."""
    return c.Source(program_of(model, X_sample), "model").cost(chip)
