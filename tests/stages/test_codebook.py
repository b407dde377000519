import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.decomposition import DictionaryLearning, sparse_encode
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import JointClassifier, JointRegressor
from jointfit.losses import Squared
from jointfit.maps import Affine
from jointfit.maps.words import Assignments, Distances, KernelFeatures, SparseCodes
from jointfit.nested.domains.codes import LOOSENESS, best_word
from jointfit.rows import Rows, features_of
from jointfit.stages import Codebook
from jointfit.stages.fit import Context
from jointfit.stages.words.noise import choose_noise, with_noise
from jointfit.stages.words.units import SoftWords, UnitWords, Words

CODINGS = "soft", "hard", "sparse"
random = np.random.default_rng(0)
X = random.standard_normal((200, 4)) + 3 * random.standard_normal((5, 4))[np.arange(200) % 5]
WORDS = random.standard_normal((7, 4))
WORDS /= np.linalg.norm(WORDS, axis=1, keepdims=True)
ORIGIN = np.array([1.0, -1, 0, 2])


@parametrize_with_checks(
    [Codebook(2, random_state=0)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "k-means starts from random rows"
        for kind in ("dense", "sparse")
    },
)
def test_codebook_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_alone_it_is_k_means_and_assigns_by_distance(container):
    soft, hard = (Codebook(5, coding=c, random_state=0).fit(container(X)) for c in CODINGS[:2])
    distances = cdist(X, soft.words_, "sqeuclidean")
    assert distances.min(axis=1).sum() < 1.01 * KMeans(5, random_state=0).fit(X).inertia_
    assert_allclose(soft.transform(container(X)), softmax(-soft.gamma_ * distances, 1), atol=1e-9)
    assert_array_equal(hard.transform(container(X)), np.eye(5)[distances.argmin(axis=1)])


def test_weights_draw_the_words():
    weight = np.where(np.arange(200) % 5, 1.0, 50.0)
    (word,) = Codebook(1).fit(X, sample_weight=weight).words_
    assert_allclose(word, np.average(X, 0, weight))


def test_sparse_words_are_as_good_a_dictionary_as_scikit_learn_finds():
    def cost(words):
        codes = sparse_encode(X, words, algorithm="lasso_cd", alpha=0.5, positive=True)
        return np.sum((X - codes @ words) ** 2) / 2 + 0.5 * codes.sum(), codes

    stage = Codebook(3, coding="sparse", alpha=0.5, random_state=0).fit(X)
    options = {"alpha": 0.5, "fit_algorithm": "cd", "positive_code": True, "random_state": 0}
    peer = DictionaryLearning(3, max_iter=10, **options).fit(X)
    assert_allclose(stage.transform(X), cost(stage.words_)[1], atol=1e-5)
    assert_allclose(np.linalg.norm(stage.words_, axis=1), 1)
    assert cost(stage.words_)[0] < 1.02 * cost(peer.components_)[0]


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_codes_over_dependent_words_meet_the_conditions_for_an_optimum(signed, alpha):
    words = np.vstack([WORDS, WORDS[:1], np.zeros(4)])
    codes = SparseCodes(words, np.zeros(4), alpha, signed)(X)
    slack = (X - codes @ words) @ words.T
    assert (abs(slack) if signed else slack).max() < alpha + 1e-6
    assert_allclose(slack[codes != 0], alpha * np.sign(codes[codes != 0]), atol=1e-6)
    assert (codes.min() < 0) == signed


@pytest.mark.parametrize(
    "unit",
    [
        SoftWords(Assignments(WORDS, ORIGIN, 0.3)),
        Words(Distances(WORDS, ORIGIN)),
        Words(KernelFeatures(WORDS, ORIGIN, 0.2)),
        UnitWords(SparseCodes(2 * WORDS, 0 * ORIGIN, 0.5)),
        UnitWords(SparseCodes(WORDS, 0 * ORIGIN, 0.0, signed=True, most=2, split=True)),
        UnitWords(SparseCodes(WORDS, 0 * ORIGIN, 0.5, signed=True, orthogonal=True)),
    ],
    ids=["soft", "distances", "kernel", "lasso", "pursuit", "threshold"],
)
def test_derivatives_match_finite_differences(unit):
    random, rows, here = np.random.default_rng(1), X[:20], unit.parameters()
    visit = unit.forward(here, rows)
    pull, V = random.standard_normal(visit.output.shape), random.standard_normal(rows.shape)
    gradients, onward = visit.backward(pull.copy())

    def change(outputs):
        return (outputs(1e-6) - outputs(-1e-6)) / 2e-6

    for name, values in here.items():
        D = random.standard_normal(np.shape(values))
        moved = change(lambda h: unit.forward(here | {name: values + h * D}, rows).output)  # noqa: B023
        assert np.sum(gradients[name] * D) == pytest.approx(np.sum(pull * moved), 1e-5)
        from_sparse = unit.forward(here, sparse.csr_array(rows)).backward(pull.copy())[0]
        assert_allclose(from_sparse[name], gradients[name], atol=1e-8)
    moved = change(lambda h: unit.forward(here, rows + h * V).output)
    assert_allclose(unit.coder_with(here).linearize(rows).pushforward(V), moved, atol=1e-6)
    assert np.sum(onward() * V) == pytest.approx(np.sum(pull * moved), 1e-5)


