"""For each Z solver, a problem that no start solves: without its Z step, the chain fails."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

from jointfit import JointClassifier, JointRegressor
from jointfit.nested.method.run import Run, anchors, coordinates
from jointfit.stages import RBF, Binary, Learner, Linear

random = np.random.default_rng(0)
X = random.standard_normal((1200, 4))
# No linear function of X predicts this, so discriminants and regressions see only noise.
BOWL = (X[:, 0] + X[:, 1]) ** 2
BANDS = np.digitize(X[:, 0], [-0.7, 0, 0.7])
PLANE = X @ random.standard_normal((4, 2))

RANDOM, PLAIN, LOOSE = {"init": "random"}, {}, {"init": "random", "mu": 0.001}
CASES = {
    "closed form": (JointRegressor, [Linear(2), LinearRegression()], PLANE, RANDOM),
    "Newton": (JointClassifier, [Linear(1), LogisticRegression()], BANDS, RANDOM),
    "Gauss-Newton": (JointRegressor, [Linear(1), RBF(n_centers=15)], BOWL, PLAIN),
    "leaves": (
        JointClassifier,
        [Linear(1), DecisionTreeClassifier(max_leaf_nodes=4)],
        BANDS,
        RANDOM,
    ),
    "stand-in": (JointRegressor, [Linear(1), KNeighborsRegressor()], BOWL, PLAIN),
    "inner stand-in": (
        JointRegressor,
        [Linear(1), Learner(KNeighborsRegressor(20), 1), Linear()],
        BOWL,
        PLAIN,
    ),
    "nearest bits": (JointRegressor, [Binary(1), LinearRegression()], 1.0 * (X[:, 0] > 0), LOOSE),
    "searched bits": (JointClassifier, [Binary(1), LogisticRegression()], X[:, 0] > 0, LOOSE),
}


def score(case):
    Joint, steps, y, options = CASES[case]
    model = Joint(steps, max_iter=8, validation_fraction=None, random_state=0, **options)
    return model.fit(X[:600], y[:600]).score(X[600:], y[600:])


@pytest.mark.parametrize("case", CASES)
def test_the_z_step_is_what_solves_it(case, monkeypatch):
    solved = score(case)

    def stay(run, mu):
        for k in run.plan.placed:
            run.rows.store(k, anchors(k))
            run.rows.store(("before", k), coordinates(k))

    monkeypatch.setattr(Run, "z_step", stay)
    assert solved > max(0.85, score(case) + 0.1)
