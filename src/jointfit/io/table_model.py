"""A model with the encoding of a table's columns in front of it."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from jointfit.estimators.rules import tree_rules
from jointfit.features.scaler import CoarseScaler
from jointfit.features.table import TableColumns
from jointfit.features.tables.encoder import Feature, table_encoder
from jointfit.features.tables.frames import as_pandas
from jointfit.features.tables.kinds import Kind
from jointfit.features.tables.words import Notation
from jointfit.io.cells import MISSING, Cells
from jointfit.io.table import Table


def _delegate(method: str) -> Any:
    def call(model: "TableModel", X: Any) -> Any:
        return getattr(model.estimator_, method)(model.encode(X))

    call.__name__, call.__doc__ = method, f"Encode the columns of X, and call `{method}` on them."
    return available_if(lambda model: hasattr(model.estimator_, method))(call)


class TableModel(BaseEstimator):
    """What ``jointfit fit`` saves. Its methods take a data frame, and match columns by name.

    Parameters
    ----------
    estimator : estimator
    kinds : dict
        The kind of each feature column, by name: "number", "date", "category" or "text".
    targets : tuple of str
    missing : tuple of str
        The spellings of a missing cell, beside the empty one.
    scale : bool or None
        Whether numbers are standardised. None: they are, unless the estimator picks its own steps
        and so decides for itself, as it always does under a budget.
    vectorizer : estimator or None
        Encodes each text column. None: TF-IDF of words and their parts.
    notations : dict or None
        By name, the `Notation` of columns whose numbers or dates are not written plainly.

    Attributes
    ----------
    encoder_ : ColumnTransformer
    estimator_ : estimator
        Fitted to the output of `encode`.
    """

    # Which rows of which table `jointfit fit` held out, and the scores on them.
    _held_out: dict[str, Any] | None = None
    # What it judged the model by, beside the usual score.
    _rare_class: str | None = None
    _metric: str | None = None
    # Models in older files learned a duration as the bare count that Parquet stores.
    _reads_seconds = False
    # What the estimator's rows are, in messages.
    _examples = "rows"

    def __init__(
        self,
        estimator: Any,
        kinds: dict[str, Kind],
        targets: tuple[str, ...] = (),
        *,
        missing: tuple[str, ...] = MISSING,
        scale: bool | None = None,
        vectorizer: Any = None,
        notations: dict[str, Notation] | None = None,
    ) -> None:
        self.estimator = estimator
        self.kinds = kinds
        self.targets = targets
        self.missing = missing
        self.scale = scale
        self.vectorizer = vectorizer
        self.notations = notations

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the encoding of the columns, then the estimator, whose `fit` gets `params`."""
        self._reads_seconds = True
        frame = self._frame(X, {})
        columns = [Feature(name, name, kind, Notation()) for name, kind in self.kinds.items()]
        estimator = self.estimator_ = clone(self.estimator)
        is_limited = getattr(estimator, "budget", None) is not None
        is_chosen = hasattr(estimator, "budget") and estimator.steps is None
        scale = self.scale is not False
        if (
            is_chosen
            and self.vectorizer is None
            and (is_limited or self.scale is None or estimator._false_alarms)
        ):
            table = TableColumns(columns, "The table's columns are encoded by their kinds", True)
            self.encoder_ = estimator._fit_behind(table, frame, y, **params)
            return self
        small = CoarseScaler(scaling="own" if scale else "none", gaps="fill")
        dense = not get_tags(estimator).input_tags.sparse
        encoder = partial(
            table_encoder,
            frame,
            columns,
            is_read=True,
            scale=scale,
            dense=dense,
            vectorizer=self.vectorizer,
        )
        self.encoder_ = encoder(scaling=[small] if is_limited else None)
        if is_limited:
            # Integers scale the columns as they read them, which needs the scaler on its own.
            is_dense = not (self.encoder_.sparse_threshold or self._named("text"))
            steps = [encoder(scaling=[]), small] if is_dense else [self.encoder_]
            self.encoder_ = estimator._fit_behind(steps, frame, y, **params)
        else:
            estimator.fit(self.encoder_.fit_transform(frame), y, **params)
        return self

    def encode(self, X: Any) -> Any:
        """Return the features that the estimator sees."""
        return self.encoder_.transform(self._typed(X))

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    decision_function = _delegate("decision_function")
    transform = _delegate("transform")
    score_samples = _delegate("score_samples")
    is_known = _delegate("is_known")

    @available_if(lambda model: hasattr(model.estimator_, "predict_top_k"))
    def predict_top_k(self, X: Any, k: int) -> np.ndarray:
        """Encode the columns of X, and return each row's `k` most probable classes."""
        return self.estimator_.predict_top_k(self.encode(X), k)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the estimator's own score."""
        return float(self.estimator_.score(self.encode(X), y))

    @available_if(lambda model: hasattr(model.estimator_, "explain"))
    def explain(self) -> str:
        """Return the estimator's account of its fit."""
        return str(self.estimator_.explain())

    @available_if(lambda model: hasattr(model.estimator_, "rules"))
    def rules(self) -> str:
        """Return the estimator's final tree as text, in the table's columns and units."""
        return tree_rules(self.estimator_, [self.encoder_])

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.encoder_.feature_names_in_

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def _named(self, kind: Kind) -> list[str]:
        return [name for name, other in self.kinds.items() if other == kind]

    def _categories(self) -> dict[str, np.ndarray]:
        if not (names := self._named("category")):
            return {}
        known = self.encoder_.named_transformers_["category"].categories_
        return dict(zip(names, known, strict=True))

    def _encode_quietly(self, X: Any) -> Any:
        """The same as `encode`, without a warning of new categories."""
        return self.encoder_.transform(self._frame(X, self._categories()))

    def _cells(self, X: Any) -> Cells:
        return X if isinstance(X, Cells) else Cells(_as_table(X), missing=self.missing)

    def _typed(self, X: Any) -> pd.DataFrame:
        """Return what the fitted encoder takes."""
        return self._frame(X, self._categories(), warn=True)

    def _frame(self, X: Any, known: dict[str, np.ndarray], *, warn: bool = False) -> pd.DataFrame:
        """Return the feature columns, as floats, datetime64 and strings."""
        cells = self._cells(X)
        if not self._reads_seconds:  # a frame's durations have no such count, and are refused
            cells = _with_durations_as(_counts if cells is X else lambda c: c.astype(str), cells)
        columns = {}
        for name, kind in self.kinds.items():
            notation = (self.notations or {}).get(name, Notation())
            if kind == "number":
                columns[name] = pd.Series(cells.numbers(name, notation))
            elif kind == "date":
                columns[name] = pd.Series(cells.dates(name, notation))
            elif kind == "text":
                columns[name] = pd.Series(cells.strings(name), dtype=object)
            else:
                categories = cells.categories(name, known.get(name, ()))
                columns[name] = pd.Series(categories, dtype=object)
                if warn:
                    cells.warn_of_new(name, categories, known[name])
        return pd.DataFrame(columns)


def _counts(durations: np.ndarray) -> np.ndarray:
    return np.where(np.isnat(durations), np.nan, durations.astype(np.int64))


def _with_durations_as(convert: Any, cells: Cells) -> Cells:
    columns = [convert(one) if one.dtype.kind == "m" else one for one in cells.table.columns]
    return replace(cells, table=replace(cells.table, columns=columns))


def _as_table(X: Any) -> Table:
    frame = pd.DataFrame(as_pandas(X))
    columns = [column.to_numpy() for _, column in frame.items()]
    return Table("X", [*map(str, frame.columns)], columns, np.arange(len(frame)))
