"""What an export gives away of the rows that its model was trained on."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator

from jointfit.stages import RBF

# Where support vector machines, neighbours, kernel methods and Gaussian processes keep rows.
ROW_ATTRIBUTES = {"support_vectors_", "_fit_X", "X_fit_", "X_train_", "component_indices_"}


def disclosures(model: Any) -> list[str]:
    """Return a sentence for each kind of step that would carry training data into an export."""
    found = {type(step).__name__: what for step in estimators_in(model) if (what := _held_by(step))}
    return [
        f"The export holds training data: its {name} keeps {what}. Share it only with those who "
        "may see the rows, or fit with a budget and no steps."
        for name, what in found.items()
    ]


def _held_by(step: Any) -> str:
    own = vars(step)
    is_summed = "support_vectors_" in own and step.kernel == "linear"
    if ROW_ATTRIBUTES & own.keys() and not is_summed:
        return "rows"
    if isinstance(step, RBF) and "centers_" in own:
        return "centres that are rows, or means of a few"
    if "vocabulary_" in own and own.get("min_df") == 1 and own.get("vocabulary") is None:
        return "even the words of a single row"
    return ""


def estimators_in(part: Any) -> Iterator[Any]:
    if isinstance(part, BaseEstimator):
        yield part
        part = [*vars(part).values()]
    if isinstance(part, list | tuple):
        for inner in part:
            yield from estimators_in(inner)
