"""Reading `param_grid`: which values each step may choose from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import clone

from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.chain import Chain, Layer, shaped
from jointfit.nested.domains import domain_of
from jointfit.stages.base import Stage
from jointfit.steps import Step

# A position in each of a step's lists of values.
Choice: TypeAlias = tuple[int, ...]

OUTSIDE = "To compare its values, put the whole model in GridSearchCV."
WIDTHS = ("n_components", "n_bits", "k", "max_rank")


@dataclass(frozen=True)
class Grid:
    """For each step's name, the values of its parameters. Lists of numbers are sorted."""

    values: dict[str, dict[str, list[Any]]]

    @classmethod
    def read(cls, param_grid: Any, chain: Chain) -> Self:
        if isinstance(param_grid, list | tuple) and len(param_grid) == 1:
            (param_grid,) = param_grid
        if not isinstance(param_grid, Mapping):
            raise TypeError(
                "param_grid must be one dict from 'step__parameter' to a list of values, because "
                f"each step chooses by itself; got {param_grid!r}."
            )
        known = {
            full_key(step.name, parameter): (step, parameter)
            for step in (*chain.body, chain.last)
            for parameter in own(step.estimator).get_params()
        }
        values: dict[str, dict[str, list[Any]]] = {}
        for key, options in param_grid.items():
            if key not in known:
                near = get_close_matches(str(key), known, 3, 0.0)
                raise ValueError(
                    f"param_grid has the key {key!r}, which is no step's parameter. Keys have the "
                    f"form 'step__parameter'; the nearest are {near}."
                )
            is_list = isinstance(options, Sequence | np.ndarray) and not isinstance(options, str)
            if not is_list or len(options) == 0:
                raise ValueError(
                    f"param_grid[{key!r}] must be a list of at least one value; got {options!r}."
                )
            step, parameter = known[key]
            if reason := _reason_to_refuse(chain, step, parameter):
                raise ValueError(f"param_grid cannot choose {key!r} during the fit: {reason}")
            options = options.tolist() if isinstance(options, np.ndarray) else list(options)
            values.setdefault(step.name, {})[parameter] = (
                sorted(options) if is_ordered(options) else options
            )
        return cls(values)

    def first_choice(self, step: Step) -> Choice:
        """Return the step's own values where they are listed, and else the middle ones."""
        given = own(step.estimator).get_params()
        choice = []
        for name, options in self.values[step.name].items():
            # Values may be arrays or estimators, which do not compare by equality.
            same = [i for i, value in enumerate(options) if _is_same(value, given.get(name))]
            choice.append(same[0] if same else len(options) // 2)
        return tuple(choice)

    def parameters(self, name: str, choice: Choice) -> dict[str, Any]:
        pairs = zip(self.values[name].items(), choice, strict=True)
        return {parameter: options[index] for (parameter, options), index in pairs}

    def step_with(self, step: Step, choice: Choice) -> Step:
        estimator = clone(step.estimator)
        own(estimator).set_params(**clone(self.parameters(step.name, choice), safe=False))
        return Step(step.name, estimator)

    def chain_with(self, chain: Chain, choices: dict[str, Choice]) -> Chain:
        def chosen(step: Step) -> Step:
            return self.step_with(step, choices[step.name]) if step.name in choices else step

        def layer_with(layer: Layer, step: Step) -> Layer:
            return layer if step is layer.step else replace(layer, step=step, stage=step.estimator)

        # A stage's parameters may change the shape that the next one reads.
        steps = shaped(chosen(layer.step) for layer in chain.layers)
        layers = tuple(map(layer_with, chain.layers, steps))
        return replace(chain, layers=layers, last=chosen(chain.last))


def full_key(name: str, parameter: str) -> str:
    """Return a parameter's key in `param_grid`. Steps of inner pipelines have dotted names."""
    return f"{name.replace('.', '__')}__{parameter}"


def own(estimator: Any) -> Any:
    """Return the step as its user wrote it."""
    return as_stage(estimator) or estimator


def _is_same(first: Any, second: Any) -> bool:
    return first == second if np.isscalar(first) and np.isscalar(second) else first is second


def is_ordered(options: list[Any]) -> bool:
    return all(isinstance(value, Real) for value in options)


def _reason_to_refuse(chain: Chain, step: Step, parameter: str) -> str | None:
    if not chain.layers:
        return f"no step is trained jointly. {OUTSIDE}"
    is_layer = any(layer.step is step for layer in chain.layers)
    if isinstance(step.estimator, Stage) and is_layer and step.estimator._traits.annealed:
        return None  # each of its candidates starts afresh
    if is_layer and parameter in WIDTHS:
        return (
            "a width changes the coordinates themselves. Use LowRank, which finds its own width, "
            "or put the whole model in GridSearchCV."
        )
    if step is chain.last:
        return f"it changes the targets' range. {OUTSIDE}" if parameter == "activation" else None
    if not is_layer:
        return f"step {step.name!r} is fitted once, and has no W step. {OUTSIDE}"
    if not isinstance(step.estimator, Stage):
        return f"step {step.name!r} only gives the start. Write a stage in its place."
    if parameter == "activation" or domain_of(step.estimator).is_self_chosen:
        return f"it changes what the coordinates are. {OUTSIDE}"
    return None
