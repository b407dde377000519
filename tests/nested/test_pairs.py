"""Every ordered pair of stages, before each kind of last step."""

import warnings
from itertools import product

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

from jointfit import JointClassifier, JointRegressor, TraceNormClassifier
from jointfit.nested import planner
from jointfit.nested.method.run import Run, coordinates
from jointfit.nested.plan import pacing
from jointfit.search.chains import training
from jointfit.stages import RBF, Binary, Dense, Learner, Linear, LowRank, Select
from jointfit.stages.binary import hyperplanes

STAGES = {
    "linear": Linear(3),
    "rbf": RBF(3, n_centers=12, gamma=0.1),
    "dense": Dense(3),
    "learner": Learner(Ridge(), 3),
    "binary": Binary(3),
    "select": Select(3),
    "low-rank": LowRank(),
}
# One for each kind of guide and Z step.
LAST = {
    "logistic": (JointClassifier, LogisticRegression()),
    "kernel": (JointClassifier, SVC()),
    "tree": (JointClassifier, DecisionTreeClassifier(max_depth=3)),
    "trace-norm": (JointClassifier, TraceNormClassifier(0.01)),
    "least-squares": (JointRegressor, Linear()),
    "stage": (JointRegressor, RBF(n_centers=12, gamma=0.1)),
    "other": (JointRegressor, SVR()),
}

random = np.random.default_rng(0)
X = random.standard_normal((90, 5))
y = np.arange(90) % 3
X[:, :2] += 3 * np.array([[0, 1], [1, 0], [2, -1]])[y]


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    adapted = planner.adapted_pace
    monkeypatch.setattr(
        planner, "adapted_pace", lambda pace, *rest: adapted(pace._replace(sweeps=1), *rest)
    )
    monkeypatch.setattr(pacing, "NET_STEPS_ON_ALL_ROWS", 3)
    monkeypatch.setattr(hyperplanes, "STEPS", 5)
    monkeypatch.setattr(hyperplanes, "ITQ_STEPS", 5)
    # The iterate is delivered whatever its score, so that it is the one under test.
    monkeypatch.setattr(training.Judge, "is_preferred", lambda *_: True)
    monkeypatch.setattr(training.Judge, "is_clear_gain", lambda *_: True)


@pytest.mark.parametrize(("first", "second", "last"), list(product(STAGES, STAGES, LAST)))
def test_every_pair_trains(first, second, last, monkeypatch):
    moves, z_step = [], Run.z_step

    def watched(run, mu):
        before = [run.rows.collect(coordinates(k)) for k in run.plan.placed]
        z_step(run, mu)
        after = [run.rows.collect(coordinates(k)) for k in run.plan.placed]
        moves.extend(not np.allclose(*pair) for pair in zip(before, after, strict=True))

    monkeypatch.setattr(Run, "z_step", watched)
    Joint, estimator = LAST[last]
    steps = [("first", STAGES[first]), ("second", STAGES[second]), ("last", estimator)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = Joint(steps, max_iter=1, validation_fraction=0.1, random_state=0).fit(X, y)
    assert model.best_iteration_ == 1
    # Columns cannot move, and bits need not.
    assert any(moves) or not moves or {first, second} & {"binary", "select"}
    assert np.isfinite([entry["objective"] for entry in model.history_]).all()
    assert model.score(X, y) > 0.6


@pytest.mark.parametrize("other", STAGES)
@pytest.mark.parametrize("stage", ["learner", "binary", "select", "low-rank"])
@pytest.mark.parametrize("order", [1, -1])
def test_pairs_that_the_chain_rule_cannot_join_are_refused_before_training(stage, other, order):
    steps = [("a", STAGES[stage]), ("b", STAGES[other])][::order]
    model = JointClassifier([*steps, ("last", SVC())], coordinates=[steps[1][0]])
    with pytest.raises(
        ValueError, match=r"cannot be trained by the chain rule.*Add '.' to coordin"
    ):
        model.fit(np.nan * X, y)  # any training would fail on these rows
