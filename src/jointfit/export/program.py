"""A model's whole graph: its inputs, as a sample of rows shows them, and its outputs."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from jointfit.export.lowering import lower, matrix
from jointfit.export.lowering.categories import is_gap
from jointfit.export.lowering.registry import Data, UnsupportedError
from jointfit.export.lowering.tables import UnreadError
from jointfit.features.tables.categories import respelled
from jointfit.features.tables.frames import as_pandas
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node

METHODS = "predict", "predict_proba", "decision_function", "transform", "score_samples"
# What C answers for a row that a classifier with `reject` does not know.
UNKNOWN = -2
# The sample is checked up to this many rows, and this many cells once dense.
MOST_ROWS, MOST_CELLS = 2000, 20_000_000


class Column(NamedTuple):
    name: str
    kind: Literal["numbers", "strings", "dates"]
    dtype: Any
    """Of its cells, as an export takes them."""


@dataclass(frozen=True)
class Program:
    """What a back end writes.

    The graph's sources are one "numbers" node, which has a place for every column, and a
    "strings" or "dates" node for each column of those kinds.
    """

    model: Any
    sample: Any
    columns: list[Column]
    outputs: dict[str, Node]
    """By the name of the model's method."""
    has_coordinates: bool
    """False where `transform` only prepares the rows for the last step."""
    row_shape: tuple[int, ...] = ()
    """That of the user's rows, if they are sequences or images. Those of `sample` are flat."""
    marks_unknown: bool = False
    channels: tuple[str, ...] = ()
    """The names along the last axis of such rows, if they are known."""

    @property
    def is_matrix(self) -> bool:
        return all(column.kind == "numbers" for column in self.columns)

    def gives_index(self, method: str) -> bool:
        """Whether the method's output is an index into the classes."""
        return method == "predict" and self.has_labels and self.outputs[method].width == 1

    @property
    def has_labels(self) -> bool:
        return is_classifier(self.model) or is_outlier_detector(self.model)

    @property
    def classes(self) -> np.ndarray:
        return self.model.classes_ if is_classifier(self.model) else np.array([-1, 1])

    def marking_unknown(self) -> "Program":
        """Return the program whose label is `UNKNOWN` where a classifier rejects the row."""
        if self.marks_unknown or not (
            is_classifier(self.model) and "score_samples" in self.outputs
        ):
            return self
        is_known = graph.apply("greater", self.outputs["score_samples"], 0)
        label = graph.apply("where", is_known, self.outputs["predict"], UNKNOWN)
        return replace(self, outputs=self.outputs | {"predict": label}, marks_unknown=True)

    def only(self, *methods: str) -> "Program":
        return replace(self, outputs={method: self.outputs[method] for method in methods})

    def nodes(self, *ops: str) -> list[Node]:
        return [node for node in graph.walk(self.outputs.values()) if node.op in ops]

    @property
    def matched(self) -> dict[int, Node]:
        """By position, the columns whose strings are matched to categories that look the same."""
        return {node["position"]: node for node in self.nodes("strings") if node["known"]}

    def cells(self, X: Any) -> list[np.ndarray]:
        """Return each column of rows like the sample's: floats, strings, or int64 seconds."""
        if not hasattr(X, "columns"):
            X = X.toarray() if sparse.issparse(X) else X
            parts = list(X.reshape(len(X), -1).T)
        else:
            parts = [part for _, part in X.items()]
        cells = [_cells(part, column) for part, column in zip(parts, self.columns, strict=True)]
        for at, node in self.matched.items():  # an export may leave an odd spelling to its caller
            cells[at] = respelled(cells[at], node["known"])
        return cells


def program_of(model: Any, X_sample: Any) -> Program:
    """Lower a fitted model, for rows like those of `X_sample`."""
    check_is_fitted(model)
    if hasattr(model, "cut"):  # from jointfit fit --window, whose caller has the windows
        program = program_of(model.estimator_, model.encode(X_sample))
        return replace(program, channels=tuple(model.kinds))
    X = _rows(X_sample)
    if X.ndim > 2:
        return replace(_program(model, X.reshape(len(X), -1)), row_shape=X.shape[1:])
    if hasattr(model, "_typed") and hasattr(X, "columns"):
        X = X.rename(columns=str).assign(**model._typed(X).set_axis(X.index))
    while True:
        try:
            return _program(model, X)
        except UnreadError as error:
            if not hasattr(X, "columns"):
                raise ValueError(
                    "The model reads a table. Pass X_sample as a data frame."
                ) from None
            X, labels = X.copy(), {str(label): label for label in X.columns}
            for name, parse in error.args[0].items():
                X[labels[name]] = parse(X[labels[name]])


