"""What enters a search: the features of the rows, and the specs that race on them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import inf
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import _safe_indexing

from jointfit.data import Data
from jointfit.families import FAMILIES
from jointfit.families.base import ModelSpec, SearchProblem
from jointfit.families.chains import StageChain
from jointfit.families.detector import Detector
from jointfit.families.linear import PlainLinear
from jointfit.families.nets import Net
from jointfit.families.prototypes import Centres
from jointfit.families.signals import SignalModel
from jointfit.families.sizes import largest
from jointfit.families.text import TextModel
from jointfit.features.base import Features, View
from jointfit.features.frame_summary import Summaries, is_sequence, summary_steps
from jointfit.features.given import GivenFeatures
from jointfit.features.numbers import NumericFeatures
from jointfit.features.read import features_of_input
from jointfit.features.signals import Signals
from jointfit.features.table import TableColumns
from jointfit.features.whole_rows import WholeRows
from jointfit.holdout import check_not_identifiers
from jointfit.integer.budget import Cost
from jointfit.integer.unknown import Shape
from jointfit.rows import Place, sample_rows
from jointfit.search.folds import N_FOLDS, Meter
from jointfit.search.models import Rules
from jointfit.search.trials import Entrants
from jointfit.steps import Step
from jointfit.tasks import Task

SAMPLE_ROWS = 5000
MOST_LIMIT = 2**24
# A detector's filters must leave room for so many prototypes.
LEAST_PROTOTYPES = 6


class Lineup(ABC):
    # What the refusal of a budget calls the entrants.
    subject: ClassVar[str] = "any model of these rows"
    rules: ClassVar[Rules] = Rules()
    # Whether the winner must be trained as a chain, for parameters that take effect only there.
    needs_chain: bool = False

    @property
    def n_folds(self) -> int:
        return N_FOLDS

    def check(self, task: Task, data: Data) -> None:  # noqa: B027
        """Raise if held-out rows cannot choose."""

    @abstractmethod
    def features(self, X: Any, has_gaps: bool) -> Features:
        """X is in memory. `has_gaps` says that the rows which it is a sample of have some."""

    @abstractmethod
    def specs(self, entrants: Entrants) -> tuple[list[Any], list[Any]]:
        """Return those that open the race, and ever smaller ones to fall back on."""

    def blends(self, problem: SearchProblem) -> bool:
        return False

    def least_limits(self, entrants: Entrants) -> Cost:
        """Return the limits, raised no more than one of the specs needs."""

        def fits(limits: Cost) -> bool:
            larger = replace(entrants, limits=limits)
            opening, smallest = self.specs(larger)
            specs = (spec.scaled(entrants.features.scalings[0]) for spec in (*smallest, *opening))
            return any(all(larger.sized(spec, fold) for fold in entrants.folds) for spec in specs)

        given = {name: limit for name, limit in entrants.limits._asdict().items() if limit < inf}
        limits = entrants.limits._replace(**dict.fromkeys(given, MOST_LIMIT))
        for name, limit in given.items():
            limits = kept if fits(kept := limits._replace(**{name: limit})) else limits
        for name in (name for name in given if getattr(limits, name) == MOST_LIMIT):

            def fits_with(limit: int, name: str = name, limits: Cost = limits) -> bool:
                return fits(limits._replace(**{name: limit}))

            limits = limits._replace(**{name: (largest(fits_with, 0, 0, MOST_LIMIT) or 0) + 1})
        return limits


@dataclass
class AllFamilies(Lineup):
    """Every family, on whatever kind of input X is.

    Attributes
    ----------
    names : set of str
        Steps that other parameters name, and that the winner must therefore have.
    table : TableColumns or None
        If the kinds of X's columns are settled.
    is_guarded : bool
        Whether the winner is to tell unusual rows.
    """

    names: frozenset[str] = frozenset()
    needs_chain: bool = False
    table: TableColumns | None = None
    is_guarded: bool = False

    def check(self, task: Task, data: Data) -> None:
        if (classes := task.strata(data.y)) is not None:
            check_not_identifiers(classes, "a model", "pass steps")

    def features(self, X: Any, has_gaps: bool) -> Features:
        if self.table is None:
            return features_of_input(X, has_gaps, not self.is_guarded)
        return self.table.features(X, not self.is_guarded)

    def specs(self, entrants: Entrants) -> tuple[list[Any], list[Any]]:
        problem = entrants.problem
        # On texts alone, the other families take longer and do not win.
        families = (TextModel,) if problem.text_share == 1 and not self.names else FAMILIES
        specs = [spec for family in families for spec in family.propose(problem)]
        smallest = [spec for family in families for spec in family.smallest()]
        return self._with_names(specs, problem), smallest * problem.has_limit

    def _with_names(self, specs: list[ModelSpec], problem: SearchProblem) -> list[ModelSpec]:
        """Keep those that have the named steps. A name that none has may be a scaler's."""
        names = {spec: {*spec.step_names(problem)} for spec in specs}
        wanted = self.names & set().union(*names.values())
        having = [spec for spec in specs if wanted <= names[spec]] or specs
        # A single step has nothing to be trained jointly with.
        return [spec for spec in having if len(names[spec]) > self.needs_chain] or having

    def blends(self, problem: SearchProblem) -> bool:
        is_free = problem.place is Place.MEMORY and not (self.names or self.needs_chain)
        return is_free and not (
            problem.task.multilabel or problem.is_sparse or problem.task.has_log_link
        )


