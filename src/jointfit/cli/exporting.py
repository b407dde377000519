"""``jointfit export``."""

from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer

from jointfit.cli.failures import blaming, printable
from jointfit.cli.inputs import features, first_step, read_for
from jointfit.cli.options import Dialect, ModelSource
from jointfit.export import c
from jointfit.export.c.arduino import library
from jointfit.export.disclosure import disclosures
from jointfit.export.program import program_of
from jointfit.features.tables.readers import Calendar, Reader
from jointfit.integer.budget import CHIPS, as_budget
from jointfit.io.atomic import replacing
from jointfit.io.table_model import TableModel
from jointfit.io.window_model import WindowModel

MADE_UP_ROWS = 200
SECONDS_A_DAY = 86_400


def run(
    source: ModelSource, output: Path, sample: Path | None, dialect: Dialect, name: str | None
) -> None:
    """Write C if it has a `name`, and otherwise ONNX."""
    model = source.load()
    with blaming(source.path, "the export failed"):
        if sample is None:
            X = _made_up(model, np.float32 if name is None else np.float64)
        else:
            X = features(model, read_for(model, sample, dialect))
        if isinstance(model, TableModel) and not isinstance(model, WindowModel):
            X = model._typed(X)
        files, is_checked, notes = (
            _as_onnx(model, X, output) if name is None else _as_c(model, X, output, name)
        )
    for path, content in files.items():
        with replacing(path) as stream:
            stream.write(content)
    verdict = f", which matches the model on {sample or 'made-up rows'}" if is_checked else ""
    click.echo(f"Saved {' with '.join(map(str, files))}{verdict}.")
    if isinstance(model, WindowModel):
        channels = printable(", ".join(model.kinds))
        notes.insert(0, f"A window is {model.length} samples of {channels}, in that order.")
    for note in notes:
        click.echo(f"  {note}")
    for sentence in disclosures(model):
        click.echo(sentence)


def _as_onnx(model: Any, X: Any, output: Path) -> tuple[dict[Path, bytes], bool, list[str]]:
    from onnx import TensorProto

    from jointfit.export.onnx import export

    result, notes = export(program_of(model, X)), []
    for title, tensors in ("input", result.graph.input), ("output", result.graph.output):
        for tensor in tensors:
            kind = tensor.type.tensor_type
            shape = ", ".join(str(axis.dim_param or axis.dim_value) for axis in kind.shape.dim)
            dtype = TensorProto.DataType.Name(kind.elem_type).lower()
            notes.append(f"{title:<8}{printable(tensor.name)}: {dtype} ({shape})")
    return {output: result.SerializeToString()}, True, notes


def _as_c(model: Any, X: Any, output: Path, name: str) -> tuple[dict[Path, bytes], bool, list[str]]:
    source = c.Source(program_of(model, X), name)
    if output.suffix.lower() == ".zip":
        files = {output: library(source, output.stem)}
    elif output.suffix.lower() == ".c":
        header, code = source.pair(output.with_suffix(".h").name)
        files = {output: code.encode(), output.with_suffix(".h"): header.encode()}
    else:
        files = {output: source.single_header().encode()}
    budget = as_budget(getattr(getattr(model, "estimator_", model), "budget", None))
    chip = budget.chip if budget else CHIPS[0]
    notes = [f"{source.signature(method)};" for method in (*source.methods, "self_test")]
    notes += [f"{source.finder_signature(at)};" for at in source.matched]
    notes.append(f"On {chip}, at most {source.cost(chip)}")
    return files, c.verify(source), notes


def _made_up(model: Any, dtype: type) -> Any:
    """Draw rows like those that the model's first step has seen, as far as it remembers them."""
    random, names = np.random.default_rng(0), getattr(model, "feature_names_in_", None)
    if isinstance(model, WindowModel):
        X = model.made_up(MADE_UP_ROWS, random)
        return X.astype(dtype) if X.dtype.kind == "f" else X
    if isinstance(model, TableModel):
        columns: dict[str, np.ndarray] = {}
        for _, step, chosen in model.encoder_.transformers_:
            if len(chosen) and step != "drop":
                drawn = _draw(step, random).reshape(MADE_UP_ROWS, -1)
                columns = dict(zip(np.atleast_1d(chosen).tolist(), drawn.T, strict=True)) | columns
        # A text in which no word recurs has no step.
        return pd.DataFrame(dict.fromkeys(model.kinds, "") | columns)
    step = first_step(model)
    if isinstance(step, ColumnTransformer) or hasattr(step, "categories_"):
        raise ValueError("The kinds of its columns are not known. Pass a table as --sample.")
    drawn = _draw(model, random)
    drawn = drawn if drawn.dtype == object else drawn.astype(dtype)
    return drawn if names is None else pd.DataFrame(drawn, columns=names)


def _draw(model: Any, random: np.random.Generator) -> np.ndarray:
    reader = step = first_step(model)
    if isinstance(reader, Reader):  # it has learned nothing, unlike any step after it
        _, *later = getattr(model, "_steps", None) or model.steps
        if isinstance(reader, Calendar) and not later:
            return random.integers(2**31, size=MADE_UP_ROWS).astype("datetime64[s]")
        step = later[0][1]
    if (terms := getattr(step, "vocabulary_", getattr(step, "terms_", None))) is not None:
        words = random.choice([*terms], (MADE_UP_ROWS, 8))
        return np.array([" ".join(row).capitalize() for row in words], object)
    if hasattr(step, "categories_"):
        X = np.column_stack([random.choice(known, MADE_UP_ROWS) for known in step.categories_])
    elif hasattr(step, "shift_"):
        shape = MADE_UP_ROWS, step.n_features_in_
        X, scaled = random.integers(2, size=shape).astype(float), step.sources_[: len(step.shift_)]
        X[:, scaled] = (
            random.standard_normal(X[:, scaled].shape) / step.step + step.shift_
        ) / step.factor_
    elif getattr(step, "var_", None) is not None:
        X = np.nan_to_num(
            random.normal(step.mean_, np.sqrt(step.var_), (MADE_UP_ROWS, len(step.var_)))
        )
    else:
        X = random.standard_normal((MADE_UP_ROWS, step.n_features_in_))
        X += getattr(step, "statistics_", 0)
    if isinstance(reader, Calendar):  # the first part is the trend, in days
        return (np.nan_to_num(X[:, 0]) * SECONDS_A_DAY).astype(np.int64).astype("datetime64[s]")
    return X
