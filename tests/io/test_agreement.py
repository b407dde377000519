"""Both exports answer as the model does, on rows unlike those of the sample."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

import jointfit
from jointfit.export import data_bytes
from jointfit.export.lowering.registry import LOWERINGS
from jointfit.features.hashed_terms import HashedTerms
from jointfit.features.tables.readers import Calendar
from jointfit.graph import operations as graph
from jointfit.graph.quantized import Quantized


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_values_on_thresholds_fall_as_in_the_model(scaler, dtype, answers, exports):
    random = np.random.default_rng(0)
    X = (random.integers(0, 60, (3000, 4)) / 10).astype(dtype)
    X[random.random(X.shape) < 0.05] = np.nan
    model = make_pipeline(clone(scaler), SimpleImputer(), DecisionTreeClassifier(random_state=0))
    model.fit(X[:300].astype(float), random.integers(2, size=300))
    exports.assert_agrees(answers(model, X[:2], X), model, X)


@pytest.mark.parametrize(
    "step", [BaggingRegressor(n_estimators=3), HistGradientBoostingClassifier(max_iter=3)]
)
def test_trees_send_gaps_the_same_way(step, models, answers, exports):
    X = np.where(np.arange(450).reshape(90, 5) % 7, models.X, np.nan)
    model = clone(step).set_params(random_state=0).fit(X, np.isnan(X[:, 0]) + models.codes)
    exports.assert_agrees(answers(model, models.X, X), model, X)


def test_markers_gaps_and_rare_categories_are_encoded(answers, exports):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "n": random.choice([-1, 2, 3, 5], 80),
            "marked": random.choice([*"aab?"], 80),
            "gappy": random.choice(np.array([*"aaabbbcd", np.nan], object), 80),
            "flag": pd.array([None, *(random.random(79) < 0.5)], dtype="boolean"),
        }
    )
    marked = SimpleImputer(missing_values="?", strategy="most_frequent", add_indicator=True)
    rare = {"max_categories": 3, "handle_unknown": "infrequent_if_exist"}
    model = make_column_transformer(
        (SimpleImputer(missing_values=np.int64(-1), add_indicator=True), ["n"]),
        (make_pipeline(marked, OneHotEncoder()), ["marked"]),
        (OneHotEncoder(**rare), ["gappy", "n"]),
        (OneHotEncoder(max_categories=3, drop="first"), ["gappy"]),
        (OrdinalEncoder(encoded_missing_value=-2), ["gappy", "marked"]),
        (SimpleImputer(), ["flag"]),
    ).fit(X)
    exports.assert_agrees(answers(model, X[1:2], X), model, X)


def test_rows_that_the_model_refuses_get_no_answer(models, answers, exports):
    X = models.MIXED[["b", "d"]]
    encoder = make_column_transformer((OneHotEncoder(), ["d"]), (StandardScaler(), ["b"]))
    rows = pd.DataFrame({"b": [0, np.nan, np.inf, 0, 0], "d": ["up", "up", "up", "new", None]})
    for last, y in (LogisticRegression(), models.LABELS), (Ridge(), models.codes):
        model = make_pipeline(encoder, last).fit(X, y)
        assert exports.is_refused(answers(model, X, rows)) == [False, True, True, True, True]


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_a_tree_takes_gaps_only_in_dense_rows(sparse_threshold, models, answers, exports):
    X = models.FRAME.assign(c=pd.Categorical(models.codes))
    steps = (OneHotEncoder(handle_unknown="ignore"), ["c"]), ("passthrough", ["a"])
    encoder = make_column_transformer(*steps, sparse_threshold=sparse_threshold)
    model = make_pipeline(encoder, DecisionTreeClassifier()).fit(X, models.X[:, 0] > 0)
    found = answers(model, X, X[:2].assign(a=[0, np.nan]))
    assert exports.is_refused(found) == [False, bool(sparse_threshold)]


@pytest.mark.parametrize(
    "words",
    [
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, norm="l1"),
        TfidfVectorizer(stop_words="english", ngram_range=(1, 3), token_pattern=r"\w+"),
        TfidfVectorizer(stop_words="english", lowercase=False, use_idf=False),
        CountVectorizer(binary=True, ngram_range=(2, 3)),
        HashedTerms(["été", "w1", "w2 of", "w3 w4 w5", *(f"w{n}" for n in range(9, 60))], bits=9),
    ],
    ids=["pairs", "stop words", "cased", "binary", "hashed"],
)
def test_text_is_cut_into_the_same_terms(words, answers, exports):
    random = np.random.default_rng(0)
    known = [
        *(f"w{n}" for n in range(70)),
        *["the", "of", "a", "Été", "ÉTÉ", "日本", "𐐀𐐨", "K_k"] * 5,
    ]
    texts = [" ".join(random.choice(known, size)) for size in random.integers(1, 200, 40)]
    model = clone(words).fit(texts[:20])
    X = np.array(
        [*texts, "", "?!", "w1—w2,w3😀w4\u00a0w5", "w1é éw1 \u212a_k", "w2 of " * 300], object
    )
    exports.assert_agrees(answers(model, texts[:1], X), model, X)
    exports.assert_agrees(answers(model, texts[:1], X[40:41]), model, X[40:41])


@pytest.mark.usefixtures("compiler")
def test_c_lowers_the_odd_letters_as_python_does(exports):
    X = np.array(["ΟΔΟΣ ΣΟΣ", "ΟΔΟΣ.Α", "ΟΔΟΣ. Α'ΣΣ", "1Σ Α.Σ2", "İSTANBUL Aİ", "ẞß ǅǄ"], object)  # noqa: RUF001
    model = CountVectorizer(token_pattern=r"\w+").fit(X)
    exports.assert_agrees(exports.in_c(model, X, X), model, X)


@pytest.mark.filterwarnings("ignore:Label .* is present in all")
def test_a_label_that_no_row_has_is_exported(models, answers, exports):
    model = OneVsRestClassifier(LogisticRegression()).fit(
        models.X, 1 * (models.TARGETS > [0, 99, 0])
    )
    exports.assert_agrees(answers(model, models.X[:2], models.X), model, models.X)


def test_dates_have_the_same_parts(answers):
    days = np.r_[-26_000:-25_000, -400:800, 10_900:11_100, 47_400:47_600]  # 1900, 2000 and 2100
    dates = (days * 86_400 + days * 7919 % 86_400).astype("datetime64[s]")
    X = pd.DataFrame({"when": [*dates, None]})
    model = Calendar("when", ("trend", "month", "weekday", "hour")).fit(X)
    parts = X["when"].dt
    expected = np.c_[
        [*dates.astype(int) / 86_400, np.nan], parts.month, parts.day_of_week, parts.hour
    ]
    assert_allclose(answers(model, X[:1], X)["transform"], expected, 2e-7, 1e-6)


def test_a_trend_over_minutes_survives_single_precision(answers, exports):
    X = pd.DataFrame({"when": np.datetime64("2024-05-01T12", "s") + np.arange(600)})
    model = make_pipeline(Calendar("when", ("trend",)), StandardScaler()).fit(X)
    exports.assert_agrees(answers(model, X, X), model, X)


LINEAR = LogisticRegression()
ADJUSTED = [
    *(CalibratedClassifierCV(LINEAR, method=m, cv=2) for m in ("sigmoid", "isotonic")),
    CalibratedClassifierCV(
        jointfit.TraceNormClassifier(0.05, tol=0.02), method="temperature", cv=2, ensemble=False
    ),
    CalibratedClassifierCV(DecisionTreeClassifier(max_depth=1), method="temperature", cv=2),
    TunedThresholdClassifierCV(LINEAR, cv=2, thresholds=9),
    FixedThresholdClassifier(LINEAR, threshold=0.2, pos_label=False),
    FixedThresholdClassifier(LINEAR, threshold=1.0, response_method="decision_function"),
]


@pytest.fixture(scope="module", params=ADJUSTED, ids=range(len(ADJUSTED)))
def adjusted(request, models, tmp_path_factory):
    """Fits to two classes and to three, as they come back from a file that is not trusted."""
    model, path = request.param, tmp_path_factory.mktemp("adjusted") / "model"
    targets = [models.X[:, 0] > models.X[:, 2] / 9] + [models.LABELS] * ("Thresh" not in str(model))
    loaded = []
    for y in targets:
        jointfit.save(clone(model).fit(models.X[:60], y[:60]), path)
        loaded.append(jointfit.load(path))
    return loaded


def test_calibrated_and_thresholded_models_load_and_export(adjusted, models, answers, exports):
    for model in adjusted:
        exports.assert_agrees(answers(model, models.X[:2], models.X[60:]), model, models.X[60:])


class Formula(BaseEstimator):
    """A transformer that is given both as NumPy and as a graph."""

    def __init__(self, function, lowering):
        self.function, self.lowering, self.fitted_ = function, lowering, True

    def fit(self, X):
        return self

    def transform(self, X):
        return self.function(check_array(X))


@pytest.fixture
def formula(monkeypatch):
    key = Formula.__module__.partition(".")[0], "Formula"
    monkeypatch.setitem(
        LOWERINGS, key, lambda model, x: {"transform": model.lowering(graph.finite(x))}
    )
    return Formula


def test_packed_constants_are_read_exactly_and_take_their_bits(formula, models, answers):
    random, X, arrays, size = np.random.default_rng(0), models.X[:, :4], [], 0
    packed_scale = Quantized(np.array([[3], [255], [70], [9]]), 8, 0, np.array(0.01))
    scales = random.random(()), random.random(4), random.random((4, 1)).astype("e"), packed_scale
    for bits in range(2, 9):
        for scale, zero in zip(scales, (0, 2**bits / 2, (2**bits - 1) / 2, 1), strict=True):
            codes = random.choice(np.setdiff1d(range(2**bits), zero), (4, 4))  # nothing is sparse
            arrays.append(Quantized(codes, bits, zero, scale))
            size += 2 * bits
    model = formula(
        lambda X: np.hstack(
            [np.c_[X @ np.asarray(A), np.square(X[:, None] - np.asarray(A)).sum(2)] for A in arrays]
        ),
        lambda x: graph.concat(
            [f(x, A) for A in arrays for f in (graph.product, graph.squared_distances)]
        ),
    )
    assert_allclose(answers(model, X[:1], X)["transform"], model.transform(X), 1e-4, 1e-3)
    assert 0 <= data_bytes(model, X) - (size + 4 + 16 + 8 + 8) < 4


@pytest.mark.parametrize("bits", [2, 4])
def test_many_entries_of_few_bits_give_the_same_sums(bits, formula, models, answers):
    """C then looks each term up in a table."""
    random, X = np.random.default_rng(0), models.X
    A = Quantized(random.integers(2**bits, size=(40, 5)), bits, 1.5, random.random(5))
    B = Quantized(random.integers(2**bits, size=(40, 33)), bits, 2, random.random((40, 1)))
    model = formula(
        lambda X: np.square(X[:, None] - np.asarray(A)).sum(2) @ np.asarray(B),
        lambda x: graph.product(graph.squared_distances(x, A), B),
    )
    assert_allclose(answers(model, X[:1], X)["transform"], model.transform(X), 1e-4, 1e-2)


@pytest.mark.parametrize("groups", [[0, 0, 1, 1], [0, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0]])
def test_groups_of_columns_are_reduced(groups, formula, models, answers):
    X, kinds = 30 * models.X[:, :4], {"sum": np.sum, "max": np.max, "logsumexp": logsumexp}
    members = [np.equal(groups, group) for group in np.unique(groups)]
    model = formula(
        lambda X: np.transpose([f(X[:, chosen], 1) for f in kinds.values() for chosen in members]),
        lambda x: graph.concat([graph.reduce(x, kind, groups) for kind in kinds]),
    )
    assert_allclose(answers(model, X[:1], X)["transform"], model.transform(X), 1e-5, 1e-4)


def test_hashed_terms_count_as_a_vectorizer_does_but_for_collisions(models):
    texts = models.MIXED["e"]
    exact = CountVectorizer(ngram_range=(1, 2)).fit(texts)
    hashed = HashedTerms(exact.get_feature_names_out()).fit()
    columns = [exact.vocabulary_[term] for term in hashed.terms_]
    assert_array_equal(
        hashed.transform(texts).toarray(), exact.transform(texts).toarray()[:, columns]
    )
    assert len(HashedTerms(exact.get_feature_names_out(), bits=2).fit().terms_) == 4
