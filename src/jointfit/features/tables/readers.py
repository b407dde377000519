"""The first step for each kind of column. They hold parameters only, and learn nothing."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, _safe_indexing

from jointfit.features.tables.categories import respelled
from jointfit.features.tables.dates import calendar_part, read_dates
from jointfit.features.tables.frames import as_pandas
from jointfit.features.tables.numerals import read_numbers
from jointfit.features.tables.words import Notation, spelling


class Reader(TransformerMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        self.n_features_in_ = np.shape(X)[1] if np.ndim(X) == 2 else 1
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags


class Strings(OneToOneFeatureMixin, Reader):
    """Gives the cells of one or more columns as strings, in which a missing cell is empty."""

    def transform(self, X: Any) -> np.ndarray:
        return np.frompyfunc(spelling, 1, 1)(np.asarray(as_pandas(X), dtype=object))


class Categories(Strings):
    """Gives columns as strings, spelt as the `known` categories of each column where they match."""

    def __init__(self, known: tuple[tuple[str, ...], ...]) -> None:
        self.known = known

    def transform(self, X: Any) -> np.ndarray:
        return np.column_stack([*map(respelled, super().transform(X).T, self.known)])


class Numbers(OneToOneFeatureMixin, Reader):
    """Gives columns as floats. `names` and `notations` have an entry for each column."""

    def __init__(self, names: tuple[str, ...], notations: tuple[Notation, ...]) -> None:
        self.names = names
        self.notations = notations

    def transform(self, X: Any) -> np.ndarray:
        X, columns = as_pandas(X), []
        for at, (name, notation) in enumerate(zip(self.names, self.notations, strict=True)):
            values, wrong = read_numbers(column := _safe_indexing(X, at, axis=1), notation)
            what = f"a finite number in {notation.unit}" if notation.unit else "a finite number"
            _refuse(name, column, wrong, what, "pandas.to_numeric")
            columns.append(values)
        return np.column_stack(columns)


class Calendar(Reader):
    """Gives some `parts` of one column of dates, as `dates.calendar_part` defines them."""

    def __init__(self, name: str, parts: tuple[str, ...], date_format: str = "") -> None:
        self.name = name
        self.parts = parts
        self.date_format = date_format

    def transform(self, X: Any) -> np.ndarray:
        column = _safe_indexing(as_pandas(X), 0, axis=1)
        dates, wrong = read_dates(column, self.date_format)
        _refuse(self.name, column, wrong, "a date with one clear reading", "pandas.to_datetime")
        return np.column_stack([calendar_part(dates, part) for part in self.parts])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"{self.name}_{part}" for part in self.parts], object)


def _refuse(name: str, column: Any, wrong: np.ndarray, what: str, converter: str) -> None:
    if wrong.any():
        cell = spelling(np.asarray(column, dtype=object)[wrong.argmax()])
        raise ValueError(
            f"Column {name!r} holds {cell[:40]!r}, which is not {what}. Correct the cell, convert "
            f"the column with {converter}, or give it the dtype 'category' if that is what it is."
        )
