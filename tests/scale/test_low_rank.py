import array_api_strict
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jointfit import (
    GaugeClassifier,
    TraceNormClassifier,
    TraceNormClassifierCV,
    TraceNormRegressor,
)
from jointfit.gauges import RowGroups
from jointfit.lifted import base, batches, stochastic, wide
from jointfit.rows import Place, arrays, fetched, place_of, places


def targets(kind, X, y):
    scores = X[:, :3] @ np.random.default_rng(0).standard_normal((3, 5)) + X[:, 3:8]
    if kind == "missing":
        scores[::3, 1] = np.nan
    return {"classes": y, "labels": (scores > 1).astype(int)}.get(kind, scores)


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("classes", TraceNormClassifier(alpha_ratio=0.1)),
        ("classes", GaugeClassifier(RowGroups(), alpha_ratio=0.3)),
        ("labels", TraceNormClassifier(alpha_ratio=0.1, ridge=0.01)),
        ("targets", TraceNormRegressor()),
        ("missing", TraceNormRegressor(alpha_ratio=0.1, allow_missing=True)),
    ],
)
def test_every_place_gives_the_model_in_memory(blobs, put, place, kind, model):
    X, y = blobs[0], targets(kind, *blobs)
    weight = 1.0 + np.arange(len(X)) % 3
    model.set_params(random_state=0).fit(X, y, weight)
    coef, predictions, score = model.coef_, model.predict(X), model.score(X, y)
    X, y = put(X, place), put(y, place)
    model.fit(X, y, put(weight, place))
    assert type(model.intercept_) is np.ndarray
    assert_allclose(model.coef_, coef, atol=1e-8)
    assert_allclose(fetched(model.predict(X)), predictions, atol=1e-7)
    assert model.score(X, y) == pytest.approx(score)


def test_predictions_live_where_the_rows_do(blobs, put, place):
    X, y = blobs
    model = TraceNormClassifier(alpha_ratio=0.1).fit(X, y + 100)
    moved = put(X, place)
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform"):
        result = getattr(model, name)(moved)
        assert place_of(result) is (Place.MEMORY if place == "disk" else place_of(moved))
        assert_allclose(fetched(result), getattr(model, name)(X))
    assert_array_equal(fetched(model.predict_top_k(moved, 2)), model.predict_top_k(X, 2))


def test_labels_that_are_no_numbers_come_back_from_every_place(blobs, put, place):
    X, y = blobs
    model = TraceNormClassifier(alpha_ratio=0.1).fit(X, np.array(list("abcd"))[y])
    assert_array_equal(np.asarray(model.predict(put(X, place))), model.predict(X))


@pytest.mark.parametrize("place", ["disk", "device"])
def test_cross_validation_scores_its_folds_in_place(blobs, put, place):
    X, y = blobs
    model = TraceNormClassifierCV([0.3, 0.05], cv=2, scoring="neg_log_loss", random_state=0)
    expected = model.fit(X, y).cv_scores_
    assert_allclose(model.fit(put(X, place), y).cv_scores_, expected)


@pytest.mark.parametrize("place", ["device", "torch"])
@pytest.mark.parametrize("spread", [0.02, 1.0], ids=["correlated", "independent"])
def test_wide_float32_problems_reach_their_certificate_on_a_device(put, place, spread):
    random = np.random.default_rng(0)
    y = np.arange(600) % 150
    X = spread * random.standard_normal((600, 520))
    X += random.standard_normal((150, 20))[y] @ random.standard_normal((20, 520)) / 50 / spread
    X = X.astype(np.float32)
    model = TraceNormClassifier(alpha_ratio=0.5, random_state=0)
    objective = model.fit(X, y).objective_
    assert model.fit(put(X, place), y).objective_ == pytest.approx(objective, rel=1e-3)
    assert model.components_.dtype == np.float32


def test_nan_is_found_in_every_place(blobs, put, place):
    X, y = blobs
    model = TraceNormClassifier(alpha_ratio=0.5).fit(X, y)
    X[4000, 3] = np.nan
    with pytest.raises(ValueError, match="X contains NaN"):
        model.fit(put(X, place), y)
    with pytest.raises(ValueError, match="X contains NaN"):
        fetched(model.predict(put(X, place)))


