import gc
import os

import numpy as np
import pytest

from jointfit.export.c import harness
from jointfit.families import training as schedules
from jointfit.families import trees
from jointfit.search import lineups
from jointfit.search.chains import confirmation, starts, training


def pytest_xdist_setupnodes():
    """Workers share the cores, so each gets one thread for BLAS and OpenMP."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_collection_finish():
    """The modules and the tests live to the end, so the collector need not walk them again."""
    gc.freeze()


@pytest.fixture(scope="session")
def shorten():
    """Return the function behind `short_races`, for a fixture that has a monkeypatch of its own."""
    needed_splits = training.needed_splits

    def shorten(patch):
        patch.setattr(lineups, "N_FOLDS", 2)
        patch.setattr(training, "needed_splits", lambda *given: needed_splits(*given)[:2])
        patch.setattr(confirmation, "MOST_FOLDS", 2)
        patch.setattr(starts, "RIDGES", starts.RIDGES[::2])
        patch.setattr(trees, "MOST_ROUNDS", trees.MANY_ROUNDS + 1)
        patch.setattr(schedules, "STEPS", 15)

    return shorten


@pytest.fixture
def short_races(shorten, monkeypatch):
    """Every race is still held, but on two folds, with fewer starts and shorter schedules.

    It is for tests whose subject is neither what wins nor by how much.
    """
    shorten(monkeypatch)


@pytest.fixture
def hidden_classes():
    """Three classes in two quiet directions of eight, which PCA misses: (X, y, X_new, y_new)."""
    random = np.random.default_rng(0)
    y = random.integers(3, size=900)
    X = random.standard_normal((900, 8)) * [0.3, 0.3, 3, 3, 3, 2, 2, 2]
    X[:, :2] += np.array([[0, 1], [1, 0], [-1, 0]])[y]
    return X[:500], y[:500], X[500:], y[500:]


@pytest.fixture
def faint_classes(hidden_classes):
    """The same with the other directions only a little louder, which k-means still prefers."""
    X, y, X_new, y_new = hidden_classes
    scale = [1, 1, 0.5, 0.5, 0.5, 0.6, 0.6, 0.6]
    return X * scale, y, X_new * scale, y_new


@pytest.fixture
def hidden_curve():
    """Two targets that bend with two quiet directions of eight: (X, y, X_new, y_new)."""
    random = np.random.default_rng(0)
    X = random.standard_normal((900, 8))
    y = np.column_stack([X[:, 0] + np.sin(2 * X[:, 1]), X[:, 1] + X[:, 0] ** 2 / 2])
    y += 0.05 * random.standard_normal(y.shape)
    X[:, 2:] *= 3
    return X[:500], y[:500], X[500:], y[500:]


@pytest.fixture
def quiet_motifs():
    """Padded sequences (12, 4), whose quiet channels tell three classes: (X, y, X_new, y_new).

    The first two channels are loud, and have clusters that k-means would spend its words on.
    """
    random = np.random.default_rng(0)
    y, X = random.integers(3, size=500), random.standard_normal((500, 12, 4))
    X[:, :, :2] += 9 * random.choice([-1, 1], (500, 1, 2))
    X[:, :, 2:] += np.array([[0, 0.8], [0.7, -0.4], [-0.7, -0.4]])[y][:, None]
    X[np.arange(12) >= random.integers(8, 13, size=(500, 1))] = np.nan
    return X[:300], y[:300], X[300:], y[300:]


@pytest.fixture
def compiler():
    try:
        harness.compiler()
    except harness.CannotRunError as error:
        pytest.skip(str(error))
