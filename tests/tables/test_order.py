import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from jointfit import JointRegressor
from jointfit.data import Data
from jointfit.features.tables.order import ordered_splits
from jointfit.stages import Linear

DAYS = pd.date_range("2020-01-01", periods=200)
X = pd.DataFrame({"day": DAYS, "x": np.arange(200.0)})
SORTED = {
    "rising": X,
    "falling": X[::-1],
    "written": X.assign(day=DAYS.strftime("%d.%m.%Y")),
    "index": X.set_index("day"),
    "within each shop": pd.concat([X[shop::10] for shop in range(10)]),
}


def splits_of(X, y=None, fraction="auto"):
    data = Data(X, np.arange(200.0) if y is None else y, None)
    return ordered_splits(data, fraction, classify=y is not None)[0]


@pytest.mark.parametrize("name", SORTED)
def test_rows_that_a_date_sorts_are_judged_by_later_ones(name):
    time = SORTED[name]["x"].to_numpy()
    found = [[sorted(time[part]) for part in split] for split in splits_of(SORTED[name])]
    assert found == [[[*range(end)], [*range(end, end + 40)]] for end in (160, 120)]


def test_shuffled_rows_are_left_to_random_splits_and_a_given_share_is_obeyed():
    assert not splits_of(X.sample(frac=1, random_state=0))
    assert not splits_of(X, fraction=None)
    assert [split.test.tolist() for split in splits_of(X, fraction=0.6)] == [[*range(80, 200)]]


def test_classes_that_follow_one_another_are_each_trained_on():
    y = np.arange(200) // 40
    assert np.bincount(y[splits_of(X, y)[0].test]).tolist() == [8] * 5


@pytest.mark.parametrize("options", [{}, {"budget": 64}])
def test_a_fit_validates_on_the_last_rows_and_says_so(options):
    judged = []

    def scoring(model, X, y, **weights):
        judged.append(np.min(y))
        return model.score(X, y)

    frame = X.set_index("day").assign(z=np.arange(200) % 7)
    model = JointRegressor([Linear(1), Ridge()], max_iter=1, scoring=scoring, **options)
    model.fit(frame, X["x"])
    assert min(judged) >= 120
    assert "sorted by 'day', so the last rows were held out" in model.explain()
    assert "sorted by" not in model.set_params(cv=KFold(2)).fit(frame, X["x"]).explain()
