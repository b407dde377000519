"""The picture of learned filters."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from jointfit.plot.canvas import axes_for, steps_within

N_FREQUENCIES = 256


def filters(model: Any, *, rate: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw the frequency response of each filter of the first `Filters` stage.

    A filter that reads several channels has the root of their summed squared gains. Each curve is
    scaled to a peak of one, and coloured by where that lies.

    Parameters
    ----------
    model : fitted estimator
        A `Filters`, or a chain that holds one.
    rate : float, optional
        The samples in a second. Without it, frequencies are in cycles per sample.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(model)
    if rate is not None and not 0 < rate < np.inf:
        raise ValueError(f"rate must be a positive number of samples in a second; got {rate!r}.")
    taps = next((step.filters_ for step in steps_within(model) if hasattr(step, "filters_")), ())
    if not len(taps):
        raise TypeError(f"This picture needs filters; this {type(model).__name__} has none.")
    taps, size = np.asarray(taps), 2 * max(N_FREQUENCIES, np.shape(taps)[1])
    gains = np.linalg.norm(np.fft.rfft(taps - taps.mean(axis=1, keepdims=True), size, 1), axis=2)
    frequencies, ax = np.fft.rfftfreq(size, 1 / (rate or 1)), axes_for(ax)
    for gain in sorted(gains, key=np.argmax):
        colour = colormaps["viridis"](0.9 * (gain.argmax() / len(gain)) ** 0.7)
        ax.plot(frequencies, gain / (gain.max() or 1), color=colour, linewidth=1.2)
    ax.set(xlim=(0, frequencies[-1]), ylim=(0, 1.03), ylabel="gain")
    ax.set_xlabel("frequency, " + ("Hz" if rate else "cycles per sample"))
    ax.set_title(f"{len(taps)} learned filter{'s' * (len(taps) > 1)} of {taps.shape[1]} taps")
    return ax
