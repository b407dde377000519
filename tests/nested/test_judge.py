"""The races of a user's chain: for its start, its parameters, and the gain of its iterations."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from jointfit import JointClassifier, JointRegressor
from jointfit.data import Data
from jointfit.holdout import Gain
from jointfit.losses import Quantile
from jointfit.search.chains import starts
from jointfit.search.chains.confirmation import confirm
from jointfit.search.chains.training import Training
from jointfit.search.chains.validation import needed_splits, plan_validation, users_splits
from jointfit.stages import Linear
from jointfit.tasks import Regression
from jointfit.tasks.scoring import HeldOut, Score


def said(model):
    return " ".join(model.explain().split())


def numbers(n_rows):
    data = Data(np.zeros((n_rows, 1)), np.arange(float(n_rows)), None)
    return data, Regression.of(data.y, None, True)


def scored(lead, noise=1.0):
    """Return a score on 100 rows, about `lead` standard errors above ``scored(0, 0)``."""
    data, task = numbers(100)
    losses = 10 - lead / 10 + noise * (-1.0) ** np.arange(100)
    return Score(-losses.mean(), losses, np.zeros(100, bool), (), HeldOut(task, data, None, 0))


@pytest.mark.parametrize("classify", [True, False])
def test_a_wrapped_pca_reads_a_faint_difference_as_the_plain_filter_does(classify):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((900, 5)), random.integers(2, size=900)
    X[:, 1] = X[:, 0] + 0.002 * (y + 0.2 * random.standard_normal(900))
    if classify:
        model = JointClassifier([PCA(1), LogisticRegression()])
        plain = make_pipeline(LinearDiscriminantAnalysis(), LogisticRegression())
    else:
        model, plain = JointRegressor([PCA(1), Ridge()]), Ridge(alpha=1e-12)
    model.set_params(max_iter=1, random_state=0)
    got, want = (one.fit(X[:300], y[:300]).score(X[300:], y[300:]) for one in (model, plain))
    assert got > want - 0.01 > 0.8
    assert "cross-validated on 1 fold" in said(model)


@pytest.mark.parametrize(("slope", "is_replaced"), [(0.05, False), (0.12, True)])
def test_a_start_replaces_the_users_step_only_by_more_than_the_noise(slope, is_replaced):
    X = np.random.default_rng(3).standard_normal((200, 4)) * [10, 1, 1, 1]
    y = X[:, 0] + slope * X[:, 1] + np.random.default_rng([3, 1]).standard_normal(200)
    model = JointRegressor([PCA(1), Ridge()], max_iter=1, random_state=0).fit(X, y)
    assert ("A shrunk start won" in said(model)) == is_replaced


@pytest.mark.parametrize(
    ("last", "n_starts"), [(KNeighborsClassifier(), 2), (RandomForestClassifier(3), 1)]
)
def test_few_starts_reach_a_costly_last_step(hidden_classes, monkeypatch, last, n_starts):
    fit, sizes = type(last).fit, []
    monkeypatch.setattr(
        type(last), "fit", lambda *given: sizes.append(len(given[1])) or fit(*given)
    )
    X, y, X_new, y_new = hidden_classes
    model = JointClassifier([PCA(2), last], max_iter=1, random_state=0)
    assert model.fit(X, y).score(X_new, y_new) > 0.9
    sizes.clear()
    monkeypatch.setattr(Training, "_iterate", lambda *_: "")
    monkeypatch.setattr(starts, "LEAST_GAIN", np.inf)
    model.fit(X, np.roll(y, 1))  # on noise, no start is clearly beaten
    n_folds = int(re.search(r"cross-validated on (\d)", said(model))[1])
    assert sizes.count(400) == n_folds * (n_starts + 1)  # the user's step runs too


@pytest.mark.parametrize(
    ("leads", "outcome"),
    [
        ([3.0, -9.0], (1, True)),
        ([0.3, 2.0, 2.5, -9.0], (3, True)),
        ([1.0] * 9, (5, True)),
        ([0.7] * 9, (5, False)),
        ([2.2, -2.5, 9.0, 9.0], (2, False)),
    ],
    ids=["clear at once", "clear later", "small but steady", "too small", "luck"],
)
def test_a_gain_is_repeated_until_it_is_clear_or_gone(leads, outcome):
    first, *others = ((scored(0, 0), scored(lead)) for lead in leads)
    assert confirm(first, others, lambda pair: pair, is_late=bool) == outcome


@pytest.mark.parametrize(("n_mended", "outcome"), [(2, (2, True)), (0, (2, False))])
def test_a_better_score_with_more_mistakes_goes_to_the_next_fold(n_mended, outcome):
    first = scored(0, 0), replace(scored(4.0), wrong=np.arange(100) < 1)
    second = replace(scored(0, 0), wrong=np.arange(100) < n_mended), scored(4.0)
    assert confirm(first, [second], lambda pair: pair, is_late=bool) == outcome


def test_no_fold_is_repeated_after_max_time():
    pair = scored(0, 0), scored(1.5)
    assert confirm(pair, [pair] * 4, lambda pair: pair, is_late=lambda: True) == (1, False)


@pytest.mark.parametrize(("n_rows", "slope", "seed"), [(3000, 1.0, 0), (7100, 0.6, 0)])
def test_a_gain_that_a_tenth_of_the_rows_cannot_prove_is_kept(n_rows, slope, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, 3)) * [3, 1, 1]
    spread = (slope * X[:, 2] + 4).clip(0)
    y = spread * random.standard_normal(n_rows)
    model = JointRegressor([PCA(1), Linear()], loss=Quantile(0.9), max_iter=2, random_state=0)
    loss = mean_pinball_loss(y, model.fit(X, y).predict(X), alpha=0.9)
    assert loss < 1.005 * mean_pinball_loss(y, 1.2816 * spread, alpha=0.9)
    assert re.search(r"on [2-9] fold\(s\). A shrunk start won|held over [2-5] fold", said(model))


@pytest.mark.parametrize(
    ("lead", "is_warm", "is_asked"), [(1.0, False, True), (2.2, False, False), (1.0, True, False)]
)
def test_spare_folds_settle_only_close_calls_and_not_for_a_chain_that_has_seen_them(
    hidden_curve, monkeypatch, lead, is_warm, is_asked
):
    X, y, *_ = hidden_curve
    model = JointRegressor([PCA(2), Ridge()], cv=KFold(5), max_iter=1, random_state=0)
    if is_warm:
        y = model.set_params(warm_start=True).fit(X, y).predict(X) + X[:, 4:6]
    monkeypatch.setattr(Score, "gain", lambda *_: Gain(lead, 1.0, 1.0))
    assert ("fold" in said(model.fit(X, y))) == is_asked


@pytest.mark.parametrize(
    ("n_rows", "cv", "n_needed", "n_spare"),
    [
        (500, None, 5, 0),
        (3000, None, 3, 0),
        (8000, None, 1, 4),
        (20_000, None, 1, 1),
        (40_000, None, 1, 0),
        (500, KFold(4), 1, 3),
        (500, ShuffleSplit(4, test_size=0.3, random_state=0), 1, 0),
    ],
)
def test_further_folds_hold_out_further_rows(n_rows, cv, n_needed, n_spare):
    data, task = numbers(n_rows)
    given = users_splits(data, cv, None, False) if cv else []
    plan = plan_validation(data, task, "auto", given, 0)
    assert (len(needed_splits(plan.splits, data, task)), len(plan.spare)) == (n_needed, n_spare)
    held = np.concatenate([split.test for split in (*plan.splits, *plan.spare)])
    assert len(np.unique(held)) == len(held)


@pytest.fixture
def choose(hidden_curve, monkeypatch):
    """Return a function that runs `param_grid` on ``lead(value, fold, iterations)``."""

    def choose(lead, n_values, **options):
        fits = []

        def fit(training, chain, split, iterations):
            fold = [one is split for one in training.validation.splits].index(True)
            fits.append((chain.layers[0].stage.ridge, fold, iterations))
            return scored(lead(*fits[-1]), noise=fits[-1][0] and (-1) ** fits[-1][0])

        monkeypatch.setattr(Training, "_fit_candidate", fit)
        grid = {"linear__ridge": range(n_values)}
        model = JointRegressor([Linear(1, ridge=0), Ridge()], param_grid=grid, max_iter=8)
        model.set_params(random_state=0, **options).fit(hidden_curve[0], hidden_curve[0][:, 0])
        return model.best_params_["linear__ridge"], fits

    return choose


def test_a_value_that_trails_on_the_first_fold_wins_on_the_others(choose):
    assert choose(lambda value, fold, _: 3 * (value == 2) if fold else -value / 9, 10)[0] == 2


def test_a_value_that_needs_more_iterations_wins_the_final(choose):
    assert choose(lambda value, _, iterations: value * (iterations - 5) / 4, 2)[0] == 1


def test_a_value_that_is_clearly_worse_gets_no_second_fit(choose):
    best, fits = choose(lambda value, *_: -9.0 * (value == 1), 3)
    assert (best, [fit[0] for fit in fits].count(1)) == (0, 1)


@pytest.mark.parametrize("peak", [20, 39])
def test_the_walk_also_sets_out_from_the_middle_and_the_far_corner(choose, peak):
    assert choose(lambda value, *_: 9.0 * (value == peak), 40)[0] == peak


def test_no_candidate_but_the_first_begins_after_half_of_max_time(choose):
    assert choose(lambda value, *_: value, 3, max_time=1e-6) == (0, [(0, 0, 3)])


@pytest.mark.parametrize("seed", [7, 11])
def test_a_start_that_wins_on_the_few_rows_of_a_rare_class_does_not_replace_a_right_one(seed):
    random = np.random.default_rng(seed)
    y = 1 * (random.random(3000) < 1 / 200)
    X = random.standard_normal((3000, 30)) * np.r_[2, 2, np.ones(28)]
    X[:, 0] += 5 * y  # which PCA finds
    tree = DecisionTreeClassifier(max_leaf_nodes=32, class_weight="balanced", random_state=0)
    model = JointClassifier([PCA(2), tree], max_iter=1, random_state=seed).fit(X, y)
    assert model.best_iteration_ == 0
