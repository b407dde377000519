import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jointfit import windows


@pytest.mark.parametrize(("length", "hop"), [(1, None), (5, None), (5, 2), (4, 7)])
def test_windows_are_those_of_a_loop_over_each_stretch(length, hop):
    random = np.random.default_rng(length)
    samples = random.integers(-100, 100, (400, 3), np.int8)
    labels, people = random.choice([*"abc"], 20).repeat(20), np.arange(400) // 130
    starts, first = [], 0
    for end in range(1, 401):
        if end == 400 or (labels[end], people[end]) != (labels[first], people[first]):
            starts += range(first, end - length + 1, hop or length)
            first = end
    X, y, groups = windows(samples, labels, length=length, hop=hop, groups=people)
    assert_array_equal(X, [samples[at : at + length] for at in starts])
    assert_array_equal(y, labels[starts])
    assert_array_equal(groups, people[starts])
    assert X.dtype == np.int8
    assert X.flags.c_contiguous


def test_a_recording_without_labels_is_one_stretch_of_one_channel():
    X, y, groups = windows(np.arange(7.0), length=3)
    assert (X.tolist(), y, groups.tolist()) == ([[[0], [1], [2]], [[3], [4], [5]]], None, [0, 0])


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "a", None, None, None, "a", "a", "b", "b"],
        [1, 1, np.nan, np.nan, np.nan, 1, 1, 2, 2],
        pd.Series(["a", "a", None, None, None, "a", "a", "b", "b"], dtype="string"),
        pd.Series([1, 1, None, None, None, 1, 1, 2, 2], dtype="Int64"),
        pd.DataFrame({"p": [1, 1, 1, 1, 1, 1, 1, 1, 1], "q": [0, 0, *[np.nan] * 3, 0, 0, 1, 1]}),
    ],
)
def test_unlabelled_samples_end_a_stretch_and_are_in_no_window(labels):
    X, y, groups = windows(pd.DataFrame({"x": range(9)}), labels, length=2, hop=1)
    assert (X[:, 0, 0].tolist(), groups.tolist()) == ([0, 5, 7], [0, 1, 2])
    assert y.tolist() == np.asarray(labels)[[0, 5, 7]].tolist()
    assert y.dtype != object or isinstance(y[0], str)


def test_a_label_that_never_fills_a_window_is_named():
    with pytest.warns(UserWarning, match="such as 'tap', never last for 3 samples"):
        windows(range(8), ["idle"] * 3 + ["tap"] * 2 + ["idle"] * 3, length=3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": 21}, "more than the 20 samples"),
        ({"samples": np.zeros((3, 20))}, "transpose"),
        ({"labels": np.arange(20) // 3}, "the longest has 3 sample"),
        ({"labels": [None] * 20}, "the longest has 0 sample"),
        ({"length": 2.5}, "length must be a whole number"),
        ({"hop": 0}, "hop must be a whole number"),
        ({"labels": [0] * 19}, "there are 20 samples"),
        ({"groups": [0] * 19 + [None]}, "no value for sample 19"),
        ({"samples": np.zeros((20, 4, 3))}, "a row for each sample"),
        ({"samples": pd.DataFrame({"x": range(20), "time": "noon"})}, "the channels alone"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        windows(**{"samples": np.zeros((20, 2)), "length": 4} | arguments)
