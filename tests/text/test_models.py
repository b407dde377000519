"""What text models learn, from lists and from tables, and their labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

from jointfit import JointClassifier, JointRegressor, TraceNormClassifier
from jointfit.features.tables.kinds import infer
from jointfit.io.table_model import TableModel

pytestmark = pytest.mark.filterwarnings("ignore:Nothing can be trained jointly")

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(2, size=600)
SYLLABLES = ["ka", "lo", "mi", "ne", "ru", "ta", "vo", "si", "pe", "da"]
HANZI = [chr(0x4E00 + at) for at in range(60)]


def drawn(pieces, size):
    return "".join(RANDOM.choice(pieces, size))


TEXTS = {
    "endings": [drawn(SYLLABLES, 5) + ("sen", "ova")[k] for k in Y],
    "no spaces": [drawn(HANZI, 3) + ("难吃", "好吃")[k] + drawn(HANZI, 3) for k in Y],
    "emoji": [f"{drawn(SYLLABLES, 1)} {'😡👍'[k]}{drawn(SYLLABLES, 2)}" for k in Y],
}


def accuracy(model, X):
    return model.fit(X[:500], Y[:500]).score(X[500:], Y[500:])


def quick(budget=None):
    return JointClassifier(budget=budget, validation_fraction=0.2, random_state=0)


@pytest.mark.parametrize("budget", [256, None])
@pytest.mark.parametrize("kind", TEXTS)
def test_parts_of_words_and_symbols_tell_the_class_of_new_texts(kind, budget):
    assert accuracy(quick(budget), TEXTS[kind]) > 0.97


@pytest.mark.parametrize("kind", ["endings", "no spaces"])
def test_so_they_do_in_a_table_and_before_a_users_steps(kind):
    frame = pd.DataFrame(
        {"noise": np.arange(600) % 7, "text": TEXTS[kind], "other": TEXTS["emoji"][::-1]}
    )
    assert accuracy(model := quick(512), frame) > 0.97
    assert model.n_bytes_ <= 512
    table = TableModel(JointClassifier([LogisticRegression()]), {"text": "text"})
    assert accuracy(table, frame) > 0.97


def test_a_number_is_learned_from_parts_of_words():
    X, y = TEXTS["endings"], 100 + 5.0 * Y
    model = JointRegressor(budget=256, validation_fraction=0.2, random_state=0)
    assert model.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.9


def test_a_label_may_depend_on_two_words_together():
    X = [
        f"{first} {second}"
        for first, second in zip(TEXTS["endings"], TEXTS["emoji"][::-1], strict=True)
    ]
    labels = np.column_stack([Y, Y ^ Y[::-1]])
    assert quick().fit(X[:500], labels[:500]).score(X[500:], labels[500:]) > 0.9


def test_a_series_with_a_gap_and_the_fewest_texts_are_fitted():
    model = JointClassifier(budget=256).fit(pd.Series([None, "ab", "ab", "ac"]), [0, 0, 0, 1])
    assert model.predict(pd.Series([None, "ab"])).tolist() == [0, 0]
    assert JointClassifier(budget=256).fit(["ab", "ac"], [0, 1]).n_bytes_ < 256


def test_the_terms_fill_the_budget():
    y = [text[:2] for text in TEXTS["endings"]]
    assert 0.97 * 2048 < quick(2048).fit(TEXTS["endings"], y).n_bytes_ <= 2048


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (TEXTS["no spaces"][:40], "text"),
        ([drawn([*"กขคงจฉชซญดตถทนบปผพมยรลวสหอ"], 20) for _ in range(40)], "text"),
        ([drawn(HANZI, 3) for _ in range(30)] * 5, "category"),
        (TEXTS["endings"], "text"),
        (TEXTS["endings"][:100], None),
        ([f"{name}{at}" for at, name in enumerate(TEXTS["endings"])], None),
        ([f"{name}@example.org" for name in TEXTS["endings"]], None),
    ],
    ids=["Chinese", "Thai", "places", "names", "few names", "codes", "addresses"],
)
def test_a_column_without_spaces_may_be_text(cells, kind):
    assert infer(np.array(cells, object)).kind == kind


@pytest.mark.parametrize("model", [JointClassifier(), TraceNormClassifier()])
@pytest.mark.parametrize(
    "y", [[["a", "b"], ["a"], []], [{"a"}, {"b"}, {"a"}], pd.Series([("a", "b")] * 3)]
)
def test_lists_of_labels_are_refused_with_the_remedy(model, y):
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        model.fit(np.eye(3), y)


@pytest.mark.parametrize("last", [LogisticRegression(), LinearSVC()])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_top_classes_are_the_nearest_ones_in_order(last, n_classes):
    angles = np.arange(40 * n_classes) % n_classes * np.pi / 2
    X, names = np.column_stack([np.cos(angles), np.sin(angles)]), np.array([*"dcba"])
    model = JointClassifier([last]).fit(X, names[np.arange(len(X)) % n_classes])
    assert_array_equal(model.predict_top_k([[1, 0.4], [0.4, 1]], 2), [[*"dc"], [*"cd"]])
    with pytest.raises(ValueError, match="k == 5"):
        model.predict_top_k(X, 5)


def test_scores_of_pairs_rank_no_classes():
    model = JointClassifier([SVC(decision_function_shape="ovo")]).fit(np.eye(3), [0, 1, 2])
    with pytest.raises(ValueError, match="Use 'ovr'"):
        model.predict_top_k(np.eye(3), 2)