@dataclass
class Detectors(AllFamilies):
    """For rows of this `shape`, if they have one. The `meter` picks the bank for sequences."""

    shape: tuple[int, ...] = ()
    meter: Meter | None = None

    subject = "a detector of these rows"

    def _leaves_room(self, steps: list[Step]) -> bool:
        if self.meter is None or (front := self.meter.front(steps, View())) is None:
            return True
        width = len(steps[-1].estimator.get_feature_names_out())
        least = Shape(count=LEAST_PROTOTYPES).for_pooled().usage(width)
        budget = self.meter.budget
        return front.before(least).on(budget.chip).load(budget.limits) <= 1

    def features(self, X: Any, has_gaps: bool) -> Features:
        if is_sequence(self.shape):
            for steps in summary_steps(X, self.shape):
                if self._leaves_room(steps):
                    break
            return Summaries(X, self.shape, steps)
        if not isinstance(features := super().features(X, has_gaps), NumericFeatures):
            raise ValueError(
                "A detector reads no running text, and X has some. Leave it out, or train a "
                "classifier with reject."
            )
        return WholeRows(features)

    def specs(self, entrants: Entrants) -> tuple[list[Any], list[Any]]:
        return [*Detector.propose(entrants.problem)], [*Detector.smallest()]

    def blends(self, problem: SearchProblem) -> bool:
        return False


@dataclass
class SignalFamilies(AllFamilies):
    """For rows of this `shape`. Of the models of single columns, only the likeliest race."""

    shape: tuple[int, ...] = ()

    subject = "any model of these sequences or images"
    rules = Rules(effort=0.6, explores=True, few_mistakes=0.01)

    @property
    def n_folds(self) -> int:
        return 3

    def features(self, X: Any, has_gaps: bool) -> Features:
        return Signals(X, self.shape, has_gaps)

    def specs(self, entrants: Entrants) -> tuple[list[Any], list[Any]]:
        problem = entrants.problem
        specs: list[ModelSpec] = [*SignalModel.propose(problem)]
        if entrants.features.offers(View()):
            for family in (Net, Centres, PlainLinear)[: 3 - problem.task.classifies]:
                specs += [replace(one, is_baseline=False) for one in family.propose(problem)][-1:]
        smallest = [*SignalModel.least(problem), *Net.smallest()]
        return self._with_names(specs, problem), smallest * problem.has_limit

    def blends(self, problem: SearchProblem) -> bool:
        return False


class Autoencoders(AllFamilies):
    def features(self, X: Any, has_gaps: bool) -> Features:
        """Their error is in the units of X, and so their distances should be."""
        return GivenFeatures(X if hasattr(X, "shape") else np.asarray(X), [])

    def specs(self, entrants: Entrants) -> tuple[list[Any], list[Any]]:
        problem = entrants.problem
        sample = _safe_indexing(
            entrants.features.columns, sample_rows(problem.n_rows, SAMPLE_ROWS, 0)
        )
        return self._with_names([*StageChain.autoencoders(problem, sample)], problem), []

    def blends(self, problem: SearchProblem) -> bool:
        return False
