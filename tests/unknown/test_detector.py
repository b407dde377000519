import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

import jointfit
from jointfit import Budget, JointOutlierDetector
from jointfit.integer import arrays
from jointfit.integer.unknown import LEAST, OCTAVE, Shape
from jointfit.stages import nearest


def ring(n_rows, seed=0):
    """Rows near a circle that lies askew in twelve columns. Its centre is the mean, yet empty."""
    random, plane = np.random.default_rng(seed), np.random.default_rng(9).standard_normal((2, 12))
    angle = random.uniform(0, 2 * np.pi, n_rows)
    X = np.column_stack([np.cos(angle), np.sin(angle)]) @ plane
    return X + 0.05 * random.standard_normal(X.shape)


def detector(X, **options):
    """Unless it is given time, the first size that fits wins."""
    usual = {"contamination": 0.02, "max_time": 0, "random_state": 0}
    return JointOutlierDetector(**usual | options).fit(X)


@parametrize_with_checks([JointOutlierDetector(contamination=0.1, max_time=0)])
def test_the_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("budget", [None, 200, Budget(flash=1400, ram=260, instructions=30_000)])
def test_false_alarms_are_as_asked_and_the_empty_middle_is_found(budget):
    model, new = detector(ring(1500), budget=budget, max_time=None), ring(4000, 1)
    assert 0.01 < np.mean(model.predict(new) < 0) < 0.035
    assert (model.predict(new / 4) < 0).all()
    if budget is not None:
        assert model._integer is not None
        assert model.cost_.load(jointfit.integer.budget.as_budget(budget).limits) <= 1


@pytest.mark.parametrize("shape", [Shape(), Shape(count=9, mean_bits=6), Shape(3, 8, 9)])
def test_the_score_is_the_distance_to_the_nearest_reconstruction(shape):
    X = ring(300) + np.random.default_rng(0).normal(0, 0.1, (300, 12))
    layer = nearest.fit_distance(X, shape, 0)
    points = layer.codes * layer.step.astype(float) * 2**layer.step_shift
    if shape.n_axes:
        axes = (2.0 * layer.axes - 255) * layer.scale / 2 ** (8 + layer.scale_shift)
        points = (points - 7.5 * layer.step * 2**layer.step_shift) @ axes.T
    points = points if shape.count else np.zeros((1, 12))
    wanted = cdist(X, (points + layer.mean) / layer.gain, "sqeuclidean").min(axis=1)
    wanted = -np.log2(wanted + LEAST / layer.gain[0] ** 2)
    # The logarithm is a line between powers of two, and rounded axes are not quite orthonormal.
    assert_allclose(layer.forward(arrays, X)[:, 0] / OCTAVE, wanted + 0.04, atol=0.15)
    whole = layer.rounded(2.0**-12).forward(arrays, np.rint(X * 2**12))
    assert_allclose(whole[:, 0] / OCTAVE, wanted, atol=0.2)


def test_the_axes_turn_to_where_the_prototypes_differ(monkeypatch):
    """Principal axes would mix the clusters' direction with that of the noise."""
    random = np.random.default_rng(0)
    X = random.standard_normal((2000, 8)) * [0.05, 1, *[0.3] * 6]
    X[:, 0] += random.choice([-1, 1], 2000)
    X[:, 1] += 0.2 * X[:, 0]

    def error():
        return np.mean(
            2 ** -(nearest.in_blocks(nearest.fit_distance(X, Shape(1, 8, 2), 0), X) / OCTAVE)
        )

    together = error()
    fixed = nearest.randomized_svd(X - X.mean(axis=0), 1, random_state=0)[2].T
    rounded = nearest._with_axes
    monkeypatch.setattr(nearest, "_with_axes", lambda one, _, bits: rounded(one, fixed, bits))
    assert together < 0.93 * error()


def test_a_few_outliers_in_training_change_neither_the_model_nor_the_threshold():
    X, new, random = ring(1500), ring(3000, 1), np.random.default_rng(2)
    X[:45] = random.standard_normal((45, 12)) * 10 ** random.uniform(0, 4, (45, 1))
    model = detector(X, budget=400)
    assert (model.predict(X[:45]) < 0).all()
    assert (model.predict(new / 2) < 0).all()
    assert 0.008 < np.mean(model.predict(new) < 0) < 0.035


def test_groups_make_the_threshold_one_for_new_groups():
    random, groups = np.random.default_rng(0), np.arange(1600) // 20
    X = random.standard_normal((80, 5))[groups] + 0.1 * random.standard_normal((1600, 5))
    model = JointOutlierDetector(contamination=0.1, max_time=0, random_state=0)
    new = random.standard_normal((2000, 5))
    assert np.mean(model.fit(X).predict(new) < 0) > 0.8
    assert np.mean(model.fit(X, groups=groups).predict(new) < 0) < 0.2


@pytest.mark.parametrize("budget", [None, 300])
def test_one_wild_column_is_found_even_if_it_never_changed(budget):
    X = np.column_stack([ring(600) * 10 ** np.linspace(0, 3, 12), np.full(600, 5.0)])
    model = detector(X, budget=budget)
    assert (model.predict(X[:13] + 1e30 * np.eye(13)) < 0).all()
    assert (model.predict(X[:20] + np.eye(13)[12]) < 0).all()


def test_a_table_is_read_and_its_later_dates_are_no_outliers():
    random = np.random.default_rng(0)
    kind = random.integers(2, size=900)
    table = pd.DataFrame(
        {
            "when": np.datetime64("2020-01-01", "s") + random.integers(2000, size=900) * 86_400,
            "kind": np.array(["pump", "fan"])[kind],
            "load": 50 * kind + random.standard_normal(900),
        }
    )
    model = detector(table, budget=1500)
    later = table.assign(when=table.when + pd.Timedelta(days=28 * 365.25))
    assert_array_equal(model.predict(later), model.predict(table))
    assert (model.predict(table.assign(load=400.0)) < 0).all()


def test_bad_input_is_refused_with_its_remedy():
    with pytest.raises(ValueError, match="contamination must be a share"):
        detector(ring(50), contamination="auto")
    with pytest.raises(ValueError, match="reads no running text"):
        detector([f"the motor {k % 7} runs" for k in range(50)])
    with pytest.raises(ValueError, match="smallest that would do"):
        detector(ring(50), budget=Budget(flash=100))
    assert "cannot promise less than 2%" in " ".join(
        detector(ring(50), contamination=0.001).explain().split()
    )


def test_sequences_may_be_padded_or_have_their_channels_first():
    random = np.random.default_rng(0)
    X = np.sin(np.arange(64)[:, None] + random.uniform(0, 7, (200, 1, 2)))
    X += 0.1 * random.standard_normal(X.shape)
    X[::3, 40:] = np.nan
    faster = np.sin(2 * np.arange(64)[:, None] + random.uniform(0, 7, (20, 1, 2)))
    model, swapped = detector(X, budget=300), detector(X.swapaxes(1, 2), budget=300)
    assert (model.predict(faster) < 0).all()
    assert_array_equal(model.score_samples(X), swapped.score_samples(X.swapaxes(1, 2)))


def test_a_tight_budget_gets_cheaper_filters():
    X = np.random.default_rng(0).integers(-99, 99, (100, 128, 3))
    roomy, tight = (detector(X, budget=Budget(instructions=n)) for n in (10**6, 50_000))
    assert tight.cost_.instructions <= 50_000 < roomy.cost_.instructions
    assert len(tight.named_steps_["filters"].filters_) < len(roomy.named_steps_["filters"].filters_)
