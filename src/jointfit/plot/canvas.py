"""What the pictures share: axes, colours, text, and the model within its wrappers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

AS_WRITTEN: dict[str, Any] = {"parse_math": False, "usetex": False}
LONGEST_LABEL = 28


def axes_for(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # it starts a backend, which callers with axes may not want

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def unwrapped(model: Any, needs: str, what: str, X: Any = None) -> tuple[Any, Any]:
    """Return the estimator that has the attribute `needs`, and X as that estimator takes it."""
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        X = model[:-1].transform(X) if X is not None and len(model) > 1 else X
        return unwrapped(model[-1], needs, what, X)
    if hasattr(model, "encode"):  # from the command line
        return unwrapped(model.estimator_, needs, what, None if X is None else model.encode(X))
    if not hasattr(model, needs) and hasattr(model, "named_steps_"):
        *_, last = model.named_steps_.values()
        model = last if X is None and hasattr(last, needs) else model
    if not hasattr(model, needs):
        raise TypeError(f"This picture needs {what}; got {type(model).__name__}.")
    return model, X


def steps_within(model: Any) -> Iterator[Any]:
    """Yield the fitted steps within a model, in the order that rows pass through them."""
    held = getattr(model, "named_steps_", None) or getattr(model, "named_steps", None) or {}
    names = ["encoder_", "estimator_", "best_estimator_", *["stage_"] * (not is_pooled(model))]
    inner = [*held.values(), *(vars(model)[name] for name in names if name in vars(model))]
    if not inner:
        yield model
    for step in inner:
        if hasattr(step, "fit"):
            yield from steps_within(step)


def is_pooled(step: Any) -> bool:
    return hasattr(step, "window") and hasattr(step, "stage_")


def palette(count: int) -> np.ndarray:
    """Return RGB rows that tell neighbouring classes apart."""
    if count <= 20:
        pairs = colormaps["tab20"](np.arange(20))
        return np.vstack([pairs[::2], pairs[1::2]])[:count, :3]
    return colormaps["turbo"](0.05 + 0.9 * (np.arange(count) * 0.618 % 1))[:, :3]


def label(value: Any, longest: int = LONGEST_LABEL) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(value))
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def annotate(ax: Axes, points: np.ndarray, names: Sequence[Any], frames: Any = None) -> None:
    """Write names above points, in order, but none that would overlap or be cut off.

    With `frames`, a colour for each, the names stand in boxes that serve as a legend.
    """
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.draw_without_rendering()  # settles the layout, on which the overlaps depend
    taken: list[Any] = []
    box = {"boxstyle": "round,pad=0.2", "facecolor": (1, 1, 1, 0.8), "linewidth": 1.2}
    for at, (point, name) in enumerate(zip(points, names, strict=True)):
        text = ax.annotate(
            label(name),
            tuple(point),
            (0, 4 if frames is None else 8),
            textcoords="offset points",
            ha="center",
            va="bottom",
            size=10 if len(names) <= 30 else 7,
            bbox=None if frames is None else box | {"edgecolor": frames[at]},
            in_layout=False,
            **AS_WRITTEN,
        )
        extent = text.get_window_extent().padded(1)
        if extent.count_overlaps(taken) or extent.x0 < 0 or extent.x1 > figure.bbox.x1:
            text.remove()
        else:
            taken.append(extent)
