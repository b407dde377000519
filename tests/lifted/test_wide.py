"""The working subspace of dense, wide rows, against the search that reads X at every step."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from jointfit import TraceNormClassifier, TraceNormClassifierCV, trace_norm_path
from jointfit.lifted import base, selection, wide
from jointfit.losses import Huber
from jointfit.rows import Block, scratch


@pytest.fixture
def widen(monkeypatch):
    """Return the function after which small rows count as wide, and subspaces are pruned."""

    def widen():
        monkeypatch.setattr(wide, "LEAST_FEATURES", 0)
        monkeypatch.setattr(wide, "LEAST_VALUES", 0)
        monkeypatch.setattr(wide, "LEAST_PRUNED", 24)

    return widen


def planted(rows=1500, features=600, classes=30, rank=4):
    random = np.random.default_rng(0)
    means = random.normal(size=(classes, rank)) @ random.normal(size=(rank, features))
    y = np.arange(rows) % classes
    return random.normal(size=(rows, features)) + 1.7 * means[y] / features**0.5, y


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(
    ("outputs", "options"),
    [(6, {"ridge": 0.02, "fit_intercept": False, "tol": 1e-7}), (90, {"tol": 1e-4})],
    ids=["formed gradient", "probed gradient"],
)
def test_the_subspace_reaches_the_optimum_of_the_whole_problem(
    make_case, kind, outputs, options, widen
):
    case = make_case(kind, rows=120, features=150, outputs=outputs)
    weight = np.random.default_rng(0).uniform(0.5, 2, 120)
    model = case.model(alpha_ratio=0.25, **options)
    exact = model.fit(case.X, case.y, weight).objective_
    widen()
    model.fit(case.X, case.y, weight)
    losses = case.losses(case.X @ model.coef_.T + model.intercept_)
    penalty = model.alpha_ * np.linalg.norm(model.coef_, "nuc")
    penalty += model.ridge / 2 * np.sum(model.coef_**2)

    assert_allclose(model.objective_, np.average(losses, weights=weight) + penalty)
    assert_allclose(model.objective_, exact, rtol=model.tol)
    assert model.dual_gap_ <= 1.01 * model.tol * model.objective_

    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.set_params(max_iter=1).fit(case.X, case.y, weight)
    assert model.objective_ - model.dual_gap_ <= exact < model.objective_


def test_own_losses_limits_on_the_rank_and_paths_work_in_the_subspace(make_case, widen):
    case = make_case("squared", rows=60, features=80, outputs=6)

    def objectives():
        X = case.X.astype(np.float32)
        path = trace_norm_path(case.model(loss=Huber(), tol=1e-4), X, case.y, [9, 0.5, 0.1])
        capped = case.model(alpha=0.1, max_rank=2, tol=1e-6).fit(X, case.y)
        return [model.objective_ for model in (*path, capped)]

    exact = objectives()
    widen()
    assert_allclose(objectives(), exact, rtol=2e-4)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_planted_rank_is_found_in_few_passes(early_stopping, widen, monkeypatch, tmp_path):
    X, y = planted()
    X, reads, raw = on_disk(X.astype(np.float16), tmp_path), [], Block.raw.fget

    def counted(block):
        reads.append(len(block) * (block.stored.shape[1] == 600))
        return raw(block)

    widen()
    monkeypatch.setattr(Block, "raw", property(counted))
    model = TraceNormClassifier(early_stopping=early_stopping, random_state=0)
    model.set_params(alpha_ratio=0.4).fit(X, y, groups=np.arange(1500))
    # Below 5,000 rows, stopping early trains four folds as well.
    assert sum(reads) / 1500 < (80 if early_stopping else 20)
    assert model.rank_ < 8


def test_the_walk_ends_where_the_error_rate_turns_up(monkeypatch):
    X, y = planted(rows=3000, features=1000)
    model = TraceNormClassifier(early_stopping=True, random_state=0)
    monkeypatch.setattr(selection, "ENOUGH_ROWS", 200)
    score, rank = model.fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]), model.rank_
    monkeypatch.setattr(selection, "SEPARATED_SHARE", 0)
    assert score > model.fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) + 0.02
    assert rank < model.rank_


def test_held_out_rows_do_not_shape_a_folds_subspace(widen, monkeypatch):
    X, y = planted(rows=300, features=80)
    bases, step = [], wide.WideSearch.subspace_step

    def watched(search, *given):
        step(search, *given)
        bases.append(search.problem.basis)

    widen()
    monkeypatch.setattr(wide.WideSearch, "subspace_step", watched)
    monkeypatch.setattr(selection, "MOST_COPIED_ENTRIES", 0)
    # The last features are zero in all but the held-out rows, which they would tell apart.
    X[:200, 70:] = 0
    X[200:, 70:] *= 10
    model = TraceNormClassifierCV([0.1], cv=[(np.arange(200), np.arange(200, 300))], random_state=0)
    model.fit(X, y)
    assert abs(bases[0][70:]).max() < 1e-6 < abs(bases[-1][70:]).max()


def test_coordinates_that_memory_cannot_hold_go_to_disk(widen, monkeypatch, tmp_path):
    X, y = planted(rows=300, features=80)
    X, files, make = on_disk(X, tmp_path), [], scratch.TemporaryFile
    widen()
    model = TraceNormClassifier(alpha_ratio=0.5, random_state=0)
    expected = model.fit(X, y).coef_
    monkeypatch.setattr(scratch, "available_bytes", lambda: 0)
    monkeypatch.setattr(scratch, "TemporaryFile", lambda dir: files.append(dir) or make(dir=dir))
    assert_allclose(model.fit(X, y).coef_, expected)
    assert set(files) == {tmp_path}
    assert len(list(tmp_path.iterdir())) == 1

    monkeypatch.setattr(scratch, "disk_usage", lambda folder: SimpleNamespace(free=0))
    with pytest.raises(MemoryError, match="TMPDIR"):
        model.fit(X, y)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
def test_large_narrow_arrays_are_multiplied_in_float32(dtype, monkeypatch):
    X, y = planted(rows=300, features=80)
    X = (8 * X + 40).astype(dtype)
    model = TraceNormClassifier(alpha_ratio=0.5, random_state=0)
    exact = model.fit(X, y).objective_
    assert model.components_.dtype == np.float64
    monkeypatch.setattr(base, "LEAST_SINGLE_VALUES", X.size)
    assert_allclose(model.fit(X, y).objective_, exact, rtol=1e-3)
    assert model.components_.dtype == model.decision_function(X).dtype == np.float32
