import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import FunctionTransformer

from jointfit import JointClassifier, JointRegressor
from jointfit.rows import Rows, features_of
from jointfit.rows.summaries import fences
from jointfit.stages import Codebook, Constrained, Dense, Linear, Pooled, Prototypes
from jointfit.stages.glitches import fenced

random = np.random.default_rng(0)
X = random.standard_normal((700, 4))
NUMBERS = X[:, 0] + X[:, 1]
BRIEF = {"max_iter": 2, "random_state": 0}
LOGISTIC = LogisticRegression()


def glitched(X):
    X = X.copy()
    X[11, 0] = 32767
    return X


@pytest.mark.parametrize(
    "steps",
    [
        [Prototypes()],
        [FunctionTransformer(), Prototypes(2), LOGISTIC],
        [Codebook(8), LOGISTIC],
        [Dense(8), LOGISTIC],
        [Constrained(Linear(), bits=4)],
        [Pooled(Codebook(8), shape=(4, 1), window=3, regions=2), LOGISTIC],
    ],
    ids=repr,
)
def test_one_glitched_cell_does_not_ruin_a_chain(steps):
    model = JointClassifier(steps, **BRIEF).fit(glitched(X[:400]), NUMBERS[:400] > 0)
    assert model.score(X[400:], NUMBERS[400:] > 0) > 0.85


@pytest.mark.parametrize("place", ["memory", "disk", "X_val"])
def test_the_last_steps_refit_and_the_judge_do_not_see_the_glitch_either(place, tmp_path):
    train, given = glitched(X[:400]), {}
    if place == "disk":
        np.save(tmp_path / "X.npy", train)
        train = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif place == "X_val":
        given = {"X_val": glitched(X[400:]), "y_val": NUMBERS[400:]}
    model = JointRegressor([Dense(8, activation="relu"), Ridge()], **BRIEF)
    assert model.fit(train, NUMBERS[:400], **given).score(X[400:], NUMBERS[400:]) > 0.8
    if place == "disk":
        in_memory = clone(model).fit(np.array(train), NUMBERS[:400])
        assert_allclose(model.predict(X), in_memory.predict(X), atol=1e-6)


def test_stages_that_are_fitted_alone_are_guarded_too():
    stage = Prototypes(random_state=0).fit(glitched(X[:400]), NUMBERS[:400])
    assert stage.score(X[400:], NUMBERS[400:]) > 0.9
    assert Pooled(Codebook(4), shape=(4, 1), window=2).fit(glitched(X)).scale_ < 1.2


def test_a_chain_of_plain_steps_gets_the_rows_as_they_are():
    model = JointRegressor([PCA(1), Ridge()], max_iter=0).fit(glitched(X), NUMBERS)
    assert model.named_steps_["pca"].mean_[0] == pytest.approx(glitched(X)[:, 0].mean())


def test_fences_lie_three_ranges_out_and_ignore_gaps():
    columns = np.column_stack([[-99, 1, 2, 3, 99], [np.nan, 0, 0, 0, 7], [np.nan] * 5])
    assert_array_equal(np.array(fences(columns))[:, :2], [[-5, -np.inf], [9, np.inf]])


def test_only_the_glitch_changes_and_the_container_stays():
    values = glitched(X * [0, 1, 1, 1]).astype(np.float32)
    values[5:, 3] = np.nan
    clipped, frame = fenced(values), fenced(pd.DataFrame(values, columns=[*"abcd"]))
    assert (clipped.dtype, frame.columns.tolist()) == (np.float32, [*"abcd"])
    assert_array_equal(frame, clipped)
    assert_array_equal(fenced(Rows(values)).collect(features_of), clipped)
    assert clipped[11, 0] < 30 < values[11, 0]
    clipped[11, 0] = values[11, 0]
    assert_array_equal(clipped, values)


def test_spikes_that_many_rows_have_are_no_glitch():
    signals = np.random.default_rng(0).standard_normal((300, 200))
    signals[np.arange(100), np.arange(100)] = 500
    assert fenced(signals) is signals
