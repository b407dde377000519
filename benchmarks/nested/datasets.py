"""The data sets of the nested benchmarks. `docs/benchmarks.md` lists their sources."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

TEXTS = {
    "clinc150": "clinc150",
    "languages": "text/language_word_pairs",
    "thai": "text/thai_sentiment",
    "brands": "text/brand_names",
}


class Split(NamedTuple):
    X: Any
    X_test: Any
    y: np.ndarray
    y_test: np.ndarray

    @property
    def classify(self) -> bool:
        return self.y.dtype.kind != "f"

    def error(self, model: Any) -> float:
        """Test error in %: misclassified rows, or squared error over the targets' variance."""
        predicted = model.predict(self.X_test)
        if self.classify:
            return 100 * float(np.mean(predicted != self.y_test))
        return 100 * float(np.mean((predicted - self.y_test) ** 2))


def load(folder: Path, name: str, seed: int = 0) -> Split:
    """Return the data's own split or, if it has none, a random one. Targets are standardised."""
    if name in ("usps", "letter", "pendigits"):
        file = np.load(folder / f"{name}.npz")
        return Split(file["X_train"], file["X_test"], file["y_train"], file["y_test"])
    if name in TEXTS:
        table = pd.read_csv(folder / f"{TEXTS[name]}.csv.gz", keep_default_na=False)
        train, test = table[table.split == "train"], table[table.split == "test"]
        return Split(train.text, test.text, train.label.to_numpy(), test.label.to_numpy())
    X, y = _whole(folder, name)
    is_real = y.dtype.kind == "f"
    share = 0.2 if name == "sarcos" else 0.3
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=share, random_state=seed, stratify=None if is_real else y
    )
    if is_real:
        y, y_test = ((part - y.mean(axis=0)) / y.std(axis=0) for part in (y, y_test))
    return Split(X, X_test, y, y_test)


def _whole(folder: Path, name: str) -> tuple[Any, np.ndarray]:
    if name in ("wine", "breast_cancer", "digits", "diabetes"):
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    if name == "rare_digit":
        X, y = datasets.load_digits(return_X_y=True)
        return X, y == 8
    if name == "credit":
        table = pd.read_csv(folder / "credit_data.csv", index_col="rownames")
        return table.drop(columns="Status"), table.Status.to_numpy(str)
    if name == "penguins":
        table = pd.read_csv(folder / "penguins.csv")
        return table.drop(columns="species"), table.species.to_numpy(str)
    file = np.load(folder / f"{name}.npz")
    return file["X"], file["y"]


def preparation(name: str) -> list[Any]:
    """Return the steps that a user would put before a reducer."""
    if name in ("usps", "coil20", "digits", "rare_digit"):  # pixels share one unit
        return []
    if name not in ("credit", "penguins"):
        return [StandardScaler()]
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return [
        make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
    ]
