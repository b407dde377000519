"""The ONNX back end: a model's inputs and outputs, and its check in ONNX Runtime."""

import json
from copy import deepcopy
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from sklearn.base import is_regressor

from jointfit.export.check import Answers, Check, call
from jointfit.export.onnx import foreign, strings, terms, words  # noqa: F401
from jointfit.export.onnx.builder import DOUBLE, INT64, ML, OPSETS, Builder
from jointfit.export.program import Program
from jointfit.graph import operations as graph
from jointfit.version import __version__

TOLERANCE = 1e-4
IR_VERSION = 10
# The tensor behind `label`, which is -1 for a refused row.
CLASS_INDEX = "jointfit/class_index"
OUTPUT_NAMES = {
    "predict": "prediction",
    "predict_proba": "probabilities",
    "decision_function": "scores",
    "transform": "coordinates",
    "score_samples": "score_samples",
}
AUTOENCODER_NAMES = {"transform": "coordinates", "predict": "reconstruction"}


def exported_part(program: Program) -> Program:
    """Keep the methods that become outputs, in their order."""
    methods = set(program.outputs)
    if not program.has_coordinates:
        methods.discard("transform")
    return program.only(*(method for method in _names(program) if method in methods))


def _names(program: Program) -> dict[str, str]:
    return OUTPUT_NAMES if program.has_labels or is_regressor(program.model) else AUTOENCODER_NAMES


def export(program: Program) -> onnx.ModelProto:
    """Do the work of `jointfit.to_onnx`."""
    model, sample = program.model, program.sample
    program, feed, build = exported_part(program), _feed(program, sample), Builder()
    _read(build, program, feed)
    real = np.float32 if all(array.dtype == np.float32 for array in feed.values()) else np.float64
    outputs = {}

    def add_output(name: str, tensor: str, example: np.ndarray) -> None:
        while name in feed:
            name += "_"
        build.nodes.append(helper.make_node("Identity", [tensor], [name]))
        outputs[name] = example

    for method in program.outputs:
        is_label = method == "predict" and program.has_labels
        name = "label" if is_label else _names(program)[method]
        example = call(program, method, sample[:1])
        example = _labels(example) if is_label else example.astype(real)
        add_output(name, _output(build, program, method, example), example)
    if matched := program.matched.values():
        add_output("unknown_category", strings.has_unknown(build, matched), np.zeros(1, bool))
    result = _assemble(build, feed, outputs, type(model).__name__)
    notes = {
        "classes": getattr(model, "classes_", None),
        "columns": getattr(sample, "columns", None),
    }
    helper.set_model_props(
        result,
        {key: json.dumps(v.tolist(), default=str) for key, v in notes.items() if v is not None},
    )
    Check(program, lambda batches: run(result, program, batches), "ONNX", TOLERANCE, False).verify()
    return result


def _feed(program: Program, X: Any) -> dict[str, np.ndarray]:
    """Return the rows as the runtime takes them."""
    cells = program.cells(X)
    if program.is_matrix:
        return {"X": np.column_stack(cells).reshape(-1, *program.row_shape or [len(cells)])}
    if X.ndim == 1:
        return {"X": cells[0]}
    return {column.name: part[:, None] for column, part in zip(program.columns, cells, strict=True)}


def _read(build: Builder, program: Program, feed: dict[str, np.ndarray]) -> None:
    """Tell the builder where the graph's sources are."""
    if program.is_matrix:
        build.numbers = build.cast(build.op("Flatten", "X") if program.row_shape else "X", DOUBLE)
        return
    build.columns = [build.op("Unsqueeze", "X", [1])] if program.sample.ndim == 1 else [*feed]
    zeros = build.repeated([0.0], build.columns[0])
    pairs = zip(build.columns, program.columns, strict=True)
    numbers = [build.cast(name, DOUBLE) if c.kind == "numbers" else zeros for name, c in pairs]
    build.numbers = build.op("Concat", *numbers, axis=1)