@pytest.mark.parametrize("place", ["disk", "cluster", "sparse cluster"])
def test_stochastic_steps_give_the_model_in_memory(blobs, put, client, place, monkeypatch):
    monkeypatch.setattr(stochastic, "LEAST_DENSE_VALUES", 0)
    monkeypatch.setattr(stochastic, "LEAST_STEPS", 0)
    monkeypatch.setattr(batches, "SAMPLE_ENTRIES", 40_000)
    order = np.argsort(blobs[1], kind="stable")
    X, y = blobs[0][order] - 1, blobs[1][order]
    if place == "sparse cluster":
        X = sparse.csr_array(X * (abs(X) > 1))
        moved = da.from_array(X, chunks=(700, -1), asarray=False)
    else:
        moved = put(X, place)
    model = TraceNormClassifier(alpha_ratio=0.1, early_stopping=True, random_state=0)
    descend, objectives = stochastic.StochasticSteps.descend, []

    def recorded(*given):
        run = descend(*given)
        objectives[-1].append(run.objective)
        return run

    monkeypatch.setattr(stochastic.StochasticSteps, "descend", recorded)
    coefs = []
    for rows in X, moved:
        objectives.append([])
        coefs.append(model.fit(rows, y).coef_)
    assert objectives[0]
    assert_allclose(objectives[1], objectives[0])
    assert_allclose(coefs[1], coefs[0], atol=1e-8)


def test_masked_chunks_are_read_with_nan_for_their_gaps(blobs, client):
    X, y = blobs[0], targets("missing", *blobs)
    model = TraceNormRegressor(alpha_ratio=0.1, allow_missing=True, random_state=0)
    expected = model.fit(X, y).predict(X)
    masked, y = (da.ma.masked_invalid(da.from_array(part, chunks=(700, -1))) for part in (X, y))
    assert_allclose(model.fit(masked, y).predict(masked).compute(), expected, atol=1e-7)
    with pytest.raises(ValueError, match="X contains NaN"):
        model.fit(da.ma.masked_greater(masked, 5), y)


def test_a_pass_on_a_device_moves_as_much_for_many_blocks_as_for_one(blobs, put, monkeypatch):
    X, y = put(blobs[0], "device"), blobs[1]
    moves = []

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: moves.append(name) or real(*given))

    count(arrays, "_upload")
    count(type(array_api_strict.asarray(0.0)), "__float__")
    costs = []
    for block_rows in 5000, 1000:
        monkeypatch.setattr(places, "DEVICE_BLOCK_ROWS", block_rows)
        moves.clear()
        TraceNormClassifier(alpha_ratio=0.1, tol=1e-6, random_state=0).fit(X, y)
        costs.append(len(moves))
    # Each further block needs its own labels and weights, once.
    assert costs[1] == costs[0] + 4 * 2


def test_torch_s_own_dtypes_are_read_and_sparse_tensors_are_named(blobs):
    torch = pytest.importorskip("torch")
    X, y = torch.asarray(blobs[0]).bfloat16(), blobs[1]
    model = TraceNormClassifier(alpha_ratio=0.1, random_state=0)
    expected = model.fit(X.double().numpy(), y).predict(X.double().numpy())
    model.fit(X, torch.asarray(y).to(torch.uint32), torch.ones(len(y), dtype=torch.bfloat16))
    assert_array_equal(model.predict(X).numpy(), expected)
    with pytest.raises(TypeError, match=r"sparse tensor \(torch.sparse_coo\)"):
        model.fit(X.to_sparse(), y)


@pytest.mark.parametrize("sparse_alpha", [None, 0.02], ids=["subspace", "sparse part"])
def test_every_place_holds_a_subspace_or_a_sparse_part(
    blobs, put, place, sparse_alpha, monkeypatch
):
    monkeypatch.setattr(wide, "LEAST_FEATURES", 0)
    monkeypatch.setattr(wide, "LEAST_VALUES", 0)
    monkeypatch.setattr(base, "LEAST_SINGLE_VALUES", 0)
    X, y = np.rint(4 * blobs[0]).astype(np.int8), blobs[1]
    model = TraceNormClassifier(0.1, sparse_alpha=sparse_alpha, tol=0.01, random_state=0)
    objective = model.fit(X, y).objective_
    assert_allclose(model.fit(put(X, place), y).objective_, objective, rtol=1e-3)
    assert model.components_.dtype == np.float32
    assert sparse_alpha is None or model.sparse_coef_.nnz
    scores = fetched(model.decision_function(put(X, place)))
    assert_allclose(scores, X @ model.coef_.T + model.intercept_, atol=1e-4)
