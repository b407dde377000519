import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from jointfit import JointClassifier


@pytest.fixture(scope="module")
def rings():
    """Classes that no linear model tells apart, in two quiet columns of six."""
    X = np.random.default_rng(0).standard_normal((1700, 6))
    y = np.digitize(np.hypot(X[:, 0], X[:, 1]), [0.9, 1.5]) + 3 * (X[:, 0] > 0) * (X[:, 1] > 0)
    X[:, 2:] *= 2
    return X[:1300], y[:1300], X[1300:], y[1300:]


@pytest.mark.parametrize(
    "last", [SVC(), KNeighborsClassifier(), HistGradientBoostingClassifier(max_iter=10)], ids=repr
)
def test_on_many_rows_the_real_step_is_fitted_four_times(rings, last, monkeypatch):
    fits, fit = [], type(last).fit
    monkeypatch.setattr(type(last), "fit", lambda self, X, y: fits.append(1) or fit(self, X, y))
    model = JointClassifier([PCA(2), last], validation_fraction=0.1, random_state=0)
    model.fit(*rings[:2])
    assert len(fits) <= 4
    assert model.score(*rings[2:]) > 0.88
    assert "prototypes for each class stand in" in " ".join(model.explain().split())


def test_coordinates_that_are_asked_for_are_kept(rings):
    model = JointClassifier([PCA(2), SVC()], coordinates=["pca"], max_iter=1)
    model.set_params(validation_fraction=0.1).fit(*rings[:2])
    assert "2 coordinates on its output" in " ".join(model.explain().split())
