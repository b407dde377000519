import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit import JointClassifier, JointRegressor
from jointfit.stages import RBF, Constrained, Linear


def followed(rules, frame):
    """Run the text as the Python that it nearly is."""
    code = re.sub(r"predict (.*?)  #", r"answer = '\1'  #", rules)
    code = re.sub(r"Where (\w+) is missing, it counts as (.*)\.", "", code)
    code = re.sub(r"\[(\w+) is (\w+)\]", r"(row['\1'] == '\2')", code)
    fills = dict(re.findall(r"Where (\w+) is missing, it counts as (.*)\.", rules))
    program, answers = compile(code, "rules", "exec"), []
    for row in frame.to_dict("records"):
        row = {name: "missing" if pd.isna(cell) else cell for name, cell in row.items()}
        names = {k: float(fills[k]) if v == "missing" else v for k, v in row.items()} | {"row": row}
        exec(program, names)
        answers.append(names["answer"])
    return np.array(answers)


def test_the_text_predicts_what_the_model_does(hidden_classes):
    X, y = hidden_classes[:2]
    frame = pd.DataFrame({"mass": 900 * X[:, 0] + 4000, "depth": X[:, 1] / 50, "age": X[:, 2]})
    frame["isle"] = np.where((y == 2) & (X[:, 3] > -2), "north", "south")
    frame.loc[(y == 0) & (X[:, 4] > 2), "mass"] = np.nan
    numbers = make_pipeline(StandardScaler(), SimpleImputer(add_indicator=True))
    encoder = make_column_transformer((numbers, [0, 1, 2]), (OneHotEncoder(), ["isle"]))
    steps = [encoder, Constrained(Linear(3), max_inputs=2), MinMaxScaler()]
    model = JointClassifier([*steps, DecisionTreeClassifier(max_leaf_nodes=7)], max_iter=2)
    model.set_params(validation_fraction=0.2, random_state=0).fit(frame, np.array([*"abc"])[y])
    assert np.mean(followed(rules := model.rules(), frame) == model.predict(frame)) > 0.995
    assert max(line.count("*") for line in rules.splitlines()) == 2


def test_a_regressor_gives_its_own_units_through_a_reducer(hidden_curve):
    frame, y = pd.DataFrame(hidden_curve[0], columns=[*"abcdefgh"]), 1e3 * hidden_curve[1][:, 0]
    model = JointRegressor([PCA(3), DecisionTreeRegressor(max_depth=3)], max_iter=0).fit(frame, y)
    assert_allclose(followed(model.rules(), frame).astype(float), model.predict(frame), rtol=1e-5)


def test_the_threshold_decides_the_leaves(hidden_classes):
    frame, y = pd.DataFrame(hidden_classes[0], columns=[*"abcdefgh"]), 1 * (hidden_classes[1] == 1)
    steps = [PCA(2), DecisionTreeClassifier(max_depth=3, random_state=0)]
    model = JointClassifier(steps, max_iter=0, threshold=0.3).fit(frame, y)
    assert (followed(model.rules(), frame).astype(int) == model.predict(frame)).all()


def test_a_curved_stage_goes_by_its_outputs_names(hidden_classes):
    model = JointClassifier([RBF(2), DecisionTreeClassifier(max_depth=2)], max_iter=0)
    assert re.match(r"if rbf\d <= .*RBF is not a sum", model.fit(*hidden_classes[:2]).rules(), re.S)


def test_another_last_step_is_refused(hidden_classes):
    model = JointClassifier([PCA(2), LogisticRegression()], max_iter=0).fit(*hidden_classes[:2])
    with pytest.raises(ValueError, match="is a LogisticRegression"):
        model.rules()


@pytest.mark.parametrize("classify", [True, False])
def test_sparse_axes_find_the_oblique_splits(classify):
    X = np.random.default_rng(0).standard_normal((1500, 12))
    y = (X[:, 0] + X[:, 5] > 0) ^ (X[:, 2] - X[:, 9] > 1.2)
    kind, tree = (
        (JointClassifier, DecisionTreeClassifier(max_leaf_nodes=4))
        if classify
        else (JointRegressor, DecisionTreeRegressor(max_leaf_nodes=4))
    )
    model = kind([Constrained(Linear(3), max_inputs=2), tree], validation_fraction=0.2)
    model.set_params(random_state=0).fit(X[:1000], 1.0 * y[:1000])
    assert np.mean((model.predict(X[1000:]) > 0.5) == y[1000:]) > 0.93
