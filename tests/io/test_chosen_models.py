"""Each family that the first release's searches chose, in the files that commit 78203e0 wrote."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

import jointfit
from jointfit.export import data_bytes
from jointfit.io import foreign
from jointfit.stages.trees import Trees

FILES = sorted(Path(__file__).with_name("chosen_by_78203e0").glob("*.jointfit"))
TREES = [path for path in FILES if path.stem.startswith(("tree", "boosting", "unlimited"))]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def assert_predicts_as_it_did(model, path):
    saved = dict(np.load(path.with_suffix(".npz")))
    X, n_bytes = saved.pop("X"), saved.pop("n_bytes")
    for method, expected in saved.items():
        check = assert_allclose if expected.dtype.kind == "f" else assert_array_equal
        check(
            getattr(model, method)(X),
            expected,
            **{"atol": 1e-6} if check is assert_allclose else {},
        )
    return X, n_bytes


@pytest.fixture
def private_layouts_changed(monkeypatch):
    """As under a scikit-learn that can rebuild none of its older trees."""
    loads = foreign.loads

    def without_trees(data, trusted):
        if {foreign.TREE, foreign.BOOSTED_TREE} & {
            *foreign.skops.io.get_untrusted_types(data=data)
        }:
            raise TypeError("node array from the pickle has an incompatible dtype")
        return loads(data, trusted)

    monkeypatch.setattr(foreign, "loads", without_trees)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_predicts_as_it_did_and_still_fits_its_budget(path):
    model = jointfit.load(path)
    X, n_bytes = assert_predicts_as_it_did(model, path)
    assert path in TREES or data_bytes(model, X) <= n_bytes


@pytest.mark.filterwarnings("ignore:The C was not checked")
@pytest.mark.parametrize("path", TREES, ids=lambda path: path.stem)
def test_trees_open_whatever_scikit_learn_does_to_its_own(path, private_layouts_changed, tmp_path):
    model = jointfit.load(path)
    last = [*model.named_steps_.values()][-1]
    assert isinstance(last, Trees)
    X, _ = assert_predicts_as_it_did(model, path)
    jointfit.save(model, tmp_path / "again")
    assert_predicts_as_it_did(jointfit.load(tmp_path / "again"), path)
    assert clone(last).fit(X, model.predict(X)).predict(X).shape == model.predict(X).shape
    if path.stem == "tree":
        jointfit.to_c(model, X)
        assert "predict c  # 100% of" in model.rules()


def test_a_users_own_tree_is_not_replaced(private_layouts_changed, models, tmp_path):
    model = jointfit.JointRegressor(
        [jointfit.stages.Linear(1), DecisionTreeRegressor()], max_iter=0
    )
    jointfit.save(model.fit(models.X, models.codes), tmp_path / "model")
    with pytest.raises(ValueError, match="incompatible dtype"):
        jointfit.load(tmp_path / "model")
