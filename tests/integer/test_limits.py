import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import jointfit
from jointfit import Budget, JointClassifier, JointRegressor
from jointfit.families import FAMILIES, ObliqueVotes, Votes
from jointfit.integer.budget import CHIPS
from jointfit.integer.cost import Usage
from jointfit.integer.layers import product_usage, prototypes_usage
from jointfit.search import lineups
from jointfit.stages import Linear, Prototypes

X, Y = load_digits(return_X_y=True)
TRAIN, TEST = (X[::2], Y[::2]), (X[1::2], Y[1::2])


def fitted(budget, steps=None, rows=TRAIN):
    return JointClassifier(steps, budget=budget, validation_fraction=0.25, random_state=0).fit(
        *rows
    )


def chosen(model):
    return next(trial for trial in model.trials_ if trial["chosen"])


def account(model):
    return model.explain().replace("\n", " ")


def test_a_budget_clones_compares_and_saves(tmp_path):
    model = fitted(Budget(flash=1500, ram=200, chip="cortex-m4"))
    assert clone(model).budget == Budget(flash=1500, ram=200, chip="cortex-m4") != Budget(1500)
    jointfit.save(model, tmp_path / "model")
    loaded = jointfit.load(tmp_path / "model")
    assert (loaded.budget, loaded.cost_, loaded.trials_) == (
        model.budget,
        model.cost_,
        model.trials_,
    )
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.cost_.data == loaded.n_bytes_


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"flash": 0}, "flash must be"),
        ({"ram": 1.5}, "ram must be"),
        ({"chip": "z80"}, "cortex-m0"),
        ({}, "with a limit"),
    ],
)
def test_bad_limits_are_named(limits, message):
    with pytest.raises(ValueError, match=message):
        fitted(Budget(**limits))


@pytest.mark.parametrize(
    ("budget", "least_score"),
    [
        (Budget(flash=1024), 0.9),
        (Budget(4096, ram=128), 0.9),
        (Budget(flash=3000, ram=256, chip="avr"), 0.9),
        (Budget(instructions=40_000, chip="rv32ec"), 0.85),
    ],
    ids=repr,
)
def test_the_model_and_every_candidate_keep_all_limits(budget, least_score):
    model = fitted(budget)
    for cost in model.cost_, *(trial["cost"] for trial in model.trials_):
        assert all(getattr(cost, name) <= limit for name, limit in budget.given.items())
    assert model.score(*TEST) > least_score


@pytest.mark.parametrize(("family", "rival"), [(Votes, ObliqueVotes), (ObliqueVotes, Votes)])
def test_few_instructions_lead_to_voting_trees_whose_probabilities_are_calibrated(
    family, rival, monkeypatch
):
    monkeypatch.setattr(lineups, "FAMILIES", [one for one in FAMILIES if one is not rival])
    model = fitted(Budget(instructions=2500))
    assert chosen(model)["family"] == family.family
    assert model.score(*TEST) > 0.82
    assert model.predict_proba(TEST[0]).max(axis=1).mean() == pytest.approx(
        model.score(*TEST), abs=0.06
    )


def test_little_ram_leads_to_the_nearest_prototype_whose_probabilities_are_calibrated():
    model = fitted(Budget(flash=1600, ram=128))
    assert "the nearest of" in chosen(model)["chain"]
    chances = model.predict_proba(TEST[0])
    assert_array_equal(chances.argmax(axis=1), model.predict(TEST[0]))
    assert chances.max(axis=1).mean() == pytest.approx(model.score(*TEST), abs=0.04)
    assert log_loss(TEST[1], chances) < 0.3


def test_the_axes_of_the_nearest_prototype_take_two_bytes_of_ram_each():
    model = fitted(Budget(flash=2500, ram=128))
    # The frames of the functions leave 24 bytes.
    assert "on 12 axes" in chosen(model)["chain"]
    assert max(cost.ram for cost in (model.cost_, *(one["cost"] for one in model.trials_))) <= 128
    assert model.score(*TEST) > 0.96


def test_few_instructions_and_slanted_boundaries_lead_to_trees_on_sparse_axes():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1600, 12))
    y = (rows[:, :4].sum(axis=1) > 0) + 2 * (rows[:, 4:7] @ [1, -2, 1] > 0)
    model = fitted(Budget(instructions=1200), rows=(rows[:800], y[:800]))
    assert chosen(model)["family"] == "trees on sparse axes"
    assert model.score(rows[800:], y[800:]) > 0.93


@pytest.mark.parametrize("steps", [None, [Linear(2), LogisticRegression()]])
@pytest.mark.parametrize("name", ["flash", "ram", "instructions"])
def test_a_refusal_names_the_limit_that_binds_and_the_least_that_would_do(name, steps):
    limits, rows = (
        {"flash": 9000, "ram": 900, "instructions": 900_000},
        (X[:300, 20:28], Y[:300] % 3),
    )
    with pytest.raises(ValueError, match=rf"budget's {name}=20 on cortex-m0 is too small") as error:
        fitted(Budget(**limits | {name: 20}), steps, rows)
    least = int(re.search(rf"would do is {name}=(\d+)\.$", str(error.value))[1])
    assert (
        getattr(fitted(Budget(**limits | {name: least}), steps, rows).cost_, name) <= least < 2000
    )


