"""From a recording to its windows."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def windows(
    samples: Any, labels: Any = None, *, length: int, hop: int | None = None, groups: Any = None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Cut a recording into windows, none of which crosses a change of label or group.

    Each unbroken stretch is cut from its first sample on, and what is left at its end is dropped.

    Parameters
    ----------
    samples : array-like of shape (n_samples, n_channels) or (n_samples,)
        In order of time. Several recordings may follow each other, if `groups` tells them apart.
    labels : array-like of shape (n_samples,) or (n_samples, n_labels), optional
        A sample whose label is None or NaN is in no window.
    length : int
        The samples in a window.
    hop : int, optional
        The samples from the start of one window to that of the next. Default: `length`.
    groups : array-like of shape (n_samples,), optional
        The person, machine or recording that each sample is from.

    Returns
    -------
    X : ndarray of shape (n_windows, length, n_channels)
        A copy, in the dtype of `samples`.
    y : ndarray or None
        Each window's label.
    groups : ndarray of shape (n_windows,)
        Each window's group or, if none were given, the number of its stretch.

    Examples
    --------
    >>> X, y, groups = windows(range(10), [*"aaaaaabbbb"], length=4, hop=2)
    >>> X[:, 0, 0].tolist(), y.tolist(), groups.tolist()
    ([0, 2, 6], ['a', 'a', 'b'], [0, 0, 1])
    """
    samples = _check_samples(samples)
    labels = _one_for_each(labels, "labels", len(samples), most_axes=2)
    groups = _one_for_each(groups, "groups", len(samples), most_axes=1)
    hop = length if hop is None else hop
    for name, value in ("length", length), ("hop", hop):
        if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
            raise ValueError(f"{name} must be a whole number of samples from 1 on, not {value!r}.")
    if groups is not None and (gaps := _is_missing(groups)).any():
        raise ValueError(f"groups has no value for sample {gaps.argmax()}. Give each sample one.")
    usable = np.ones(len(samples), bool) if labels is None else ~_is_missing(labels)
    first, end = stretches(usable, *(key for key in (labels, groups) if key is not None))
    if (longest := (end - first).max(initial=0)) < length:
        raise ValueError(_too_long(length, longest, samples.shape))
    if labels is not None and labels.ndim == 1:
        _warn_of_lost_labels(labels[first], end - first, length)
    starts, stretch = window_starts(first, end, length, hop)
    return (
        windows_at(samples, starts, length),
        None if labels is None else labels[starts],
        stretch if groups is None else groups[starts],
    )


def stretches(usable: np.ndarray, *keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first sample and the end of each run of `usable` samples with the same `keys`."""
    index = np.flatnonzero(usable)
    is_cut = np.diff(index) > 1
    for key in keys:
        key = key[index]
        is_cut |= (key[1:] != key[:-1]).any(axis=tuple(range(1, key.ndim)))
    return np.r_[index[:1], index[1:][is_cut]], np.r_[index[:-1][is_cut], index[-1:]] + 1


def window_starts(
    first: np.ndarray, end: np.ndarray, length: int, hop: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first sample of each window that fits into a stretch, and that stretch."""
    counts = np.maximum((end - first - length) // hop + 1, 0)
    stretch = np.repeat(np.arange(len(first)), counts)
    within = np.arange(len(stretch)) - (np.cumsum(counts) - counts)[stretch]
    return first[stretch] + hop * within, stretch


def windows_at(samples: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """Return the windows that begin at `starts`, as (windows, length, channels)."""
    return np.ascontiguousarray(sliding_window_view(samples, length, 0).swapaxes(1, 2)[starts])


def _check_samples(samples: Any) -> np.ndarray:
    samples = np.asarray(samples)
    if samples.ndim not in (1, 2) or not samples.size:
        raise ValueError(
            f"samples has the shape {samples.shape}. Pass one recording, with a row for each "
            "sample and a column for each channel."
        )
    if samples.dtype.kind not in "biuf":
        raise ValueError(
            f"samples must be real numbers, and its dtype is {samples.dtype}. Pass the channels "
            "alone, without times or labels."
        )
    return samples.reshape(len(samples), -1)


def _one_for_each(values: Any, name: str, n_samples: int, most_axes: int) -> np.ndarray | None:
    if values is None:
        return None
    values = np.asarray(values)
    if values.dtype == object:  # pandas' NA cannot be compared
        values = np.where(np.vectorize(_is_gap, [bool])(values), np.nan, values)
    if not 0 < values.ndim <= most_axes or len(values) != n_samples:
        raise ValueError(
            f"{name} has the shape {values.shape}, and there are {n_samples} samples. Pass one "
            "entry for each."
        )
    return values


def _is_missing(values: np.ndarray) -> np.ndarray:
    return (values != values).reshape(len(values), -1).any(axis=1)


def _is_gap(value: Any) -> bool:
    return value is None or not isinstance(value == value, bool | np.bool_)


def _too_long(length: int, longest: int, shape: tuple[int, ...]) -> str:
    if longest == shape[0]:
        remedy = "transpose samples to (samples, channels)" if shape[1] >= length else "pass more"
        return f"length={length} is more than the {longest} samples. Lower it, or {remedy}."
    return (
        f"length={length} is longer than every stretch of one label and group: the longest has "
        f"{longest} sample(s). Lower it, or check that the samples are in order of time. For a "
        "target that keeps changing, leave out labels and cut the target into windows too."
    )


def _warn_of_lost_labels(labels: np.ndarray, sizes: np.ndarray, length: int) -> None:
    if lost := set(labels.tolist()) - set(labels[sizes >= length].tolist()):
        warnings.warn(
            f"{len(lost)} label(s), such as {min(lost, key=str)!r}, never last for {length} "
            "samples, and have no window. Lower length to keep them.",
            stacklevel=3,
        )
