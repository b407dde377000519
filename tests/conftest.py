import numpy as np
import pytest


@pytest.fixture
def hidden_classes():
    """Three classes in two quiet directions of eight, which PCA misses: (X, y, X_new, y_new)."""
    random = np.random.default_rng(0)
    y = random.integers(3, size=900)
    X = random.standard_normal((900, 8)) * [0.3, 0.3, 3, 3, 3, 2, 2, 2]
    X[:, :2] += np.array([[0, 1], [1, 0], [-1, 0]])[y]
    return X[:500], y[:500], X[500:], y[500:]


@pytest.fixture
def hidden_curve():
    """Two targets that bend with two quiet directions of eight: (X, y, X_new, y_new)."""
    random = np.random.default_rng(0)
    X = random.standard_normal((900, 8))
    y = np.column_stack([X[:, 0] + np.sin(2 * X[:, 1]), X[:, 1] + X[:, 0] ** 2 / 2])
    y += 0.05 * random.standard_normal(y.shape)
    X[:, 2:] *= 3
    return X[:500], y[:500], X[500:], y[500:]
