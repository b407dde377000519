import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import TimeSeriesSplit

from jointfit import JointAutoencoder, JointClassifier, JointRegressor
from jointfit.losses import Quantile
from jointfit.solvers.descent import Descent

random = np.random.default_rng(0)
X = random.standard_normal((400, 4))
NOISE = 0.1 * random.standard_normal(400)


def words(model):
    return " ".join(model.explain().split())


@pytest.fixture
def table():
    colour = np.array(["red", "green", None])[np.arange(150) % 3]
    mood = np.array(["good", "bad"])[np.arange(150) % 2]
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(150) % 7, 1e4 * X[:150, 0], np.nan),
            "colour": pd.array(colour, dtype="string"),
            "floor": pd.Categorical(np.arange(150) % 5),
            "new": X[:150, 1] > 0,
            "note": [f"a {word} day number {row % 31}" for row, word in enumerate(mood)],
        }
    )
    frame.loc[5, "note"] = None
    return frame, X[:150, 0] / 10 + (colour == "red") + 2 * (mood == "good") + (frame.floor == 2)


@pytest.mark.parametrize(
    ("y", "chosen"),
    [
        (np.sin(X[:, 0] + X[:, 1]) + X[:, 2] * X[:, 3], ("an RBF network", "a net", "a blend")),
        (X @ [1, 2, 3, 4], "a linear model"),
        (3.0 * (X[:, 0] > 0.3) + 2 * (abs(X[:, 1]) < 0.5), "boosted trees"),
    ],
)
def test_the_chain_suits_the_target(y, chosen):
    model = JointRegressor(max_iter=1, random_state=0).fit(X[:300], (y + NOISE)[:300])
    assert words(model).partition("jointfit chose ")[2].startswith(chosen)
    assert model.score(X[300:], y[300:]) > 0.9
    assert model.steps is None


def test_a_frame_with_categories_text_and_gaps_is_encoded(table):
    frame, y = table
    model = JointRegressor(max_iter=1, random_state=0).fit(frame[:120], y[:120])
    assert model.score(frame[120:], y[120:]) > 0.95
    assert "2 column(s) of categories" in words(model)
    assert "1 column(s) of text" in words(model)
    strange = frame[:2].assign(colour=["blue", None], note=[np.nan, "unheard of"])
    assert np.isfinite(model.predict(strange)).all()


@pytest.mark.parametrize("container", [list, pd.Series, np.array])
def test_a_list_of_texts_is_read(table, container):
    texts, y = container(table[0].note.fillna("").tolist()), np.arange(150) % 2
    assert JointClassifier(max_iter=1, random_state=0).fit(texts, y).score(texts, y) > 0.99


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_gap_can_be_what_predicts(container):
    y = X[:150, 0] > 0
    gappy = container(np.column_stack([X[:150, 1], np.where(y, np.nan, X[:150, 2])]))
    assert JointClassifier(max_iter=1, random_state=0).fit(gappy, y).score(gappy, y) > 0.99


def test_an_autoencoder_gets_a_code_as_wide_as_the_data_need():
    flat = X[:150, :2] @ np.linalg.qr(random.standard_normal((9, 2)))[0].T
    model = JointAutoencoder(max_iter=1, random_state=0).fit(flat)
    assert model.transform(flat).shape == (150, 2)
    assert model.score(flat) > 0.999


def test_a_step_that_another_parameter_names_is_in_the_chain():
    model = JointRegressor(output_step="rbf", max_iter=1).fit(X[:100], X[:100, 0])
    assert list(model.named_steps_) == ["coarsescaler", "rbf", "linear"]


def test_without_time_a_plain_model_is_the_only_trial():
    model = JointClassifier(max_time=0).fit(X, X[:, 0] > 0)
    assert model.explain().count("\n- ") == 1
    assert model.score(X, X[:, 0] > 0) > 0.97


def test_the_trials_score_the_users_validation_rows_by_their_scorer():
    seen = set()

    def scoring(model, X_held, y_held):
        seen.update(X_held[:, 0])
        return float("trees" in model.named_steps)

    model = JointRegressor(cv=TimeSeriesSplit(4), scoring=scoring)
    assert "trees" in model.fit(X[:100], X[:100, 0]).named_steps_
    assert seen == {*X[20:100, 0]}


def test_a_grid_names_a_step_of_the_chain_that_is_chosen():
    model = JointRegressor(param_grid={"rbf__n_centers": [2, 25]}, max_iter=1, random_state=0)
    assert model.fit(X[:200], np.sin(X[:200, 0])).best_params_ == {"rbf__n_centers": 25}


def test_transform_gives_what_the_last_step_reads():
    model = JointRegressor(random_state=0).fit(X, X @ [1, 2, 3, 4] + NOISE)
    assert_array_equal(model.transform(X), model.named_steps_["coarsescaler"].transform(X))


def test_a_warm_start_keeps_the_chain():
    model = JointRegressor(max_iter=1, warm_start=True, random_state=0)
    names = list(model.fit(X[:150], X[:150, 0] ** 2).named_steps_)
    assert list(model.fit(X[:150], X[:150, 1]).named_steps_) == names


@pytest.mark.parametrize("n_labels", [2, 5])
@pytest.mark.usefixtures("short_races")
def test_labels_get_a_chain(n_labels):
    Y = (X @ np.random.default_rng(1).standard_normal((4, n_labels)) > 0).astype(int)
    model = JointClassifier(max_iter=1, random_state=0).fit(X[:100], Y[:100])
    assert np.mean(model.predict(X[100:]) == Y[100:]) > 0.9
    assert ("TraceNorm" in words(model)) == (n_labels == 5)


def test_boosting_takes_the_users_loss():
    y = 3.0 * (X[:, 0] > 0.3) + 2 * (abs(X[:, 1]) < 0.5) + NOISE
    model = JointRegressor(loss=Quantile(0.7), random_state=0).fit(X, y)
    assert "trees" in model.named_steps_
    assert np.mean(y < model.predict(X)) == pytest.approx(0.7, abs=0.06)


def test_prototypes_are_chosen_where_a_few_slanted_directions_of_many_matter():
    X = np.random.default_rng(0).standard_normal((900, 20))
    y = np.sin(X[:, :10].sum(axis=1) / 1.5)
    model = JointRegressor(random_state=0).fit(X[:700], y[:700])
    assert "prototypes" in model.named_steps_
    assert model.score(X[700:], y[700:]) > 0.8


@pytest.mark.usefixtures("short_races")
def test_blends_share_their_members_unless_the_trials_are_timed(monkeypatch):
    runs, run = [], Descent.run
    monkeypatch.setattr(Descent, "run", lambda *given: runs.append(1) or run(*given))
    y = X[:, 0] + 20 * NOISE  # so noisy that no family leads by much
    shared = JointRegressor(random_state=0).fit(X[:100], y[:100])
    count = len(runs)
    timed = JointRegressor(max_time=1e6, random_state=0).fit(X[:100], y[:100])
    assert count < len(runs) - count
    assert shared.explain() == timed.explain()
    assert_array_equal(shared.predict(X), timed.predict(X))
