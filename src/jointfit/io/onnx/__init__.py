"""Export to ONNX."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any, X_sample: Any) -> "onnx.ModelProto":
    """Convert a fitted model to ONNX, and check the result against it in ONNX Runtime.

    Parameters
    ----------
    model : estimator
        One of jointfit's estimators or stages, or a `Pipeline` that holds them.
    X_sample : array, sparse matrix, data frame or list of str
        Real rows to check on; up to 2,000 are used. They also set the input. Numbers give one
        matrix ``X``: float for float32, double for float64. Strings give one vector ``X``.
        A data frame with any column that is not numeric gives one input for each column, under
        its name, of shape (n_samples, 1).

    Returns
    -------
    onnx.ModelProto
        A classifier's outputs are ``label``, then ``probabilities`` and ``scores`` where it has
        them. A regressor's is ``prediction``. ``coordinates``, the result of `transform`, follows,
        and for an autoencoder ``reconstruction``.

    Raises
    ------
    ValueError
        If a step has no converter, or an output differs from the model's by more than 1e-4
        (relative to the value, where that is above 1).
    """
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise ImportError("to_onnx needs more. Run: pip install onnx onnxruntime")
    from jointfit.io.onnx.export import export

    return export(model, X_sample)
