"""A matrix of numbers, dense or sparse."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from jointfit.features.base import Features, FittedFeatures, View
from jointfit.features.column_stats import ColumnStats
from jointfit.features.scaler import AS_IS, RULES, CoarseScaler
from jointfit.steps import named

# Columns may share a scale if their spreads are within this ratio, and their means this near.
LIKE_SPREADS, LIKE_MEANS = 3.0, 8.0
# A sparse matrix of at most this many columns, or this full, is read as a dense one.
MOST_DENSIFIED, FULL_SHARE = 100, 0.3
# The bits of a column's factor, shift and bounds.
SCALER_BITS = 16


class NumericFeatures(Features):
    """`reader` gives the matrix. Gaps are filled if it has any, or with `fills`."""

    def __init__(self, reader: FittedFeatures, fills: bool = False, description: str = "") -> None:
        self.reader, self._blank = reader, CoarseScaler()
        self._X = X = validate_data(self._blank, reader.X, ensure_all_finite="allow-nan", **RULES)
        self._densifies = sparse.issparse(X) and (
            X.shape[1] <= MOST_DENSIFIED or X.nnz > FULL_SHARE * X.shape[0] * X.shape[1]
        )
        self._stats = ColumnStats.of(X, dense=self._densifies)
        self._gaps = "fill" if fills or np.isnan(X.sum()) else "refuse"
        self._scaled: dict[View, tuple[CoarseScaler, Any]] = {}
        self.scalings = _sparse_scalings(X) if self._stats.is_sparse else _scalings(self._stats)
        self.description = description or "X holds numbers"

    @property
    def columns(self) -> Any:
        return self._all(View(self.scalings[0]))[1]

    @cached_property
    def column_bytes(self) -> float:
        kinds = self._all(View(self.scalings[0]))[0].kinds_
        is_scaled = self.scalings[0] != "shared" and np.mean(kinds < AS_IS)
        return (self._X.shape[1].bit_length() + SCALER_BITS * is_scaled) / 8

    def offers(self, view: View) -> bool:
        # Trees are worth making columns dense for where some are full, as numbers beside words are.
        return not (view.dense and self._stats.is_sparse) or has_full_columns(self._X)

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        ids = self._all(View(self.scalings[0]))[0]._ids
        ids = ids if kept is None else ids[kept]
        if view.dense and self._stats.is_sparse:
            return densified(self.reader.X, ids, view, self._gaps)
        scaler, X = self._all(view)
        if kept is not None:
            outputs = np.flatnonzero(np.isin(scaler._ids, ids))
            scaler, X = scaler._keeping(outputs), X[:, outputs]
        return FittedFeatures(named([scaler]), X)

    def _all(self, view: View) -> tuple[CoarseScaler, Any]:
        view = view._replace(clip=view.clip and not self._stats.is_sparse, dense=self._densifies)
        view = view._replace(exact_log=view.exact_log or view.scaling != "log")
        if view not in self._scaled:
            options = {name: getattr(view, name) for name in View._fields[:4]}
            scaler = CoarseScaler(gaps=self._gaps, **options)
            scaler.set_output(transform="default").__dict__.update(
                {k: v for k, v in vars(self._blank).items() if k.endswith("_")}
            )
            X = scaler._fit_to(self._stats)._of_checked(self._X)
            self._scaled[view] = scaler, X.astype(np.float32, copy=False)
        return self._scaled[view]


def densified(X: Any, columns: np.ndarray, view: View, gaps: str = "refuse") -> FittedFeatures:
    scaler = CoarseScaler(columns.tolist(), clip=view.clip, gaps=gaps, dense=True).set_output(
        transform="default"
    )
    return FittedFeatures(named([scaler]), scaler.fit_transform(X).astype(np.float32))


def has_full_columns(X: Any) -> bool:
    return bool(np.bincount(X.indices).max(initial=0) > X.shape[0] / 2)


def _scalings(stats: ColumnStats) -> tuple[str, ...]:
    own = ("log",) if stats.logged.gain.any() else ("own",)
    live = stats.take(np.flatnonzero(stats.varies))
    if live.is_flag.all() or np.ptp(live.mean) > LIKE_MEANS * live.spread.max():
        return own
    if live.spread.max() < LIKE_SPREADS * live.spread.min():
        return ("shared", "log") if own == ("log",) else ("shared",)
    # Scaling would blow up those pixels or counts that are nearly always the same.
    span = live.high - live.low
    return ("shared", *own) if np.median(span) >= span.max() / 2 else own


def _sparse_scalings(X: Any) -> tuple[str, ...]:
    """Word weights and standardised columns stay, since scaling would blow up the rare ones."""
    sizes = abs(X.data[~np.isnan(X.data)])
    return ("none", "own") if not sizes.size or 0.1 < sizes.max() < 30 else ("own",)
