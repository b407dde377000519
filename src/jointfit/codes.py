"""Binary codes for search: packing them, and scoring them by the neighbours that they find."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_scalar, gen_batches

from jointfit.rows import check_weights
from jointfit.stages import Binary

__all__ = ["neighbor_precision", "pack_bits"]

_MOST_NEIGHBORS = 50
_MOST_DISTANCES = 2**24


def pack_bits(codes: Any) -> np.ndarray:
    """Pack codes into the bytes that a faiss binary index takes.

    Parameters
    ----------
    codes : array-like of shape (n_samples, n_bits)
        Zeros and ones, as `transform` returns them.

    Returns
    -------
    ndarray of uint8, of shape (n_samples, ceil(n_bits / 8))
        The first bit is the lowest of the first byte, and zeros fill the last byte.
    """
    return np.packbits(_as_bits(codes), axis=1, bitorder="little")


def neighbor_precision(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    n_neighbors: int | None = None,
    database: Any = None,
    sample_weight: Any = None,
) -> float:
    """Return the share of the rows nearest in Hamming distance that are Euclidean neighbours.

    It is a scorer: pass ``scoring=neighbor_precision``, or a `functools.partial` of it. Rows that
    tie in Hamming distance count as if they were drawn at random.

    Parameters
    ----------
    estimator : estimator
        Its `transform` gives the codes. A pipeline is read up to its last `Binary`, if it has one.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The queries.
    y : ignored
    n_neighbors : int, default=None
        How many rows are neighbours, and how many are retrieved. None: 50, or a tenth of the
        rows searched if that is fewer.
    database : array-like or sparse matrix of shape (n_rows, n_features), default=None
        The rows to search. None: each query searches the other queries.
    sample_weight : array-like of shape (n_samples,), default=None
        The queries' weights.

    Returns
    -------
    float
    """
    encode = _encoder(estimator).transform
    queries = _signs(encode(X))
    searched = queries if database is None else _signs(encode(database))
    weight, available = (
        check_weights(sample_weight, len(queries)),
        len(searched) - (database is None),
    )
    if n_neighbors is None:
        n_neighbors = min(max(available // 10, 1), _MOST_NEIGHBORS)
    count = check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1, max_val=available)
    finder = NearestNeighbors(n_neighbors=count).fit(X if database is None else database)
    nearest = finder.kneighbors(None if database is None else X, return_distance=False)
    found = np.empty(len(queries))
    for batch in gen_batches(len(queries), max(_MOST_DISTANCES // len(searched), 1)):
        distances = -queries[batch] @ searched.T
        if database is None:
            np.fill_diagonal(distances[:, batch], np.inf)
        radius = np.partition(distances, count - 1, axis=1)[:, count - 1, None]
        chance = (count - np.sum(distances < radius, axis=1)) / np.sum(distances == radius, axis=1)
        true = np.take_along_axis(distances, nearest[batch], axis=1)
        found[batch] = np.sum(true < radius, axis=1) + chance * np.sum(true == radius, axis=1)
    return float(np.average(found, weights=weight) / count)


def _encoder(estimator: Any) -> Any:
    if not isinstance(estimator, Pipeline):
        return estimator
    steps = [getattr(step, "estimator", step) for _, step in estimator.steps]  # they may be frozen
    ends = [index + 1 for index, step in enumerate(steps) if isinstance(step, Binary)]
    return estimator[: ends[-1]] if ends else estimator


def _as_bits(codes: Any) -> np.ndarray:
    codes = check_array(codes, input_name="codes")
    if not np.isin(codes, (0, 1)).all():
        raise ValueError(
            "Codes must be zeros and ones. Use a chain with a Binary stage, and leave output_step "
            "unset or name that stage."
        )
    return np.ascontiguousarray(codes, dtype=bool)


def _signs(codes: Any) -> np.ndarray:
    return 2 * _as_bits(codes).astype(np.float32) - 1
