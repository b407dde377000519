"""Where the trials run, and how a search answers the person who waits for it."""

import numpy as np
import pytest
import sklearn
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_array_equal

from jointfit import JointClassifier
from jointfit.families import Centres


@pytest.fixture
def outcome(hidden_classes):
    def outcome(**options):
        X, y, X_new, _ = hidden_classes
        model = JointClassifier(budget=300, validation_fraction=0.25, random_state=0, **options)
        return model.fit(X, y).trials_, model.predict_proba(X_new).tolist()

    return outcome


def test_two_threads_give_the_result_of_one(outcome):
    assert outcome(n_jobs=2) == outcome(n_jobs=1)


def test_a_cluster_runs_the_trials_and_gives_the_same_result(outcome):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=False, silence_logs=50, **options) as cluster,
        Client(cluster),
        parallel_config(backend="dask"),
    ):
        found = outcome(n_jobs=2)
        assert cluster.scheduler.n_tasks >= len(found[0])
    assert found == outcome()


def test_ctrl_c_leaves_the_best_model_so_far(hidden_classes, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    X, y, X_new, y_new = hidden_classes
    monkeypatch.setattr(Centres, "train", interrupt)
    with pytest.raises(KeyboardInterrupt):
        (model := JointClassifier(budget=300, random_state=0)).fit(X, y)
    assert model.score(X_new, y_new) > 0.9
    assert model.n_bytes_ <= 300


def test_verbose_counts_the_trials(outcome, capsys):
    outcome()
    assert not capsys.readouterr().err
    outcome(verbose=1)
    assert " trials" in capsys.readouterr().err


def test_frames_as_scikit_learns_output_change_nothing(hidden_classes):
    X, y, X_new, _ = hidden_classes
    model = JointClassifier(budget=300, validation_fraction=0.25, random_state=0)
    expected = model.fit(X, y).predict(X_new)
    with sklearn.config_context(transform_output="pandas"):
        assert_array_equal(model.fit(X, y).predict(X_new), expected)


def test_a_gap_that_training_never_had_is_refused_by_its_place(hidden_classes):
    X, y, X_new, _ = hidden_classes
    X_new[5, 1] = np.nan
    with pytest.raises(ValueError, match="column 1 at position 5"):
        JointClassifier(budget=64, random_state=0).fit(X, y).predict(X_new)