def test_a_chain_is_integer_as_far_as_its_steps_allow():
    model = fitted(Budget(flash=1500), [StandardScaler(), Prototypes(2), LogisticRegression()])
    assert "computes in integers" in account(model)
    assert 1300 < model.cost_.flash <= 1500
    assert_allclose(model.transform(X), model.to_pipeline()[:-1].transform(X), atol=0.3)
    model = fitted(Budget(flash=40_000), [Linear(2), SVC()], (X[:200], Y[:200]))
    assert "'linear' in integers, and its other steps in floats ('svc': a SVC has no" in account(
        model
    )
    assert model.cost_.flash > model.n_bytes_ + 2000


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "last", [DecisionTreeClassifier(max_depth=2), RandomForestClassifier(7, max_depth=3)], ids=repr
)
def test_a_chain_that_ends_in_trees_of_classes_keeps_their_chances_in_integers(
    last, n_classes, tmp_path
):
    rows, y = load_wine(return_X_y=True)  # whose columns are in far different units
    model = fitted(2000, [last], (rows, y % n_classes))
    assert "computes in integers" in account(model)
    near = rows * np.random.default_rng(0).uniform(0.99, 1.01, rows.shape)
    assert_allclose(model.predict_proba(near), model.to_pipeline().predict_proba(near), atol=0.02)
    jointfit.save(model, tmp_path / "model")
    loaded = jointfit.load(tmp_path / "model", trusted=["sklearn.tree._tree.Tree"])
    assert_array_equal(loaded.predict_proba(near), model.predict_proba(near))


@pytest.mark.parametrize("shape", [(-1,), (-1, 2)])
@pytest.mark.parametrize(
    "last",
    [DecisionTreeRegressor(criterion="poisson", max_depth=4), ExtraTreesRegressor(3)],
    ids=repr,
)
def test_a_chain_that_ends_in_trees_of_numbers_keeps_their_values_in_integers(last, shape):
    y = 1e4 + np.repeat(Y[:300], np.prod(shape[1:], dtype=int)).reshape(shape)
    model = JointRegressor([last], budget=9000, random_state=0).fit(X[:300], y)
    assert "computes in integers" in account(model)
    assert_allclose(model.predict(X), model.to_pipeline().predict(X), atol=0.01, strict=True)


def test_a_large_tree_gets_coarser_thresholds_and_stays_in_integers():
    rows = np.random.default_rng(0).normal(size=(3000, 70))
    y = rows[:, :60].sum(axis=1)
    model = JointRegressor([DecisionTreeRegressor(min_samples_leaf=2)], budget=10**5).fit(rows, y)
    assert "computes in integers" in account(model)
    assert np.mean(abs(model.predict(rows) - model.to_pipeline().predict(rows)) < 0.01) > 0.97


def test_trees_that_were_given_gaps_stay_in_floats_and_answer_such_rows():
    rows = np.where(X[:200] == 7, np.nan, X[:200])
    model = fitted(4000, [DecisionTreeClassifier(max_depth=4)], (rows, Y[:200]))
    assert "it reads gaps" in account(model)
    assert_array_equal(model.predict(rows), model.to_pipeline().predict(rows))


def test_a_column_that_a_float_cannot_hold_keeps_the_model_in_doubles():
    times = 1.7e9 + np.random.default_rng(0).uniform(0, 100, (300, 1))
    model = JointRegressor(budget=200, random_state=0).fit(times, times[:, 0] - 1.7e9)
    assert "too few digits" in account(model)
    assert model.score(times, times[:, 0] - 1.7e9) > 0.9999


def test_integers_keep_the_small_difference_of_two_large_columns():
    random = np.random.default_rng(0)
    before, trip = random.uniform(0, 2e5, 500), random.uniform(0, 100, 500)
    rows = np.column_stack([before, before + trip])
    model = JointRegressor(budget=Budget(flash=1000), random_state=0).fit(rows, trip)
    assert "computes in integers" in account(model)
    assert model.score(rows, trip) > 0.999


def test_only_whole_numbers_without_gaps_get_a_function_for_integers():
    rows = X[:200, 20:28]
    for changed, has_it in (
        (rows, True),
        (rows / 2, False),
        (rows * 3000, False),
        (np.where(rows == 7, np.nan, rows), False),
    ):
        model = fitted(300, rows=(pd.DataFrame(changed), Y[:200] % 2))
        assert ("model_predict_int" in jointfit.to_c(model, pd.DataFrame(changed))) == has_it


def test_the_size_curve_follows_the_limit_that_binds():
    model = fitted(Budget(flash=50_000, instructions=2500), rows=(X[:300], Y[:300]))
    ax = jointfit.plot.size_curve(model)
    assert ax.get_xlabel() == "instructions"
    assert [chosen(model)["cost"].instructions] in [[*line.get_xdata()] for line in ax.lines]


def test_the_parts_of_layers_of_any_size_have_prices():
    shapes = [
        *(
            product_usage(n, width, bits, True, Usage())
            for n, width, bits in product([9, 9000], [1, 9], [3, 8, 20])
        ),
        *(prototypes_usage(2000, 40, 3, 3, bits, False) for bits in (0, 5)),
        prototypes_usage(2000, 40, 3, 3, 0, True),
    ]
    for usage, chip in product(shapes, CHIPS):
        assert usage._replace(calls=()).on(chip).flash > usage.data
