"""The first words of a codebook, found without targets in a sample of rows."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from jointfit.maps.words import SparseCodes
from jointfit.rows import Array
from jointfit.solvers.centers import mean_squared_distance

LLOYD_STEPS, DICTIONARY_STEPS = 30, 20


def k_means(X: Array, weight: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, float]:
    """Return `count` centres, and a positive mean squared distance to the nearest."""
    if X.shape[0] < count:
        raise ValueError(
            f"n_words={count} is more than the n_samples={X.shape[0]} rows or windows that there "
            "are to learn from. Use fewer words."
        )
    if sparse.issparse(X):
        X = sparse.csr_array(
            (X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape
        )
    model = KMeans(count, n_init=1, max_iter=LLOYD_STEPS, random_state=seed)
    # With few distinct rows some words coincide, which does no harm. Threads would add up their
    # sums in any order.
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        threadpool_limits(1, "openmp"),
    ):
        model.fit(X, sample_weight=weight)
    least = 1e-3 * mean_squared_distance(X, weight)
    return model.cluster_centers_.astype(np.float64), max(
        model.inertia_ / weight.sum(), least
    ) or 1.0


def learn_dictionary(X: Array, weight: np.ndarray, coder: SparseCodes) -> np.ndarray:
    """From the coder's words on, alternate sparse codes with a least-squares step on each word."""
    words = coder.words.copy()
    for _ in range(DICTIONARY_STEPS):
        words /= np.maximum(np.linalg.norm(words, axis=1, keepdims=True), 1e-12)
        codes = SparseCodes(words, coder.origin, coder.alpha)(X)
        weighted = weight[:, None] * codes
        gram, cross = weighted.T @ codes, (X.T @ weighted).T
        for j in np.flatnonzero(gram.diagonal()):
            word = cross[j] - gram[j] @ words + gram[j, j] * words[j]
            words[j] = word / np.linalg.norm(word)
    return words
