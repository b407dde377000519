"""Validation of row weights."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from jointfit.rows.places import fetched


def check_weights(weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    """Return `weight` as a float64 vector of `n_rows` usable weights, or None for None."""
    if weight is None:
        return None
    if np.isscalar(weight):
        weight = np.full(n_rows, weight)
    weight = check_array(fetched(weight), ensure_2d=False, dtype=np.float64, input_name=name)
    if weight.shape != (n_rows,):
        raise ValueError(
            f"{name} has shape {weight.shape}, but there are {n_rows} rows. "
            "Pass one weight for each row."
        )
    if weight.min() < 0:
        raise ValueError(f"{name} has negative values. Use a weight of 0 to drop a row.")
    if not weight.any():
        raise ValueError(f"Every weight in {name} is zero. Give some rows a positive weight.")
    return weight
