import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from jointfit import JointClassifier, JointRegressor
from jointfit.stages import CustomStage, Linear

PAGE = (Path(__file__).parents[2] / "docs" / "own-stage.md").read_text(encoding="utf-8")
SOURCE = re.search(r"```python\n(.*?)\nX, y = ", PAGE, re.DOTALL)[1]


@pytest.fixture(scope="module")
def Quadratic():
    scope = {}
    exec(SOURCE, scope)
    return scope["Quadratic"]


class Plain(CustomStage):
    def __init__(self, n_components=None):
        self.n_components = n_components

    def solve(self, X, targets, sample_weight, previous):
        return Ridge().fit(X, targets, sample_weight)

    def forward(self, parameters, X):
        return parameters.predict(X).reshape(len(X), -1)


def test_the_documented_stage_is_short_and_is_polynomial_regression(Quadratic, hidden_curve):
    X, y, X_new, _ = hidden_curve
    assert len(SOURCE.splitlines()) < 40
    peer = make_pipeline(PolynomialFeatures(2), LinearRegression()).fit(X, y)
    assert_allclose(Quadratic().fit(X, y).predict(X_new), peer.predict(X_new), atol=1e-3)


def test_the_documented_derivative_matches_finite_differences(Quadratic, hidden_curve):
    X, y, *_ = hidden_curve
    model, V = Quadratic().fit(X, y)._model, np.random.default_rng(0).standard_normal(X.shape)
    change = (model(X + 1e-5 * V) - model(X - 1e-5 * V)) / 2e-5
    assert_allclose(model.linearize(X).pushforward(V), change, atol=1e-6)


def test_it_trains_first_in_the_middle_and_last(Quadratic, hidden_classes):
    X, y, X_new, y_new = hidden_classes
    for steps in (
        [Quadratic(2), LogisticRegression()],
        [Linear(3), Quadratic(2), LogisticRegression()],
        [Linear(3), Plain(2), Quadratic()],
    ):
        model = JointClassifier(steps, max_iter=2, random_state=0).fit(X, y)
        assert model.n_iter_ == 2
        assert model.score(X_new, y_new) > 0.9
        assert ("stand-in" in model.explain()) == isinstance(steps[1], Plain)


def test_it_chooses_its_parameters_by_a_criterion(Quadratic, hidden_curve):
    grid = {"quadratic__ridge": [1e-4, 100]}
    model = JointRegressor([Linear(2), Quadratic()], param_grid=grid, criterion="aic", max_iter=1)
    assert model.fit(*hidden_curve[:2]).best_params_ == {"quadratic__ridge": 1e-4}


def test_a_result_of_the_wrong_shape_names_the_method(hidden_curve):
    class Flat(Plain):
        def forward(self, parameters, X):
            return parameters.predict(X).ravel()

    with pytest.raises(ValueError, match=r"'flat'.*Flat.forward.*must return \(400, 2\)"):
        JointRegressor([Flat(2), Ridge()]).fit(*hidden_curve[:2])


@pytest.mark.parametrize("growth", [1e3, np.nan])
def test_a_diverging_fit_warns_and_keeps_its_best_iterate(hidden_curve, growth):
    class Unstable(Plain):
        def solve(self, X, targets, sample_weight, previous):
            fitted = super().solve(X, targets, sample_weight, previous)
            fitted.steps = 0 if previous is None else previous.steps + 1
            fitted.coef_ = fitted.coef_ * (
                growth ** (fitted.steps - 10) if fitted.steps > 10 else 1
            )
            return fitted

    X, y, *_ = hidden_curve
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model = JointRegressor([Unstable(2), Ridge()], mu=1, random_state=0).fit(X, y)
    assert model.n_iter_ == 1
    assert model.score(X, y) > 0.5
    assert "diverged" in model.explain()
