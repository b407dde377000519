"""Named steps, as a `Pipeline` has them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline, make_pipeline


class Step(NamedTuple):
    name: str
    estimator: Any


def named(steps: Any) -> list[Step]:
    """Name the steps as `make_pipeline` would, unless they have names."""
    if isinstance(steps, Pipeline):
        steps = steps.steps
    if not isinstance(steps, list | tuple) or not steps:
        raise TypeError(
            "steps must be a Pipeline, or a non-empty list of steps or of (name, step) pairs; "
            f"got {steps!r}."
        )
    is_pair = [isinstance(step, tuple | list) and len(step) == 2 for step in steps]
    if all(is_pair):
        return [Step(*step) for step in steps]
    if any(is_pair):
        raise TypeError("Some steps have a name and some do not. Name all of them, or none.")
    return [Step(*step) for step in make_pipeline(*steps).steps]


def flattened(steps: list[Step], prefix: str = "") -> Iterator[Step]:
    """Open nested pipelines, and leave out steps that do nothing."""
    for name, estimator in steps:
        if type(estimator) is Pipeline:
            yield from flattened(named(estimator), f"{prefix}{name}.")
        elif not (estimator is None or estimator == "passthrough"):
            yield Step(f"{prefix}{name}", estimator)
