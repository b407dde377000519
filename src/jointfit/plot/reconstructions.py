"""An autoencoder's inputs beside its outputs."""

from math import isqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from jointfit.plot.canvas import axes_for, unwrapped

# Square numbers of columns from this one on are taken for images.
FEWEST_PIXELS = 64
MOST_DOTS = 20_000


def reconstructions(
    model: Any,
    X: Any,
    *,
    shape: tuple[int, ...] | None = None,
    n_images: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows and what an autoencoder makes of them.

    Images are drawn above their reconstructions. For other data, each cell's reconstruction is
    plotted against its value.

    Parameters
    ----------
    model : fitted JointAutoencoder
    X : array-like
    shape : (height, width) or (height, width, 3), optional
        The shape of an image. By default, 64 or more columns that make a square are one.
    n_images : int, default=10
        How many of the first rows are drawn as images.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model, X = unwrapped(model, "embedding_", "an autoencoder", X)
    X = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "shape") else np.asarray(X)
    width, side = X.shape[1], isqrt(X.shape[1])
    if shape is None and width >= FEWEST_PIXELS and side**2 == width:
        shape = side, side
    if shape is not None and np.prod(shape) != width:
        raise ValueError(f"shape={shape} does not hold {width} columns. Give an image's shape.")
    X = X[: n_images if shape else max(MOST_DOTS // width, 1)]
    rebuilt = np.asarray(model.predict(X), float)
    given = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
    ax = axes_for(ax)
    ax.set_title("Reconstructions")
    if shape is None:
        ax.scatter(given, rebuilt, s=6, alpha=0.4, linewidths=0, rasterized=True)
        ax.axline((given.mean(), given.mean()), slope=1, color="0.4", linestyle="--", linewidth=1)
        ax.set(xlabel="a cell's value", ylabel="its reconstruction")
        return ax
    images = np.clip((np.stack([given, rebuilt]) - given.min()) / (np.ptp(given) or 1), 0, 1)
    images = images.reshape(2, len(given), *shape)
    # A frame of one pixel keeps the images apart.
    frame = [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)][: images.ndim]
    sheet = np.vstack([np.hstack(row) for row in np.pad(images, frame, constant_values=np.nan)])
    ax.imshow(
        np.nan_to_num(sheet, nan=1) if sheet.ndim == 3 else sheet, cmap="gray", vmin=0, vmax=1
    )
    ax.set_yticks(np.array([0.25, 0.75]) * len(sheet) - 0.5, ["given", "rebuilt"])
    ax.set_xticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
