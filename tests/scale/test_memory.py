import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from jointfit import GaugeClassifier, JointClassifier, TraceNormClassifier
from jointfit.gauges import L1
from jointfit.rows import footprint, places
from jointfit.stages import RBF, Dense, Linear


def low_rank():
    return TraceNormClassifier(alpha_ratio=0.7, random_state=0)


def chain():
    steps = [StandardScaler(), Linear(1), LogisticRegression()]
    return JointClassifier(steps, max_iter=1, random_state=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_a_memory_map_of_any_dtype_gives_the_model_in_memory(blobs, put, dtype):
    X, y = (4 * blobs[0] + 100).astype(dtype), blobs[1]
    for model in (low_rank(), JointClassifier([Linear(2), LogisticRegression()], max_iter=0)):
        expected = model.fit(X, y).predict_proba(X)
        mapped = put(X, "disk")
        assert_allclose(model.fit(mapped, y).predict_proba(mapped), expected, atol=1e-5)


@pytest.mark.parametrize("model", [low_rank(), chain()], ids=["low-rank", "chain"])
def test_a_memory_map_is_never_held_whole(put, monkeypatch, model):
    monkeypatch.setattr(places, "MOST_BLOCK_ROWS", 800)
    monkeypatch.setattr(places, "BLOCK_ROWS", 800)
    y = np.arange(16_000) % 2
    X = np.random.default_rng(0).random((len(y), 150), np.float32)
    X[:, 0] += y
    X = put(X, "disk")
    model.fit(X[:100], y[:100])  # Imports and compilation take memory too.
    tracemalloc.start()
    try:
        assert model.fit(X, y).score(X, y) > 0.9
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes * 0.6


@pytest.mark.parametrize(
    ("model", "n_features", "message"),
    [
        (TraceNormClassifier(), 10**7, r"30.7 GB .* 10,000,000 features.* 1.0 GB .* hash"),
        (GaugeClassifier(L1()), 10**7, r"1.3 GB .* gradients .* trace norm"),
        (JointClassifier([Dense(10**6), Linear()]), 5, r"240.0 GB .* 'dense'.* n_components"),
        (JointClassifier([RBF(2, n_centers=10**4), Linear()]), 5, r"2.0 GB .* Lower n_centers"),
    ],
)
def test_a_fit_that_cannot_fit_in_memory_is_refused(monkeypatch, model, n_features, message):
    monkeypatch.setattr(footprint, "available_bytes", lambda: 1e9)
    values = np.random.default_rng(0).random(20_000)
    parts = values, np.zeros(len(values), int), np.arange(len(values) + 1)
    X = sparse.csr_array(parts, shape=(len(values), n_features))
    with pytest.raises(MemoryError, match=message):
        model.fit(X, np.arange(len(values)) % 4)