def _program(model: Any, X: Any) -> Program:
    if X.ndim == 1:
        columns = [Column("X", "strings", object)]
    elif hasattr(X, "columns"):
        columns = [_column(str(name), part.dtype) for name, part in X.items()]
    else:
        columns = [_column(f"x{at}", X.dtype) for at in range(X.shape[1])]
    _check_columns(model, X, columns)
    lowered = lower(model, _sources(X, columns))
    outputs = {}
    for method in METHODS:
        if method in lowered and hasattr(model, method):
            try:
                outputs[method] = matrix(lowered[method])
            except UnsupportedError:  # a transform that passes strings on
                continue
    outputs = {method: node for method, node in outputs.items() if node.width}
    if not outputs:
        raise ValueError(f"{type(model).__name__} has no numeric output to export.")
    has_coordinates = lowered.get("has_coordinates", True)
    return Program(model, X, columns, outputs, has_coordinates)


def _rows(X: Any) -> Any:
    X = as_pandas(X)
    X = sparse.csr_array(X) if sparse.issparse(X) else X if hasattr(X, "columns") else np.asarray(X)
    if not X.ndim or not X.shape[0] or (X.ndim == 1 and X.dtype.kind not in "OUT"):
        raise ValueError(f"X_sample has shape {X.shape}. Pass some rows, as predict takes them.")
    X = X[: max(min(MOST_ROWS, MOST_CELLS // max(X.shape[1:], default=1)), 1)]
    if X.ndim > 1 and not hasattr(X, "columns") and X.dtype.kind not in "biuf":
        X = import_module("pandas").DataFrame(X)
    if hasattr(X, "columns"):
        return X.infer_objects()
    return X.astype(object) if X.ndim == 1 else X


def _column(name: str, dtype: Any) -> Column:
    if dtype.kind in "biuf":
        return Column(name, "numbers", np.result_type(getattr(dtype, "numpy_dtype", dtype), "f"))
    return Column(name, "dates", np.int64) if dtype.kind == "M" else Column(name, "strings", object)


def _check_columns(model: Any, X: Any, columns: list[Column]) -> None:
    names, given = getattr(model, "feature_names_in_", None), {column.name for column in columns}
    if names is not None and hasattr(X, "columns"):
        if absent := [name for name in names if name not in given]:
            raise ValueError(f"X_sample lacks the column {absent[0]!r}. Pass what predict takes.")
    elif X.ndim > 1 and (width := getattr(model, "n_features_in_", len(columns))) != len(columns):
        raise ValueError(f"X_sample has {len(columns)} columns, but the model takes {width}.")


def _sources(X: Any, columns: list[Column]) -> Data:
    dtypes = [*X.dtypes] if hasattr(X, "columns") else [X.dtype] * len(columns)
    singles = [dtype == np.float32 for dtype in dtypes]
    is_sparse = sparse.issparse(X)
    numbers = Node("numbers", len(columns), (), {}, all(singles), is_sparse, True, is_sparse)
    if X.ndim > 1 and not hasattr(X, "columns"):
        return numbers
    frame = {}
    for at, (name, kind, _) in enumerate(columns):
        if kind == "numbers":
            number = graph.take(numbers, [at])
            narrow = is_narrow(dtypes[at])
            frame[name] = (
                number if number is numbers else replace(number, single=singles[at], narrow=narrow)
            )
        else:
            frame[name] = Node(
                kind, 1, (), {"position": at, "gaps": (), "known": (), "renamed": {}}
            )
    return frame


def is_narrow(dtype: Any) -> bool:
    """Whether NumPy joins a column of this type with float32 as float32."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 2


def _cells(part: Any, column: Column) -> np.ndarray:
    if column.kind == "strings":
        return np.array(["" if is_gap(cell) else str(cell) for cell in part], object)
    if column.kind == "dates":
        return np.asarray(part, "datetime64[s]").astype(np.int64)
    if hasattr(part, "to_numpy"):
        return part.to_numpy(column.dtype, na_value=np.nan)
    return part.astype(column.dtype)
