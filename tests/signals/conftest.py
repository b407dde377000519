import numpy as np
import pytest


@pytest.fixture(scope="session")
def tones():
    """Return a maker of int16 sequences (X, y), whose class is their pitch at any phase."""

    def tones(n_rows=240, shape=(70, 2), n_classes=3, seed=0):
        random = np.random.default_rng(seed)
        y = np.arange(n_rows) % n_classes
        rate = (y[:, None, None] + random.uniform(1, 1.5, (n_rows, 1, 1))) * 1.8 / n_classes
        phase = random.uniform(0, 7, (n_rows, 1, shape[1]))
        X = 500 * np.sin(rate * np.arange(shape[0])[:, None] + phase)
        return (X + random.normal(0, 100, X.shape)).astype(np.int16), y

    return tones


@pytest.fixture(scope="session")
def padded():
    """Return a function that cuts sequences short, some to less than any frame."""

    def padded(X):
        lengths = np.resize([X.shape[1], 2, X.shape[1] - 1, *range(20, X.shape[1], 7)], len(X))
        return np.where(np.arange(X.shape[1])[:, None] < lengths[:, None, None], X, np.nan)

    return padded
