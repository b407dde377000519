import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

from jointfit.thresholds import best_threshold, check_threshold


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(60,), (40, 4)])
def test_no_threshold_has_a_better_f1(seed, shape):
    rng = np.random.default_rng(seed)
    scores = rng.integers(1, 12, size=shape) / 30
    truth, weight = rng.random(shape) < scores, rng.integers(3, size=shape[0])

    def f1(threshold):
        average = "micro" if truth.ndim == 2 else "binary"
        return f1_score(truth, scores > threshold, average=average, sample_weight=weight)

    found = best_threshold(scores, sparse.csr_array(truth) if truth.ndim == 2 else truth, weight)
    assert 0 < found < 1
    assert f1(found) == pytest.approx(max(map(f1, np.arange(12) / 30)))


def test_the_default_stays_unless_it_is_beaten():
    assert best_threshold(np.array([0.1, 0.6]), np.array([0, 1])) == 0.5
    assert best_threshold(np.array([0.1, 0.3]), np.array([0, 0])) == 0.5
    assert best_threshold(np.array([-3.0, -1.0]), np.array([0, 1]), default=0) == -2


@pytest.mark.parametrize("threshold", [0, 1, np.nan, True, None, "best", [0.3]])
def test_a_threshold_that_is_no_probability_is_refused(threshold):
    with pytest.raises(ValueError, match="between 0 and 1"):
        check_threshold(threshold, 2, multilabel=False)


@pytest.mark.parametrize("threshold", [0.3, "auto"])
def test_more_than_two_classes_take_no_threshold(threshold):
    check_threshold(threshold, 3, multilabel=True)
    with pytest.raises(ValueError, match="3 classes"):
        check_threshold(threshold, 3, multilabel=False)
