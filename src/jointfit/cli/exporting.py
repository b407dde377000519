"""``jointfit export``."""

from pathlib import Path
from typing import Any

import click
import numpy as np
import onnx
import pandas as pd
from sklearn.compose import ColumnTransformer

from jointfit.cli.failures import blaming, printable
from jointfit.cli.inputs import features, first_step, read_for
from jointfit.cli.options import Dialect, ModelSource
from jointfit.io.atomic import replacing
from jointfit.io.onnx import to_onnx
from jointfit.io.table_model import TableModel

MADE_UP_ROWS = 200


def run(source: ModelSource, output: Path, sample: Path | None, dialect: Dialect) -> None:
    model = source.load()
    with blaming(source.path, "the export failed"):
        if sample is None:
            X = _made_up(model, np.random.default_rng(0))
        else:
            X = features(model, read_for(model, sample, dialect))
        if isinstance(model, TableModel):
            X = model._typed(X)
        result = to_onnx(model, X)
    with replacing(output) as stream:
        stream.write(result.SerializeToString())
    click.echo(f"Saved {output}, which matches the model on {sample or 'made-up rows'}.")
    for title, tensors in ("input", result.graph.input), ("output", result.graph.output):
        for tensor in tensors:
            kind = tensor.type.tensor_type
            shape = ", ".join(str(axis.dim_param or axis.dim_value) for axis in kind.shape.dim)
            dtype = onnx.TensorProto.DataType.Name(kind.elem_type).lower()
            click.echo(f"  {title:<8}{printable(tensor.name)}: {dtype} ({shape})")


def _made_up(model: Any, random: np.random.Generator) -> Any:
    """Draw rows like those that the model's first step has seen, as far as it remembers them."""
    if isinstance(model, TableModel):
        columns: dict[str, np.ndarray] = {}
        for _, step, names in model.encoder_.transformers_:
            if len(names):
                drawn = _draw(first_step(step), random).reshape(MADE_UP_ROWS, -1)
                columns |= dict(zip(np.atleast_1d(names).tolist(), drawn.T, strict=True))
        return pd.DataFrame(columns)
    step = first_step(model)
    if isinstance(step, ColumnTransformer) or hasattr(step, "categories_"):
        raise ValueError("The kinds of its columns are not known. Pass a table as --sample.")
    drawn, names = _draw(step, random), getattr(model, "feature_names_in_", None)
    drawn = drawn if drawn.dtype == object else drawn.astype(np.float32)
    return drawn if names is None else pd.DataFrame(drawn, columns=names)


def _draw(step: Any, random: np.random.Generator) -> np.ndarray:
    if hasattr(step, "vocabulary_"):
        words = random.choice([*step.vocabulary_], (MADE_UP_ROWS, 8))
        return np.array([" ".join(row).capitalize() for row in words], object)
    if hasattr(step, "categories_"):
        return np.column_stack([random.choice(known, MADE_UP_ROWS) for known in step.categories_])
    X = random.standard_normal((MADE_UP_ROWS, step.n_features_in_))
    if getattr(step, "var_", None) is not None:
        return np.nan_to_num(step.mean_ + X * np.sqrt(step.var_))
    return X + getattr(step, "statistics_", 0)
