"""The graph's inputs and outputs, and the check against the model."""

import json
import warnings
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

import jointfit
from jointfit.io.onnx.converters import convert
from jointfit.io.onnx.graph import DOUBLE, FLOAT, ML, OPSETS, Column, Data, Graph

TOLERANCE = 1e-4
# The sample is checked up to this many rows, and this many cells once dense.
MOST_ROWS, MOST_CELLS = 2000, 20_000_000
IR_VERSION = 10
OUTPUT_NAMES = {
    "predict": "prediction",
    "predict_proba": "probabilities",
    "decision_function": "scores",
    "transform": "coordinates",
}
AUTOENCODER_NAMES = {"transform": "coordinates", "predict": "reconstruction"}


def export(model: Any, X_sample: Any) -> onnx.ModelProto:
    """Do the work of `jointfit.to_onnx`."""
    check_is_fitted(model)
    graph = Graph(convert)
    X, feed, data = _inputs(graph, X_sample)
    names = OUTPUT_NAMES if is_classifier(model) or is_regressor(model) else AUTOENCODER_NAMES
    expected = _reference(model, X, [method for method in names if hasattr(model, method)])
    converted = graph.convert(model, data)
    real = np.float32 if all(array.dtype == np.float32 for array in feed.values()) else np.float64
    outputs = {}
    for method, values in expected.items():
        if method not in converted:
            continue
        is_label = method == "predict" and is_classifier(model)
        name = "label" if is_label else names[method]
        while name in feed:
            name += "_"
        outputs[name] = values = _labels(values) if is_label else values.astype(real)
        tensor = graph.matrix(converted[method])
        kind = "Identity" if is_label else "Cast"
        cast = {} if is_label else {"to": DOUBLE if real is np.float64 else FLOAT}
        graph.nodes.append(helper.make_node(kind, [tensor], [name], **cast))  # type: ignore[arg-type]
    result = _assemble(graph, feed, outputs, type(model).__name__)
    notes = {"classes": getattr(model, "classes_", None), "columns": getattr(X, "columns", None)}
    helper.set_model_props(
        result,
        {key: json.dumps(v.tolist(), default=str) for key, v in notes.items() if v is not None},
    )
    _check(result, feed, outputs)
    return result


def _inputs(graph: Graph, X: Any) -> tuple[Any, dict[str, np.ndarray], Data]:
    """Return the sample as the model takes it, as the runtime takes it, and as tensors."""
    X = sparse.csr_array(X) if sparse.issparse(X) else X if hasattr(X, "columns") else np.asarray(X)
    if not X.ndim or not X.shape[0] or (X.ndim == 1 and X.dtype.kind not in "OU"):
        raise ValueError(f"X_sample has shape {X.shape}. Pass some rows, as predict takes them.")
    X = X[: max(min(MOST_ROWS, MOST_CELLS // max(X.shape[1:], default=1)), 1)]
    if X.ndim == 1:
        feed = {"X": X.astype(object)}
        return X, feed, {"X": Column(graph.op("Unsqueeze", "X", [1]), True)}
    if not hasattr(X, "columns") and not _is_numeric(X):
        raise ValueError("X_sample mixes strings and columns. Pass it as a data frame.")
    if not hasattr(X, "columns") or all(_is_numeric(X[name]) for name in X.columns):
        matrix = _real(X.toarray() if sparse.issparse(X) else np.asarray(X))
        # The graph computes in double precision, so the model's own rounding is no yardstick.
        return X.astype(float), {"X": matrix}, graph.op("Cast", "X", to=DOUBLE)
    X, feed, frame = X.infer_objects(), {}, {}
    for name in X.columns:
        key, is_text = str(name), not _is_numeric(X[name])
        if is_text:
            feed[key] = X[name].astype(object).where(X[name].notna(), "").map(str).to_numpy(object)
        else:
            feed[key] = _real(np.asarray(X[name]))
        frame[key] = Column(key if is_text else graph.op("Cast", key, to=DOUBLE), is_text)
    return X, {key: column[:, None] for key, column in feed.items()}, frame


def _is_numeric(values: Any) -> bool:
    return values.dtype.kind in "biuf"


def _real(values: np.ndarray) -> np.ndarray:
    return values.astype(np.result_type(values.dtype, np.float32))


def _labels(values: np.ndarray) -> np.ndarray:
    values = np.array(values.tolist()) if values.dtype == object else values
    return values.astype(object) if values.dtype.kind == "U" else values


def _reference(model: Any, X: Any, methods: list[str]) -> dict[str, np.ndarray]:
    """Return the model's own outputs, by method."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        outputs = {method: getattr(model, method)(X) for method in methods}
    dense = {m: v.toarray() if sparse.issparse(v) else np.asarray(v) for m, v in outputs.items()}
    return {method: values for method, values in dense.items() if values.size}


def _assemble(
    graph: Graph, feed: dict[str, np.ndarray], outputs: dict[str, np.ndarray], title: str
) -> onnx.ModelProto:
    """Keep the nodes that the outputs depend on, and describe inputs and outputs."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    constants: list[TensorProto] = [tensor for tensor in graph.constants if tensor.name in needed]

    def described(arrays: dict[str, np.ndarray]) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), ["rows", *array.shape[1:]]
            )
            for name, array in arrays.items()
        ]

    # Version 5 brought TreeEnsemble, and retired operators that skl2onnx writes.
    versions = OPSETS | ({ML: 5} if any(node.op_type == "TreeEnsemble" for node in nodes) else {})
    domains = sorted({"", *(node.domain for node in nodes)})
    return helper.make_model(
        helper.make_graph(nodes[::-1], title, described(feed), described(outputs), constants),
        opset_imports=[helper.make_opsetid(domain, versions[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="jointfit",
        producer_version=jointfit.__version__,
    )


def _check(result: onnx.ModelProto, feed: dict[str, np.ndarray], expected: dict[str, Any]) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures are raised, and need no second report
    try:
        onnx.checker.check_model(result)
        session = onnxruntime.InferenceSession(
            result.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        found = session.run(None, feed)
    except Exception as error:
        raise ValueError(
            f"ONNX Runtime cannot run the export ({error}). Upgrade it, or ship the model file."
        ) from error
    for (name, wanted), values in zip(expected.items(), found, strict=True):
        if values.shape != wanted.shape:
            wrong = np.ones(len(wanted), bool)
        elif name.startswith("label"):
            wrong = values != wanted
        else:
            wrong = ~(abs(values - wanted) <= TOLERANCE * np.maximum(abs(wanted), 1))
        if len(rows := np.flatnonzero(wrong.reshape(len(wrong), -1).any(axis=1))):
            raise ValueError(
                f"The export is refused: its {name} differs from the model's in {len(rows)} of "
                f"{len(wanted)} sample rows, first in row {rows[0]}. A step behaves differently "
                "in ONNX. Use its default settings or another step, or ship the model file."
            )
