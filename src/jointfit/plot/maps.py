"""Maps: of rows in a model's coordinates, and of its classes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline

from jointfit.plot.canvas import annotate, axes_for, palette, unwrapped

GRID = 180
MOST_POINTS = 5000
MOST_NAMES = 400


def decision_map(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw rows at the coordinates that `transform` gives them, over the decision regions.

    Pass held-out rows: a map of the training rows shows clusters even for shuffled labels.

    The regions are drawn if there are exactly two coordinates. More are projected on two
    principal axes (a classifier's are those of its predicted classes' means), and a single axis is
    spread over a random height.

    Parameters
    ----------
    model : fitted estimator
    X : array-like
        Up to 5,000 of its rows are drawn.
    y : array-like, optional
        Colours the points; the default is the prediction. Of several targets, the first is shown.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model, X = unwrapped(model, "transform", "a model that has transform", X)
    Z = model.transform(X)
    if not Z.shape[1]:
        raise ValueError("The model has rank 0, so it has no coordinates. Lower alpha.")
    predicts = is_classifier(model) or is_regressor(model)
    predicted = model.predict(X) if predicts else None
    y = np.asarray(predicted if y is None else y)
    if y.ndim and len(y) != Z.shape[0]:
        raise ValueError(f"y has {len(y)} rows and X has {Z.shape[0]}. Match them.")
    drawn = np.random.default_rng(0).permutation(Z.shape[0])[:MOST_POINTS]
    Z = sparse.csr_array(Z)[drawn] if sparse.issparse(Z) else np.asarray(Z)[drawn]
    ax = axes_for(ax)
    has_groups = predicted is not None and is_classifier(model) and predicted.ndim == 1
    points = _in_the_plane(Z, np.asarray(predicted)[drawn] if has_groups else None, ax)
    ax.margins(0.08)
    dots = {"s": np.clip(8000 / len(drawn), 6, 24), "linewidths": 0, "rasterized": True}
    if not y.ndim:
        ax.scatter(points[:, 0], points[:, 1], **dots)
        return ax
    is_classes = y.ndim == 1 and not is_regressor(model)
    y = y[drawn].reshape(len(drawn), -1)[:, 0]
    decide = _from_coordinates(model) if predicts and Z.shape[1] == 2 else None
    if not is_classes:
        shown = ax.scatter(points[:, 0], points[:, 1], c=y.astype(float), **dots)
        ax.figure.colorbar(shown, ax=ax, label="target")
        if decide is not None:
            _shade(ax, lambda grid: shown.to_rgba(decide(grid).reshape(len(grid), -1)[:, 0]))
        return ax
    known = np.asarray(getattr(model, "classes_", [])).tolist()
    order = {name: at for at, name in enumerate(dict.fromkeys([*known, *y.tolist()]))}
    colours, codes = palette(len(order)), np.array([order[name] for name in y.tolist()])
    ax.scatter(points[:, 0], points[:, 1], c=colours[codes], **dots)
    if decide is not None:
        _shade(ax, lambda grid: colours[[order[name] for name in decide(grid).tolist()]])
    present, counts = np.unique(codes, return_counts=True)
    present = present[np.argsort(-counts, kind="stable")[:MOST_NAMES]]
    centres = np.array([np.median(points[codes == code], axis=0) for code in present])
    annotate(ax, centres, np.array([*order], object)[present].tolist(), colours[present])
    return ax


def _in_the_plane(Z: Any, groups: np.ndarray | None, ax: Axes) -> np.ndarray:
    """Return two columns to draw, and title the axes to say what they are."""
    title = "Map" if Z.shape[1] < 3 else f"Map: {Z.shape[1]} coordinates, projected"
    if min(Z.shape) < 3:
        points = Z[:, :2].toarray() if sparse.issparse(Z) else Z[:, :2]
    else:
        classes = np.unique([] if groups is None else groups)
        means = [Z[groups == one].mean(axis=0) for one in classes]
        with np.errstate(invalid="ignore"):  # identical rows have no variance to share out
            axes = PCA(1 if len(means) == 2 else 2, random_state=0)
            points = axes.fit(means if len(means) > 1 else Z).transform(Z)
    if points.shape[1] == 1:
        ax.set(title=title, xlabel="axis 1", ylabel="random height", yticks=[])
        return np.column_stack([points, np.random.default_rng(1).random(len(points))])
    ax.set(title=title, xlabel="axis 1", ylabel="axis 2")
    return points


def _from_coordinates(model: Any) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return the rest of the model: the function from coordinates to predictions."""
    if getattr(model, "sparse_alpha_", None):  # The sparse part reads the features themselves.
        return None
    if hasattr(model, "components_"):
        embedding = getattr(model, model._embedding_name)

        def predict(Z: np.ndarray) -> np.ndarray:
            scores = Z @ embedding.T + model.intercept_
            if not is_classifier(model):
                return scores
            return scores > 0 if model._multilabel else model.classes_[scores.argmax(axis=1)]

        return predict
    if not hasattr(model, "_steps"):
        return None
    rest = [*model.named_steps_.items()][len(model._through_output()) :]
    return Pipeline(rest).predict if rest and not hasattr(rest[0][1], "feature_names_in_") else None


def _shade(ax: Axes, colour: Callable[[np.ndarray], np.ndarray]) -> None:
    """Tint the background with the colour that each of its places has."""
    extent = (*ax.get_xlim(), *ax.get_ylim())
    across, up = np.meshgrid(np.linspace(*extent[:2], GRID), np.linspace(*extent[2:], GRID))
    image = colour(np.column_stack([across.ravel(), up.ravel()])).reshape(GRID, GRID, -1)
    ax.imshow(image[..., :3], extent=extent, origin="lower", aspect="auto", alpha=0.22, zorder=0)


def class_embedding(
    model: Any, labels: Sequence[Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a trace-norm model's classes or targets along its two strongest components.

    Names that would overlap are left out, those near the centre first.

    Parameters
    ----------
    model : fitted estimator
    labels : sequence, optional
        A name for each class or target. The default is `classes_`, or the targets' positions.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    targets = getattr(model, "targets", ())
    model, _ = unwrapped(model, "singular_values_", "a trace-norm model")
    embedding = getattr(model, model._embedding_name)
    if labels is None:
        plain = getattr(model, "classes_", range(len(embedding)))
        labels = targets if len(targets) == len(embedding) else plain
    names = list(labels)
    if len(names) != len(embedding):
        raise ValueError(f"Got {len(names)} labels for {len(embedding)} outputs. Name each once.")
    points = np.pad(embedding, [(0, 0), (0, 2)])[:, :2]
    ax = axes_for(ax)
    ax.scatter(points[:, 0], points[:, 1], s=18, linewidths=0)
    ax.margins(0.1)
    title = "Class embedding" if is_classifier(model) else "Target embedding"
    ax.set(title=title, xlabel="component 1", ylabel="component 2")
    outermost = np.argsort(-np.hypot(*(points - points.mean(axis=0)).T))[:MOST_NAMES]
    annotate(ax, points[outermost], [names[at] for at in outermost])
    return ax
