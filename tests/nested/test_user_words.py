"""scikit-learn's k-means, Nystroem features and dictionaries inside a chain."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.decomposition import PCA, DictionaryLearning, MiniBatchDictionaryLearning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from jointfit import JointAutoencoder, JointClassifier
from jointfit.nested.adapters.words import words_stage
from jointfit.stages import Linear

LOGISTIC = LogisticRegression(max_iter=1000)


def dictionary(count=3, **options):
    return MiniBatchDictionaryLearning(count, max_iter=1, batch_size=50, random_state=0, **options)


def joint(*steps, **options):
    return JointClassifier([*steps, LOGISTIC], random_state=0, **options)


@pytest.mark.parametrize(
    "step",
    [
        KMeans(3),
        Nystroem(n_components=5),
        Nystroem(n_components=5, kernel_params={"gamma": 0.01}),
        dictionary(12),
        dictionary(12, transform_n_nonzero_coefs=4, split_sign=True),
        dictionary(12, transform_algorithm="lasso_lars"),
        dictionary(transform_algorithm="lasso_cd", positive_code=True, fit_algorithm="cd"),
        dictionary(transform_algorithm="threshold", transform_alpha=0.4),
        DictionaryLearning(3, max_iter=2, random_state=0),
    ],
    ids=repr,
)
def test_what_trains_is_what_the_step_computes(hidden_classes, step):
    X, _, X_new, _ = hidden_classes
    fitted = clone(step).fit(X[:50])
    coder = words_stage(step)._read(fitted)
    assert_allclose(coder(X_new[:30]), fitted.transform(X_new[:30]), atol=1e-4)


@pytest.mark.parametrize(
    "step",
    [
        MiniBatchKMeans(4, random_state=0),
        Nystroem(gamma=0.02, n_components=4, random_state=0),
        dictionary(4, transform_algorithm="lasso_cd", transform_alpha=0.1),
    ],
    ids=repr,
)
def test_a_step_learns_and_keeps_its_class_and_attributes(faint_classes, step):
    X, y, X_new, y_new = faint_classes
    X, X_new = (pd.DataFrame(part, columns=[*"abcdefgh"]) for part in (X, X_new))
    sequential, model = make_pipeline(clone(step), clone(LOGISTIC)).fit(X, y), joint(step).fit(X, y)
    trained, _ = model.named_steps_.values()
    assert model.score(X_new, y_new) > 0.85 > sequential.score(X_new, y_new)
    assert type(trained) is type(step)
    assert trained.get_params() == step.get_params()
    assert vars(trained).keys() == vars(sequential[0]).keys()


@pytest.mark.parametrize("container", [np.float32, sparse.csr_matrix])
def test_k_means_still_gives_distances_and_describes_every_row(hidden_classes, container):
    X, y, *_ = hidden_classes
    weight = np.linspace(1, 2, len(y))
    model = joint(KMeans(4)).fit(container(X), y, weight)
    step = model.named_steps_["kmeans"]
    distances = cdist(X, step.cluster_centers_)
    assert model.best_iteration_ > 0
    assert_allclose(model.transform(container(X)), distances, 1e-4)
    assert_array_equal(step.labels_, distances.argmin(axis=1))
    assert step.inertia_ == pytest.approx(weight @ distances.min(axis=1) ** 2, 1e-4)


def test_nystroem_features_still_give_the_kernel_at_their_components(hidden_classes):
    X, y, *_ = hidden_classes
    step = joint(Nystroem(gamma=0.02, n_components=4)).fit(X, y).named_steps_["nystroem"]
    assert not np.allclose(step.components_, X[step.component_indices_])
    products = step.transform(X) @ step.transform(step.components_).T
    assert_allclose(products, rbf_kernel(X, step.components_, gamma=0.02), atol=1e-8)


def test_a_reducer_before_it_trains_too_and_transform_stays_the_same_step(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    model = joint(PCA(2), KMeans(4)).fit(X, y)
    assert model.score(X_new, y_new) > 0.9
    assert model.transform(X).shape == (500, 4)
    assert model.set_params(warm_start=True, max_iter=1).fit(X, y).score(X_new, y_new) > 0.9


def test_an_autoencoder_decodes_the_distances_that_it_gives(hidden_classes):
    X = hidden_classes[0]
    model = JointAutoencoder([KMeans(3), Linear()], max_iter=1, random_state=0).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), model.predict(X))


def test_without_iterations_the_step_is_the_users_own_fit(hidden_classes):
    X, y, *_ = hidden_classes
    step = KMeans(4, random_state=0)
    assert_allclose(joint(step, max_iter=0).fit(X, y).transform(X), step.fit_transform(X))


@pytest.mark.parametrize(
    "step", [Nystroem("poly", n_components=4), dictionary(transform_algorithm="lars")]
)
def test_other_kernels_and_least_angle_codes_stay_frozen(hidden_classes, step):
    with pytest.warns(UserWarning, match="Nothing can be trained jointly"):
        joint(step).fit(*hidden_classes[:2])
