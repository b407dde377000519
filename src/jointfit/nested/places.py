"""What a chain needs of the place where its rows live, and what it does differently there."""

import warnings
from textwrap import fill
from typing import Any

from array_api_compat import is_torch_array

from jointfit.data import Data
from jointfit.nested.adapters.forward import runs_on_device
from jointfit.nested.chain import Chain
from jointfit.nested.heads import Head
from jointfit.nested.planner import Plan
from jointfit.nested.settings import Settings
from jointfit.nested.starts.embedding import declared_width
from jointfit.rows import Place, check_memory
from jointfit.solvers.descent import MOST_DRAWN_ROWS

# A layer's coordinates, those before the latest Z step, and its own outputs.
ARRAYS_PER_LAYER = 3


def suits_device(chain: Chain, head: Head, X: Any) -> bool:
    """Return whether every step runs on the device of X. If not, raise, unless NumPy can read X."""
    names = [name for name, step in chain.body if not runs_on_device(step)]
    names += [] if head.traits.on_device else [chain.last.name]
    if not names:
        return True
    problem = (
        f"Step {' and step '.join(map(repr, names))} cannot run on the device of X. Those that can "
        "are Linear, RBF, Dense, Prototypes, Codebook, Pooled, PCA, Normalizer and "
        "the scalers and, last, "
        "LogisticRegression, LinearRegression and Ridge."
    )
    if is_torch_array(X) and X.device.type == "cpu":
        warnings.warn(f"{problem} The tensor is read as a NumPy array instead.", stacklevel=3)
        return False
    raise TypeError(f"{problem} Use those, or pass X as a NumPy array.")


def check_footprint(chain: Chain, data: Data) -> None:
    """Raise if the coordinates, or the matrices among a layer's outputs, cannot fit in memory."""
    # Reducers are left out, since they refuse a width that the data cannot fill.
    widths = {
        layer.step.name: declared_width(chain, k) or 1
        for k, layer in enumerate(chain.layers)
        if not layer.is_reducer
    }
    size = ARRAYS_PER_LAYER * 4 * len(data)
    needs = {f"the coordinates of step {name!r}": size * width for name, width in widths.items()}
    capacity = None if data.place is Place.MEMORY else data.X.capacity
    remedy = "Lower that step's n_components, or spread X over more Dask workers"
    check_memory(needs, remedy, capacity)
    # Whitening and the chain rule's preconditioner each hold one, with its inverse.
    for name, width in widths.items():
        needs = {f"the covariance of the {width:,} outputs of step {name!r}": 2 * 8 * width**2}
        check_memory(needs, "Lower that step's n_components")


def place_note(place: Place, chain: Chain, plan: Plan | None, settings: Settings) -> str:
    """Return a paragraph, or none for rows in memory, on the steps that did not see every row."""
    if place is Place.MEMORY:
        return ""
    note = [f"The rows stayed {place}."]
    note += [
        f"{name} has no sums to add over them, so it was fitted to a sample of at most "
        f"{size:,} rows."
        for name, size in settings.sampled.items()
    ]
    if plan is not None:
        note += [
            f"{layer.step.name} has no sums to add, so its W steps were fitted to a bounded sample."
            for layer in chain.layers
            if not layer.stage._traits.by_sums
        ]
        if plan.batch_size is not None:
            note.append(
                f"Each W step drew its minibatches from a sample of {MOST_DRAWN_ROWS:,} rows."
            )
    return "\n\n" + fill(" ".join(note), 96)
