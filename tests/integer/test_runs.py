"""A user's chain of which only some steps have an integer form."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from jointfit import Budget, JointClassifier, JointRegressor, to_c, to_onnx
from jointfit.estimators import runs
from jointfit.export import c, check, cost_of, program_of
from jointfit.stages import Dense, Linear

X, Y = load_wine(return_X_y=True)
GAPPY = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)


def fitted(steps, X=X, y=Y, budget=50_000, kind=JointClassifier, **options):
    return kind(steps, budget=budget, max_iter=1, max_time=0, random_state=0, **options).fit(X, y)


def account(model):
    return model.explain().replace("\n", " ")


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize(
    ("steps", "rows", "said"),
    [
        ([StandardScaler(), Linear(2), SVC()], X, "'standardscaler' and 'linear' in integers"),
        (
            [SimpleImputer(), StandardScaler(), Dense(6), Dense(3), LogisticRegression()],
            GAPPY,
            "'standardscaler', 'dense-1', 'dense-2' and 'logisticregression' in integers",
        ),
        (
            [StandardScaler(), Dense(3, activation="sigmoid"), Dense(6), SVC()],
            X,
            "'dense-1' and 'dense-2' in integers, and its other steps in floats ('svc': a SVC has",
        ),
        (
            [StandardScaler(), Dense(6), Normalizer(), LogisticRegression()],
            X,
            "'dense' and 'logisticregression' in integers",
        ),
    ],
    ids=["first", "last", "output inside", "both ends"],
)
def test_the_steps_that_can_compute_in_integers_do_and_stay_near_their_floats(steps, rows, said):
    model = fitted(steps, rows)
    assert said in account(model)
    floats, coordinates = model._in_floats(), model._through_output().transform(rows)
    assert np.mean(model.predict(rows) == floats.predict(rows)) > 0.98
    assert 0 < abs(model.transform(rows) - coordinates).max() < 0.05 * coordinates.std()
    assert "JOINTFIT_CALLED void jf_model_run1_product_1" in to_c(model, rows)  # which checks it
    to_onnx(model, rows)
    assert model.cost_ == cost_of(model, rows, "cortex-m0")


@pytest.mark.parametrize("form", ["list", "polars", "overwritten"])
def test_runs_are_the_same_however_the_rows_are_given(form):
    def steps(copy=True):
        return [StandardScaler(copy=copy), Dense(5), Normalizer(), LogisticRegression()]

    rows = {"list": X.tolist(), "polars": pl.DataFrame(X)}.get(form, X.copy())
    model = fitted(steps(copy=form != "overwritten"), rows)
    assert_allclose(model.predict_proba(rows), fitted(steps()).predict_proba(X), atol=1e-6)


def test_the_integers_save_most_of_the_instructions():
    model = fitted([StandardScaler(), Normalizer(), Dense(24), LogisticRegression()])
    floats = cost_of(model._in_floats(), X, "cortex-m0")
    assert model.cost_.instructions < floats.instructions / 5


@pytest.mark.usefixtures("compiler")
def test_a_step_after_a_run_gets_the_same_bits_in_c():
    model = fitted([StandardScaler(), Dense(4, activation="sigmoid"), SVC()], X.astype(np.float32))
    source = c.Source(program_of(model, X), "model")
    (found,) = c.harness.run(source, [X])
    assert_array_equal(found["transform"], model.transform(X))


def test_floats_ship_where_only_they_fit():
    steps = [StandardScaler(), Linear(2), Normalizer(), Linear(2), SVC()]
    mixed = fitted(steps)
    floats = cost_of(mixed._in_floats(), X, "cortex-m0")
    assert floats.flash < mixed.cost_.flash
    model = fitted(steps, budget=Budget(flash=floats.flash))
    assert "in floats, since only that fits" in account(model)


def test_a_run_that_rounding_would_spoil_stays_in_floats(monkeypatch):
    monkeypatch.setattr(runs, "MOST_ERROR", 1e-9)
    model = fitted([StandardScaler(), Linear(2), SVC()])
    assert "'linear': floats are clearly more accurate" in account(model)
    assert_array_equal(model.transform(X), model.to_pipeline()[:-1].transform(X))


def test_trees_keep_the_gaps_that_reach_them_however_rare():
    rows = np.tile(X[:, :4], (30, 1))
    rows[1234, 0], y = np.nan, np.tile(Y, 30)
    parts = ColumnTransformer([("a", "passthrough", [0, 1]), ("b", Normalizer(), [2, 3])])
    tree = DecisionTreeClassifier(max_depth=2)
    model = fitted([parts, tree], rows, y)
    assert "computes in floats" in account(model)
    assert model.predict(rows[[1234]]) in Y
    assert "'decisiontreeclassifier' in integers" in account(
        fitted([SimpleImputer(), tree], rows, y)
    )


def test_a_sparse_input_is_not_spread_out_in_ram():
    table = pd.DataFrame({"a": [f"k{k % 40}" for k in range(len(Y))], "b": Y.astype(str)})
    model = fitted([OneHotEncoder(), Linear(2), LogisticRegression()], table)
    assert sparse.issparse(model.named_steps_["onehotencoder"].transform(table))
    assert "'linear': its input is sparse" in account(model)


@pytest.mark.usefixtures("compiler")
def test_a_threshold_applies_to_a_last_run():
    steps = [StandardScaler(), Normalizer(), LogisticRegression()]
    model = fitted(steps, X[:, :2], Y == 1, threshold=0.2)
    chances = model.predict_proba(X[:, :2])[:, 1]
    assert "'logisticregression' in integers" in account(model)
    assert ((chances > 0.2) & (chances < 0.5)).any()
    assert_array_equal(model.predict(X[:, :2]), chances > 0.2)
    to_c(model, X[:, :2])


@pytest.mark.usefixtures("compiler")
def test_an_integer_model_in_a_pipeline_keeps_its_integers_in_c():
    model = make_pipeline(
        Normalizer(), JointClassifier([Dense(2), Linear()], budget=500, random_state=0)
    )
    assert "jf_model_run1_product_1" in to_c(model.fit(X, Y), X)


def test_the_check_excuses_one_step_of_an_input_between_runs_and_no_other_fault():
    steps = [StandardScaler(), Dense(8), Normalizer(), Ridge()]
    model = fitted(steps, y=X[:, 0], kind=JointRegressor)
    program = program_of(model, X).only("predict")

    def verify(error):
        *front, last = model._pipeline()

        def run(batches):
            inputs = make_pipeline(*front).transform(batches[0])
            found = last.predict(inputs + error * abs(inputs).max(axis=1, keepdims=True))
            assert abs(found - model.predict(X)).max() > 1e-6
            others = (check.answers_or_refusals(program, one) for one in batches[1:])
            return [{"predict": found[:, None]}, *others]

        check.Check(program, run, "C", 1e-9, True).verify()

    verify(2.5e-5)
    with pytest.raises(ValueError, match="export is refused"):
        verify(1e-2)


def test_the_outputs_of_a_run_follow_a_refit():
    model = fitted([StandardScaler(), Linear(2), SVC()])
    model.set_params(budget=None).fit(X, Y)
    assert_allclose(model.transform(X), model.to_pipeline()[:-1].transform(X), atol=1e-12)