def _output(build: Builder, program: Program, method: str, example: np.ndarray) -> str:
    """Return an output in the model's own shape and type, marked in the rows that it refuses."""
    node = program.outputs[method]
    tensor, is_index = build[node], program.gives_index(method)
    is_label = method == "predict" and program.has_labels
    if conditions := graph.refusals(node):
        faults = [build.op("ReduceSum", condition, [1]) for condition in conditions]
        is_refused = build.op("Greater", build.op("Sum", *faults), 0.0)
        if is_label:
            tensor = build.op("Where", is_refused, -1.0, tensor)
        else:  # adding to a wide output is quicker than choosing for each entry
            tensor = build.op("Add", tensor, build.op("Where", is_refused, np.nan, 0.0))
    if is_label:
        build.nodes.append(helper.make_node("Identity", [tensor], [tensor := CLASS_INDEX]))
    tensor = build.op("Reshape", tensor, [-1, *example.shape[1:]])
    if is_index:
        return build.op("Gather", _with_no_class(program.classes), build.cast(tensor, INT64))
    return build.cast(tensor, helper.np_dtype_to_tensor_dtype(example.dtype))


def _labels(values: np.ndarray) -> np.ndarray:
    values = np.array(values.tolist()) if values.dtype == object else values
    if values.dtype == bool:  # which has no third value for a refused row
        return values.astype(np.int8)
    return values.astype(object) if values.dtype.kind in "UT" else values


def _with_no_class(classes: np.ndarray) -> np.ndarray:
    """Return the classes, and after them the label of a refused row."""
    classes = _labels(classes)
    if classes.dtype.kind in "iu":
        spare = min(int(classes.min()), 0) - 1 if classes.dtype.kind == "i" else -1
        return np.append(classes, np.array(spare).astype(classes.dtype))
    if classes.dtype.kind == "f":
        return np.append(classes, np.array(np.nan, classes.dtype))
    blank = next(one for size in count() if (one := "?" * size) not in classes)
    return np.append(classes, np.array(blank, object))


def _assemble(
    build: Builder, feed: dict[str, np.ndarray], outputs: dict[str, np.ndarray], title: str
) -> onnx.ModelProto:
    """Keep the nodes that the outputs depend on, and describe inputs and outputs."""
    needed, nodes = set(outputs), []
    for node in reversed(build.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            # The bodies of skl2onnx's loops may read tensors from outside.
            needed.update(n for part in node.attribute for step in part.g.node for n in step.input)
            nodes.append(node)
    constants = [tensor for tensor in build.constants if tensor.name in needed]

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
        producer_version=__version__,
    )


def run(result: onnx.ModelProto, program: Program, batches: list[Any]) -> list[Answers]:
    """Return the export's answers to each batch of rows."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures are raised, and need no second report
    feeds = [_feed(program, X) for X in batches]
    probed = deepcopy(result)
    if program.has_labels:
        probed.graph.output.append(helper.make_tensor_value_info(CLASS_INDEX, DOUBLE, None))
    try:
        onnx.checker.check_model(result)
        session = onnxruntime.InferenceSession(
            probed.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        runs = [session.run(None, feed) for feed in feeds]
    except Exception as error:
        raise ValueError(
            f"ONNX Runtime cannot run the export ({error}). Upgrade it, or ship the model file."
        ) from error
    return [_answers(program, arrays) for arrays in runs]


def _answers(program: Program, arrays: list[np.ndarray]) -> Answers:
    found = {}
    for method, values in zip(program.outputs, arrays, strict=False):
        if program.gives_index(method):
            values = (values[:, None] == _labels(program.classes)).argmax(axis=1)
        found[method] = values.astype(float).reshape(len(values), -1)
    if program.has_labels:
        found["predict"][arrays[-1] < 0] = np.nan
    return found
