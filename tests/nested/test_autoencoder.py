import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.manifold import Isomap
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import JointAutoencoder
from jointfit.nested.method import run as run_module
from jointfit.stages import RBF, Dense, Linear

RANDOM_SPLIT = "the validation rows are drawn at random, so repeated rows split differently"
WIDE = "the check wants one prediction for each row, and a reconstruction has every column"


@pytest.mark.usefixtures("short_races")
@parametrize_with_checks(
    [JointAutoencoder([Dense(2), Linear()], max_iter=1), JointAutoencoder(max_iter=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_SPLIT,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_SPLIT,
        "check_estimator_sparse_array": WIDE,
        "check_estimator_sparse_matrix": WIDE,
    },
    xfail_strict=False,
)
def test_the_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.fixture
def spiral():
    """A curve of one and a half turns, in the unit square."""
    random = np.random.default_rng(0)
    t = random.uniform(1, 4, 500) * np.pi
    X = np.column_stack([t * np.cos(t), t * np.sin(t)]) / 30 + 0.5
    return X + 0.003 * random.standard_normal(X.shape)


@pytest.mark.parametrize("options", [{}, {"mu": 1}, {"coordinates": []}], ids=str)
def test_two_affine_steps_from_a_random_start_are_pca(hidden_curve, options):
    X = hidden_curve[0] * [4, 8, 1, 1, 0.5, 0.5, 0.2, 0.2] / 10 + 3
    steps = [Linear(2, ridge=0), LinearRegression()]
    model = JointAutoencoder(
        steps, init="random", validation_fraction=None, tol=0, random_state=0, **options
    ).fit(X)
    peer = PCA(2).fit(X)
    assert model.history_[0]["validation"] < 1.5 * model.history_[-1]["validation"]
    assert_allclose(model.predict(X), peer.inverse_transform(peer.transform(X)), atol=1e-3)
    assert model.score(X) == pytest.approx(peer.explained_variance_ratio_.sum())


def test_with_mu_one_the_embedding_solves_unsupervised_regression(spiral, monkeypatch):
    decoders, solution = [], run_module.Run._solution
    monkeypatch.setattr(
        run_module.Run, "_solution", lambda *args: decoders.append(args[0]) or solution(*args)
    )
    steps = [RBF(1, n_centers=5), RBF(n_centers=8)]
    model = JointAutoencoder(steps, mu=1, validation_fraction=None, random_state=0, tol=1e-4)
    Z = model.fit(10 * spiral).embedding_
    assert model.best_iteration_ > 0
    decoder = decoders[-1].fits[-1].model

    def objective(Z):
        return np.sum((10 * spiral - decoder(Z)) ** 2) + np.sum(
            (Z - model.transform(10 * spiral)) ** 2
        )

    assert objective(Z) < 0.97 * objective(model.transform(10 * spiral))
    assert np.all(np.diff([entry["objective"] for entry in model.history_]) <= 1e-9)


def test_another_methods_embedding_unrolls_what_pca_cannot(spiral):
    steps, init = [RBF(1), RBF()], Isomap(n_components=1, n_neighbors=15)
    plain = JointAutoencoder(steps, max_iter=0, random_state=0).fit(spiral[:400])
    assert plain.score(spiral[400:]) < 0.8
    for max_iter in (0, 1):
        model = JointAutoencoder(steps, init=init, max_iter=max_iter, random_state=0)
        assert model.fit(spiral[:400]).score(spiral[400:]) > 0.99
    assert not hasattr(init, "embedding_")


def test_a_decoders_centres_follow_its_input(spiral, monkeypatch):
    seen, w_step = [], run_module.Run.w_step
    monkeypatch.setattr(
        run_module.Run, "w_step", lambda run, mu: seen.append(run.fits[-1].basis) or w_step(run, mu)
    )
    JointAutoencoder([RBF(1, n_centers=20), RBF(n_centers=9)], max_iter=2, random_state=0).fit(
        spiral
    )
    assert abs(seen[-1].centers - seen[0].centers).max() > 0.01


def test_t_sne_wins_the_race_where_principal_axes_fold_the_rows_together():
    # Twenty equal clusters on the corners of a simplex, which any projection overlaps.
    random = np.random.default_rng(0)
    X = np.eye(20)[np.arange(260) % 20] + 0.05 * random.standard_normal((260, 20))
    steps = [RBF(2, n_centers=60), RBF(n_centers=40)]
    model = JointAutoencoder(steps, max_iter=1, random_state=0).fit(X)
    assert model.history_[model.best_iteration_]["start"] == "t-SNE"
    assert model.score(X) > 0.8


@pytest.mark.parametrize("last", [Linear(), Dense()])
def test_a_deep_net_beats_pca_and_decodes_its_code(spiral, last):
    steps = [StandardScaler(), Dense(20), Dense(1), Dense(20), last]
    frame = pd.DataFrame(spiral, columns=["a", "b"])
    model = JointAutoencoder(steps, max_iter=8, random_state=0).fit(frame)
    assert model.score(frame) > PCA(1).fit(spiral).explained_variance_ratio_[0] + 0.15
    assert_array_equal(model.embedding_, model.transform(frame))
    assert_array_equal(model.inverse_transform(model.embedding_), model.predict(frame))


def test_the_embedding_has_every_given_row_and_sparse_input_is_the_same(spiral):
    weight, ticks = np.arange(len(spiral)) % 3, iter(range(10**6))

    def latest(estimator, X, y, sample_weight):
        return isinstance(estimator[0], Linear) * (1e6 + next(ticks))

    model = JointAutoencoder([PCA(1), RBF(n_centers=9)], scoring=latest, max_iter=2, random_state=0)
    Z = model.fit(spiral, sample_weight=weight).embedding_
    is_own = (model.transform(spiral) != Z)[:, 0]
    assert not is_own[weight == 0].any()
    assert is_own[weight > 0].mean() == pytest.approx(0.8, abs=0.01)
    assert np.corrcoef(Z[:, 0], model.transform(spiral)[:, 0])[0, 1] > 0.8
    assert_allclose(model.fit(sparse.csr_array(spiral), None, weight).embedding_, Z, atol=1e-3)


def test_a_decoder_of_the_wrong_width_or_range_is_named(spiral):
    with pytest.raises(ValueError, match=r"'linear-2' is last.*2 .*n_components unset"):
        JointAutoencoder([Linear(1), Linear(3)]).fit(spiral)
    with pytest.raises(ValueError, match=r"'dense-2' ends in a sigmoid.*Rescale"):
        JointAutoencoder([Dense(1), Dense()]).fit(spiral - 0.5)
