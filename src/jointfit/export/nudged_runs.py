"""Copies of a model in which the floats before an integer run are off by their rounding.

An export's floats differ from Python's in their last digits. That may move a run's input by one of
its steps, which moving the row cannot imitate if an earlier run has rounded it.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jointfit.export.disclosure import estimators_in
from jointfit.export.made_up import NUDGES
from jointfit.export.program import Program


@dataclass(frozen=True)
class NudgedReader:
    """Moves each input up or down by `size` times the row's largest, before `reader` gets it."""

    reader: Any
    size: float
    seed: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.reader, name)

    def forward(self, ops: Any, X: np.ndarray) -> Any:
        signs = np.random.default_rng(self.seed).choice([-1, 1], X.shape)
        largest = np.nan_to_num(abs(X)).max(axis=1, keepdims=True)
        return self.reader.forward(ops, X + self.size * largest * signs)


def with_nudged_runs(program: Program) -> Iterator[Program]:
    """Yield none unless a run follows another step. Each lasts until the next is asked for."""
    if not any(run.start for one in _holders(program.model) for run in one._runs):
        return
    model = deepcopy(program.model)
    holders = {one: one._runs for one in _holders(model)}
    for seed, size in enumerate(np.repeat(NUDGES, 2)):
        for sign in 1, -1:
            for holder, runs in holders.items():
                holder._runs = tuple(_nudged(run, sign * size, seed) for run in runs)
            yield replace(program, model=model)


def _holders(model: Any) -> list[Any]:
    return [one for one in estimators_in(model) if vars(one).get("_runs")]


def _nudged(run: Any, size: float, seed: int) -> Any:
    reader = NudgedReader(run.net.reader, size, seed)
    return run._replace(net=replace(run.net, reader=reader)) if run.start else run
