"""The report's picture of the columns that a model relies on."""

import numpy as np
from matplotlib.axes import Axes

from jointfit.cli.targets import MEASURES, Task, score_predictions
from jointfit.io.cells import Cells
from jointfit.io.table_model import TableModel
from jointfit.plot.canvas import AS_WRITTEN, axes_for, label

# Rows are sampled, or repeated, to this number.
ROWS = 2000
MOST_BARS = 15


def reliance(model: TableModel, cells: Cells, y: np.ndarray, task: Task, *, ax: Axes) -> Axes:
    """Draw each column's permutation importance."""
    random = np.random.default_rng(0)
    chosen = np.resize(random.permutation(len(y)), ROWS)
    frame, y = model._typed(cells).iloc[chosen], y[chosen]

    def score(shuffled: str | None) -> float:
        changed = frame.copy()
        if shuffled is not None:
            changed[shuffled] = random.permutation(frame[shuffled].to_numpy())
        predicted = model.estimator_.predict(model.encoder_.transform(changed))
        return score_predictions(predicted, y, task)

    whole = score(None)
    falls = {name: whole - score(name) for name in frame}
    names = sorted(falls, key=falls.__getitem__)[-MOST_BARS:]
    axes_for(ax).barh(range(len(names)), [falls[name] for name in names])
    ax.set_yticks(range(len(names)), [*map(label, names)], **AS_WRITTEN)
    ax.set(title="Columns that the model relies on", xlabel=f"fall in {MEASURES[task]}")
    return ax