@pytest.mark.parametrize("coding", CODINGS)
def test_words_learn_what_the_classes_need(faint_classes, coding):
    X, y, X_new, y_new = faint_classes
    model = JointClassifier([Codebook(6, coding=coding), LogisticRegression()], random_state=0)
    joint = model.fit(X, y).score(X_new, y_new)
    codes = model.transform(X_new)
    assert codes.min() >= 0
    assert np.isin(codes, (0, 1)).all() == (coding == "hard")
    assert model.set_params(max_iter=0).fit(X, y).score(X_new, y_new) < joint - 0.2


def test_words_learn_from_sparse_weighted_rows_for_a_regressor(hidden_curve):
    X, y, X_new, y_new = hidden_curve
    y[::2], weight = -y[::2], np.where(np.arange(len(y)) % 2, 1, 1e-3)
    model = JointRegressor([Codebook(12), Ridge(0.01)], random_state=0)
    assert model.fit(sparse.csr_array(X), y, weight).score(X_new, y_new) > 0.6


def test_the_z_step_of_hard_words_finds_the_best_word():
    model, targets = Affine(WORDS, np.zeros(4), np.zeros(7)), X / 3
    anchor = np.eye(7)[np.arange(200) % 7]
    costs = cdist(targets, WORDS, "sqeuclidean") + 0.7 * cdist(anchor, np.eye(7), "sqeuclidean")
    found = best_word(model, Squared(), targets, anchor, anchor, 0.7 / LOOSENESS)
    assert_array_equal(found, np.eye(7)[costs.argmin(axis=1)])


@pytest.mark.parametrize("coding", CODINGS[:2])
def test_words_learn_before_a_step_without_a_derivative(faint_classes, coding):
    X, y, X_new, y_new = faint_classes
    model = JointClassifier([Codebook(6, coding=coding), KNeighborsClassifier(15)], random_state=0)
    assert model.fit(X, y).score(X_new, y_new) > 0.9


def test_hard_words_learn_by_coordinates(faint_classes):
    X, y, X_new, y_new = faint_classes
    steps = [Codebook(6, coding="hard"), LogisticRegression()]
    model = JointClassifier(steps, coordinates=["codebook"], random_state=0)
    assert model.fit(X, y).score(X_new, y_new) > 0.85
    assert "the best of all words" in " ".join(model.explain().split())


def test_param_grid_chooses_among_words_that_have_each_trained(faint_classes):
    X, y, X_new, y_new = faint_classes
    grid = {"codebook__n_words": [1, 6], "codebook__coding": ["hard", "soft"]}
    model = JointClassifier([Codebook(1), LogisticRegression()], param_grid=grid, random_state=0)
    assert model.fit(X, y).score(X_new, y_new) > 0.9
    assert model.best_params_["codebook__n_words"] == model.transform(X).shape[1] == 6


def test_noise_follows_each_column_and_grows_with_the_windows_that_are_pooled():
    rows = Rows(X * [1, 1, 100, 0])
    alone, pooled = (choose_noise(rows, features_of, Context(n_pooled=n)) for n in (1, 9))
    assert alone[2] > 3 * alone[0] > alone[3] == 0
    assert_allclose(pooled, 3 * alone)
    noise = with_noise(np.zeros((9999, 4)), alone, np.random.default_rng(0))
    assert_allclose(noise.std(axis=0), alone, 0.03)


def test_on_few_rows_the_validation_rows_train_the_words_too(faint_classes):
    X, y, *_ = faint_classes
    split = [(np.arange(400), np.arange(400, 500))]
    steps = [Codebook(6, random_state=0), LogisticRegression()]
    models = [
        JointClassifier(steps, random_state=0, **options).fit(X, y)
        for options in ({"cv": split}, {"validation_fraction": None, "max_iter": 1})
    ]
    assert "then taken on all rows" in " ".join(models[0].explain().split())
    assert_allclose(*(model.transform(X) for model in models))


def test_a_warm_start_goes_on_from_the_trained_words(hidden_classes):
    X, y, *_ = hidden_classes
    model = JointClassifier([Codebook(4), LogisticRegression()], random_state=0).fit(X, y)
    first = model.history_[model.best_iteration_]["objective"]
    model.set_params(warm_start=True, max_iter=1).fit(X, y)
    assert model.history_[0]["objective"] < 1.2 * first


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Codebook(0), Ridge()], "n_words of Codebook must be an integer"),
        ([Codebook(2, coding="fuzzy"), Ridge()], "coding must be one of"),
        ([Codebook(2, alpha=0), Ridge()], "alpha of Codebook must be a number above 0"),
        ([Codebook(900), Ridge()], "Use fewer words"),
        ([Codebook(2)], "'codebook' gives codes, so it cannot be the last step"),
    ],
)
def test_mistakes_are_named(steps, message):
    with pytest.raises((TypeError, ValueError), match=message):
        JointRegressor(steps).fit(X, X[:, 0])
