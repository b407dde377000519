import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

from jointfit import JointClassifier, windows
from jointfit.data import check_data, with_units
from jointfit.estimators.inputs import check_input
from jointfit.holdout import find_units_and_starts, random_folds, random_split
from jointfit.recordings import overlaps
from jointfit.recordings.cutting import windows_at
from jointfit.rows import Rows
from jointfit.search.chains.validation import plan_validation
from jointfit.search.folds import plan_splits
from jointfit.stages import Dense, Pooled
from jointfit.steps import Step

LENGTH, SAMPLES = 160, 12_000
SIGNALS = {
    "floats": lambda random, n: random.standard_normal((n, 2)),
    "bits": lambda random, n: random.integers(2, size=(n, 1), dtype=np.uint8),
    "coarse walk": lambda random, n: random.integers(-1, 2, (n, 1)).cumsum(0).astype(np.int16),
    "railed": lambda random, n: np.clip(random.normal(size=(n, 1)) * 9, -1, 1).astype(np.int8),
    "gaps": lambda random, n: np.where(random.random((n, 3)) < 0.1, np.nan, random.random((n, 3))),
}


def find_starts(X):
    return overlaps.find_starts(X, X.shape[1:])


def share_samples(first, length=LENGTH):
    return abs(first[:, None] - first) < length


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("hop", [1, 37, 80, "irregular"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_shuffled_windows_are_put_back_in_time(signal, hop, axes):
    random = np.random.default_rng(0)
    first = np.cumsum(random.integers(70, size=120) if hop == "irregular" else np.full(120, hop))
    first = random.permutation(first)
    X = windows_at(SIGNALS[signal](random, SAMPLES), first, LENGTH).transpose(axes)
    starts = find_starts(X) * LENGTH
    assert_array_equal(np.rint(starts - starts.min()), first - first.min())


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("length", [8, 24, 100])
def test_chance_does_not_join_windows_that_share_no_sample(signal, length):
    X = windows(SIGNALS[signal](np.random.default_rng(0), 3000 * length), length=length)[0]
    assert find_starts(X) is None


def test_silence_at_both_ends_of_clips_is_no_overlap():
    random = np.random.default_rng(0)
    X = random.integers(-9, 10, (500, 200, 1))
    X[abs(np.arange(200) - 100) > random.integers(20, 90, (500, 1))] = 0
    X[::10] = 0
    assert find_starts(X) is None


def test_windows_that_begin_in_silence_are_found_by_what_follows_it():
    samples = np.random.default_rng(0).standard_normal((3000, 1))
    samples[np.arange(3000) % 100 < 70] = 0
    first = np.arange(0, 2800, 20)
    assert_array_equal(np.rint(find_starts(windows_at(samples, first, LENGTH)) * LENGTH), first)


def test_a_few_coarse_windows_among_many_fine_ones_keep_their_overlaps():
    random = np.random.default_rng(0)
    coarse = windows(SIGNALS["bits"](random, 2000), length=LENGTH, hop=80)[0]
    starts = find_starts(np.concatenate([coarse, random.random((4000, LENGTH, 1))]))
    assert_array_equal(np.diff(starts[: len(coarse)]), 0.5)


def test_windows_of_a_signal_that_repeats_exactly_are_one_unit():
    X = windows(np.sin(np.arange(3000) % 50), length=LENGTH, hop=7)[0]
    assert not find_units_and_starts(X, np.arange(len(X)), None, False)[0].any()


def test_a_memory_map_is_read_in_pieces(tmp_path):
    samples = np.random.default_rng(0).integers(-999, 999, (2**21, 2), np.int16)
    np.save(tmp_path / "X.npy", windows(samples, length=1024, hop=256)[0])
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(
        overlaps.find_starts(Rows(X[:9].reshape(9, -1)), (1024, 2)), np.arange(9) / 4
    )
    tracemalloc.start()
    starts, peak = find_starts(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(starts, np.arange(len(X)) / 4)
    assert peak < X.nbytes / 2


def recording(n_stretches, n_classes, hop, *, crossing=False):
    """Return shuffled windows of equal stretches, their classes, stretches and first samples."""
    random, size = np.random.default_rng(0), SAMPLES // n_stretches
    first = random.permutation(np.arange(0, SAMPLES - LENGTH, hop))
    first = first[crossing | (first % size <= size - LENGTH)]
    X = windows_at(random.standard_normal((SAMPLES, 1)), first, LENGTH)
    return X, first // size % n_classes, first // size, first


def honest_splits(X, y, groups, first):
    """Return five folds, having checked them and a single split."""
    units, starts = find_units_and_starts(X, y, groups, True)
    folds = random_folds(units, y, 5, 0, starts)
    for train, test in [*folds, random_split(units, y, 0.2, 0, starts)]:
        assert not share_samples(first)[np.ix_(train, test)].any()
        assert set(y[train]) == set(y)
    return folds


@pytest.mark.parametrize("hop", [5, 80])
@pytest.mark.parametrize("crossing", [False, True])
@pytest.mark.parametrize("n_stretches", [3, 6])
@pytest.mark.parametrize("grouping", ["none", "stretches", "one", "rows"])
def test_classes_of_one_or_two_recordings_are_held_out_in_blocks(
    hop, crossing, n_stretches, grouping
):
    X, y, stretch, first = recording(n_stretches, 3, hop, crossing=crossing)
    groups = {"stretches": stretch, "one": 0 * y, "rows": np.arange(len(y))}.get(grouping)
    folds = honest_splits(X, y, groups, first)
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(len(y)))
    assert len(folds) == 5
    for train, test in folds:
        assert len(set(y[test])) == 3
        assert len(train) > len(y) / 3


@pytest.mark.parametrize(("crossing", "has_groups"), [(False, False), (False, True), (True, True)])
def test_many_recordings_are_held_out_whole(crossing, has_groups):
    X, y, stretch, first = recording(20, 2, 40, crossing=crossing)
    for train, test in honest_splits(X, y, stretch if has_groups else None, first):
        assert len(set(stretch[test])) == 4
        assert not set(stretch[test]) & set(stretch[train])


def test_three_groups_stay_whole_though_one_has_a_class_of_its_own():
    X, y, stretch, first = recording(12, 2, 40)
    folds = honest_splits(X, np.where(stretch == 0, 2, y), stretch // 4, first)
    assert sorted(set(stretch[test] // 4) for _, test in folds) in ([{1}, {2}], [{2}, {1}])


def test_groups_that_each_have_a_class_of_their_own_are_cut():
    X, y, stretch, first = recording(6, 6, 40)
    assert len(honest_splits(X, y * (y % 2), stretch // 2, first)) == 5


def test_a_class_of_one_window_is_always_trained_on():
    X, y, _, first = recording(2, 2, 10)
    honest_splits(X, np.where(first == 1000, 2, y), None, first)


def test_one_recording_a_class_without_overlaps_is_held_out_in_runs_of_rows():
    X, y, groups = windows(np.random.default_rng(0).random(800), np.arange(800) // 400, length=20)
    units, starts = find_units_and_starts(X, y, groups, True)
    assert starts is None
    assert_array_equal(units, np.arange(40) // 4)


def test_chains_and_searches_are_judged_on_windows_that_they_cannot_remember():
    X, y, _, first = recording(2, 2, 4)
    data = with_units(check_data(X, y, None, 1, classify=True), classify=True)
    task, features = JointClassifier()._task(data, Step("", None)), np.sort(X[..., 0])
    for fraction in "auto", 0.2:
        search = plan_splits(data, task, fraction, 0)
        for train, test in (*search, *plan_validation(data, task, fraction, [], 0).splits):
            assert not share_samples(first)[np.ix_(train, test)].any()

    def score(splits):
        model = KNeighborsClassifier(1)
        scores = [model.fit(features[a], y[a]).score(features[b], y[b]) for a, b in splits]
        return np.mean(scores)

    assert score(KFold().split(X)) > 0.95
    assert score(plan_splits(data, task, "auto", 0)) < 0.65


def test_the_splits_of_cv_lose_overlapping_windows_or_else_warn():
    X, y, _, first = recording(6, 2, 10)
    order = np.argsort(first)
    model = JointClassifier(
        [Pooled(Dense(2), shape=(LENGTH, 1), window=3), KNeighborsClassifier()], cv=KFold(4)
    )
    for train, test in check_input(model, X[order], y[order]).splits:
        assert not share_samples(first[order])[np.ix_(train, test)].any()
    with pytest.warns(UserWarning, match="scores will be too good"):
        check_input(model, X, y)
