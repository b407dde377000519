"""Words and prototypes as pictures."""

from math import ceil, isqrt, prod, sqrt
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from jointfit.plot.canvas import AS_WRITTEN, axes_for, is_pooled, label, steps_within
from jointfit.plot.reconstructions import FEWEST_PIXELS

MOST_WORDS, MOST_LABELLED = 400, 120


class Words(NamedTuple):
    """`values` has a row for each word. `shape` is that of its picture, if the step knows it."""

    values: Any
    title: str
    shape: tuple[int, ...] | None = None
    classes: np.ndarray | None = None
    are_points: bool = True
    """Whether they are rows that the step might be given, rather than directions or windows."""


def words(model: Any, *, shape: tuple[int, ...] | None = None, ax: Axes | None = None) -> Axes:
    """Draw the words or prototypes of the first step that has any, up to 400 of them.

    Words of images are drawn as images. Those of sequences have time across and the channels
    down, in standard deviations. Other words are the lines of a heat map. Prototypes that have a
    class are sorted by it. Prototypes and k-means centres are taken back through the scalers and
    reducers before them, if all of those have an `inverse_transform`.

    Parameters
    ----------
    model : fitted estimator
        A `Codebook`, `Pooled` or `Prototypes`, k-means, Nystroem or dictionary learning, or a
        chain that holds one.
    shape : (height, width) or (height, width, channels), optional
        The shape of a word's picture. By default it is the window of a `Pooled` stage; otherwise
        64 or more columns that make a square are an image.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(model)
    steps = [*steps_within(model)]
    at = next((at for at, step in enumerate(steps) if _words_of(step)), None)
    if at is None or (found := _words_of(steps[at])) is None:
        raise TypeError(
            "This picture needs a Codebook, Pooled or Prototypes stage, or k-means, Nystroem or "
            f"dictionary learning; this {type(model).__name__} has none."
        )
    count = found.values.shape[0]
    order = np.arange(count) if found.classes is None else np.argsort(found.classes, kind="stable")
    order = order[np.linspace(0, count - 1, min(count, MOST_WORDS)).round().astype(int)]
    values = found.values[order]
    values = values.toarray() if sparse.issparse(values) else np.asarray(values, float)
    names = [] if found.classes is None else [label(name, 12) for name in found.classes[order]]
    if found.are_points and all(hasattr(step, "inverse_transform") for step in steps[:at]):
        for step in reversed(steps[:at]):
            values = np.asarray(step.inverse_transform(values), float)
    shape, width = shape or found.shape, values.shape[1]
    if shape is None and width >= FEWEST_PIXELS and isqrt(width) ** 2 == width:
        shape = isqrt(width), isqrt(width)
    if shape is not None and (len(shape) not in (2, 3) or prod(shape) != width):
        raise ValueError(f"shape={shape} is no picture of {width} values. Give a word's shape.")
    ax = axes_for(ax)
    ax.set_title(found.title if count == len(order) else f"{found.title}: {len(order)} of {count}")
    if shape is None:
        _draw_lines(ax, values, names)
    else:
        _draw_tiles(ax, values.reshape(len(values), *shape[:2], -1), names)
    return ax


def _words_of(step: Any) -> Words | None:
    if is_pooled(step):
        return _pooled_words(step)
    if hasattr(step, "prototypes_"):
        classes = getattr(step, "prototype_classes_", None)
        return Words(step.prototypes_, "Prototypes", classes=classes)
    if hasattr(step, "words_"):
        return Words(step.words_, "Words", are_points=step.coding != "sparse")
    if hasattr(step, "cluster_centers_"):
        return Words(step.cluster_centers_, "Centres")
    if hasattr(step, "component_indices_") or hasattr(step, "transform_algorithm"):
        return Words(step.components_, "Words", are_points=hasattr(step, "component_indices_"))
    return None


def _pooled_words(pooled: Any) -> Words:
    inner, windows = pooled.stage_, pooled._model.windows
    values = np.asarray(inner.words_ if hasattr(inner, "words_") else inner.coef_)
    values = values.reshape(len(values), *windows.window, -1)
    if len(windows.window) == 1:
        values = values.transpose(0, 2, 1)
    return Words(values.reshape(len(values), -1), "Words", values.shape[1:], are_points=False)


def _limits(values: np.ndarray) -> tuple[float, float]:
    """Return a range that a few extreme values do not stretch."""
    low, high = np.percentile(values, [1, 99])
    return (low, high) if high > low else (values.min(), values.min() + (np.ptp(values) or 1))


def _draw_lines(ax: Axes, values: np.ndarray, names: list[str]) -> None:
    """Each column is in its own standard deviations, since their units may differ."""
    spread = values.std(axis=0)
    scores = (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
    image = ax.imshow(
        scores, cmap="RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto", interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label="standard deviations among the words")
    ax.set(xlabel="column", ylabel="class" if names else "word")
    ax.locator_params(integer=True)
    if names:
        firsts = [at for at, name in enumerate(names) if not at or name != names[at - 1]]
        ax.set_yticks(firsts, [names[at] for at in firsts], **AS_WRITTEN)


def _draw_tiles(ax: Axes, tiles: np.ndarray, names: list[str]) -> None:
    """Three channels are colours. Any other number of them stand side by side."""
    low, high = _limits(tiles)
    tiles = np.clip((tiles - low) / (high - low), 0, 1)
    if tiles.shape[3] != 3:
        tiles = np.concatenate(np.moveaxis(tiles, 3, 0), axis=2)[..., None]
    count, height, width, depth = tiles.shape
    # A gap keeps the tiles apart, and above each leaves room for its class.
    names = names if count <= MOST_LABELLED else []
    above = max(height // 2, 1) if names else 1
    height, width = height + above, width + 1
    across = min(ceil(sqrt(1.5 * count * height / width)), count)
    gaps = (0, -count % across), (above, 0), (0, 1), (0, 0)
    tiles = np.pad(tiles, gaps, constant_values=np.nan).reshape(-1, across, height, width, depth)
    sheet = tiles.transpose(0, 2, 1, 3, 4).reshape(-1, across * width, depth)
    sheet = np.nan_to_num(sheet, nan=1) if depth == 3 else sheet[..., 0]
    # No grey is as white as the gaps.
    ax.imshow(sheet, cmap="gray", vmin=0, vmax=1.1, interpolation="nearest")
    for at, name in enumerate(names):
        place = (at % across + 0.5) * width - 1, at // across * height + above - 0.5
        ax.text(*place, name, ha="center", va="bottom", size=7, **AS_WRITTEN)
    ax.set_axis_off()
