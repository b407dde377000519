"""Every family alone, through the search, the exporters and a model file."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jointfit
from jointfit import JointClassifier, JointRegressor
from jointfit.families import Boosting, Centres, Net, PlainLinear, SingleTree
from jointfit.families.blend import Blended
from jointfit.search import lineups

SPECS = {
    "floats": PlainLinear(),
    "coded linear": Net(depth=0, activation=None, bits=3),
    "low rank": Net(activation=None),
    "net": Net(activation="tanh", n_columns=5),
    "deep net": Net(depth=2),
    "tree": SingleTree(),
    "boosting": Boosting(),
    "prototypes": Centres(n_axes=3),
    "blend": Blended(members=(Net(), Boosting(n_leaves=4))),
}


@pytest.mark.parametrize("task", ["classes", "labels", "numbers"])
@pytest.mark.parametrize("name", SPECS)
def test_it_takes_no_more_than_it_planned_and_exports_what_was_scored(
    name, task, hidden_classes, monkeypatch, tmp_path
):
    if (name, task) == ("blend", "labels"):
        pytest.skip("labels are never blended")
    X, y, X_new, y_new = hidden_classes
    X, X_new = (np.c_[np.exp(2 * one[:, 2:3] / 3), one[:, :2], one[:, 3:]] for one in (X, X_new))
    if task != "classes":
        y, y_new = (np.eye(3, dtype=int)[one] for one in (y, y_new))
    if task == "numbers":
        y, y_new = (one * [1e-3, 1, 1e4] + 50 for one in (y, y_new))
    monkeypatch.setattr(lineups.AllFamilies, "specs", lambda *_: ([SPECS[name].scaled("log")], []))
    monkeypatch.setattr(type(SPECS[name]), "neighbours", lambda _: ())
    kind = JointRegressor if task == "numbers" else JointClassifier
    model = kind(budget=500, random_state=0).fit(X, y, X_val=X_new, y_val=y_new)

    trial = next(one for one in model.trials_ if one["chosen"])
    assert model.n_bytes_ <= 500
    assert model.n_bytes_ <= trial["bytes"] + 3 or name in ("tree", "boosting", "blend")
    assert model.score(X_new, y_new) > (0.65 if task == "numbers" else 0.88)
    # Each exporter compares its output with the model's on these rows.
    assert int(re.search(r"Flash: (\d+) bytes", jointfit.to_c(model, X_new))[1]) == model.n_bytes_
    jointfit.to_onnx(model, X_new)
    jointfit.save(model, tmp_path / "model")
    check = assert_allclose if task == "numbers" else assert_array_equal
    check(jointfit.load(tmp_path / "model").predict(X_new), model.predict(X_new))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("budget", [800, None])
def test_trees_send_values_on_their_thresholds_the_same_way_in_exports(
    budget, dtype, hidden_classes, monkeypatch
):
    X, y = hidden_classes[0].astype(dtype), hidden_classes[1]
    monkeypatch.setattr(lineups, "FAMILIES", [Boosting])
    model = JointClassifier(budget=budget, random_state=0).fit(X + 0.7, y)
    assert "predict" in jointfit.to_c(model, X + 0.7)
    assert jointfit.to_onnx(model, X + 0.7).graph.node
