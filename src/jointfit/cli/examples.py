"""What ``jointfit fit`` is asked for, and what it makes of a table before it trains."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jointfit.cli.holdout import Holdout
from jointfit.io.table_model import TableModel


@dataclass(frozen=True)
class Choices:
    """The options of the command."""

    target: tuple[str, ...]
    steps: str | None
    estimator: str | None
    budget: int | None
    flash: int | None
    ram: int | None
    instructions: int | None
    chip: str | None
    task: str | None
    reject: float | None
    drop: tuple[str, ...]
    numeric: tuple[str, ...]
    date: tuple[str, ...]
    categorical: tuple[str, ...]
    text: tuple[str, ...]
    scale: bool | None
    metric: str | None
    order_by: str | None
    group: str | None
    shuffle: bool
    holdout: float | None
    seed: int
    progress: bool | None
    window: int | None
    hop: int | None


class Examples(NamedTuple):
    """The rows or the windows to learn from, and the model that reads them.

    Attributes
    ----------
    model : TableModel
        It has no estimator yet.
    rows : Cells or Windows
    which : str
        Which examples `split` holds out, in words, unless they are random.
    """

    model: TableModel
    rows: Any
    y: Any
    split: Holdout
    which: str
    groups: np.ndarray | None
    is_ordered: bool = False
