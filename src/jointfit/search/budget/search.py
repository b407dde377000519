"""A budgeted fit from end to end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np

from jointfit.data import Data
from jointfit.nested.chain import Chain
from jointfit.nested.flow import ignores_targets
from jointfit.nested.settings import Settings
from jointfit.search.budget.families import Design, first_designs, smallest_designs
from jointfit.search.budget.folds import Fold, problem_of
from jointfit.search.budget.given import given_designs
from jointfit.search.budget.race import ALIGNMENT, Race, Trial, course_length
from jointfit.search.budget.sizes import largest
from jointfit.search.budget.sources import ENCODER, Prepared, Source, compact, source_for
from jointfit.steps import Step

SAMPLE_ROWS = 5000


class Outcome(NamedTuple):
    """The fitted chain, and the trials. `winner` is its design's trial."""

    steps: tuple[Step, ...]
    winner: Trial
    trials: list[dict[str, Any]]
    account: str
    was_interrupted: bool


@dataclass(frozen=True)
class Search:
    """The rows and the rules.

    Attributes
    ----------
    budget, reserved : int
        The bytes for the whole model, and those of them that the steps must leave.
    chain : Chain or None
        The user's.
    splits : list of (indices, indices or Data)
        The rows that train and that judge.
    encoder : ColumnTransformer or None
        Reads X, if it is a table whose columns' kinds are settled. It becomes the first step.
    """

    budget: int
    reserved: int
    chain: Chain | None
    data: Data
    splits: list[tuple[np.ndarray, Any]]
    settings: Settings
    fit_jointly: Callable[[list[Step], Data], list[Step]]
    encoder: Any = None

    def run(self) -> Outcome:
        race = self._open(self.budget - self.reserved)
        if not race.trials:
            raise ValueError(
                f"budget={self.budget} is too small for "
                f"{'any model of these rows' if self.chain is None else 'this chain'}. The "
                f"smallest that would do is {self._least(race) + self.reserved} bytes."
            )
        rows, was_interrupted = np.arange(len(self.data)), False
        try:
            winner = race.winner()
            fitted = race.finish(winner, Fold(race.folds[0].source, self.settings, rows, rows[:1]))
        except KeyboardInterrupt:
            winner, was_interrupted = race.ranked()[0], True
            fitted = winner.fitted
        finally:
            race.bar.close()
        trials = sorted(race.trials.values(), key=lambda trial: trial.fitted.n_bytes)
        records = [self._record(trial, trial is winner) for trial in trials]
        account = self._account(winner, describe(fitted.whole), fitted.n_bytes, records)
        return Outcome(tuple(fitted.whole), winner, records, account, was_interrupted)

    def _folds(self) -> list[Fold]:
        source: Source
        if self.chain is None:
            index = self.data.sample(SAMPLE_ROWS, self.settings.seed)
            source = source_for(self.data, self.data.in_memory(index), self.encoder)
        else:
            first = [] if self.encoder is None else [Step(ENCODER, compact(self.encoder))]
            source = Prepared(self.data, [*first, *self._unsupervised()])
        return [Fold(source, self.settings, *split) for split in self.splits]

    def _unsupervised(self) -> list[Step]:
        """The user's first steps, as far as they may learn from the held-out rows."""
        assert self.chain is not None
        return [*takewhile(lambda step: ignores_targets(step.estimator), self.chain.frozen)]

    def _open(self, budget: int) -> Race:
        """Hold the opening heats."""
        folds = self._folds()
        source = folds[0].source
        problem = problem_of(replace(self.data, X=source.columns), self.settings)
        n_steps = course_length(len(self.data), problem.is_sparse)
        race, room = Race(folds, self.settings, self.fit_jointly, n_steps), budget
        if source.is_shared:
            room -= folds[0].front(None).n_bytes
        if self.chain is None:
            race.heat(first_designs(problem, budget, room, source.column_bytes))
            race.heat(smallest_designs(budget), most=max(len(race.trials), 1))
        else:
            steps = (*self.chain.body, _unwrapped(self.chain.last))[len(self._unsupervised()) :]
            designs = given_designs(steps, problem, budget, room)
            race.heat(designs, most=2 if designs[0].has_open_sizes else 1)
        return race

    def _least(self, race: Race) -> int:
        """Return the smallest budget for which the race would have an entrant."""
        if self.chain is not None:
            return race.least_bytes
        needed = min(_needed(design, race.folds[0]) for design in smallest_designs(0))
        return max(needed, self.budget - self.reserved + 1)

    def _record(self, trial: Trial, is_chosen: bool) -> dict[str, Any]:
        return {
            "chain": describe(trial.fitted.whole),
            "family": trial.design.name,
            "bytes": trial.fitted.n_bytes + self.reserved,
            "score": trial.score,
            "measure": self._measure,
            "n_steps": trial.n_steps,
            "chosen": is_chosen,
        }

    @property
    def _measure(self) -> str:
        task = self.settings.task
        if self.settings.scorer is not None:
            return "score"
        if task.classifies:
            return "accuracy"
        return "R^2" if task.objective().loss.is_quadratic else f"negated {task.measure(None)}"

    def _account(self, winner: Trial, chain: str, n_bytes: int, records: list[Any]) -> str:
        text = (
            f"For a budget of {self.budget:,} bytes, jointfit chose {winner.design.name}: {chain}. "
            f"Its constant data takes {n_bytes + self.reserved:,} bytes. Each of these had a "
            f"shorter course on part of the rows. Beside it are its bytes and held-out "
            f"{self._measure}:"
        )
        lines = [
            f"- {one['bytes']:,} B, {one['score']:.4g}: {one['chain']}{' (chosen)' * one['chosen']}"
            for one in records
        ]
        return "\n".join([fill(text, 96), *lines])


def _unwrapped(last: Step) -> Step:
    """Return a classifier's last stage without the wrapper that `read_chain` gave it."""
    is_wrapper = not hasattr(last.estimator, "_traits") and hasattr(last.estimator, "stage")
    return Step(last.name, last.estimator.stage) if is_wrapper else last


def _needed(design: Design, fold: Fold) -> int:
    most = 2**30
    if not fold.source.affords(design.n_columns, fold.source.column_bytes * 100):
        return most
    front = fold.front(design.n_columns)
    too_few = largest(lambda room: bool(design.steps(front.problem, room)), 0, 0, most) or 0
    return front.n_bytes + (too_few // ALIGNMENT + 1) * ALIGNMENT


def describe(steps: list[Step]) -> str:
    """Name the steps with their sizes, on one line."""
    return " > ".join(filter(None, (_describe(step) for _, step in steps)))


def _describe(step: Any) -> str:
    if not hasattr(step, "_traits"):
        step = getattr(step, "stage_", step)
    if hasattr(step, "bits") and hasattr(step, "stage"):
        return str(step._summary().strip())
    sizes = {
        "HashedTerms": lambda: f"{len(step.terms_):,} terms",
        "ColumnTransformer": lambda: (
            f"{max(at.stop for at in step.output_indices_.values()):,} columns"
        ),
    }
    name = type(step).__name__
    if name in sizes:
        return sizes[name]()
    if hasattr(step, "max_leaf_nodes"):
        rounds = f"{step.n_iter_} rounds of " if hasattr(step, "n_iter_") else ""
        return f"{name} of {rounds}{step.max_leaf_nodes} leaves"
    return "" if name == "Strings" else name + getattr(step, "_summary", str)()
