"""Model selection during the fit: each step chooses its own parameters, with the rest held fixed.

A candidate is one shallow fit, to the coordinates or, for the last step, to the forward pass. It is
scored in the whole chain. This serves the information criteria and warm starts. For the validation
score, see `search.chains.param_grid`.
"""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from jointfit.nested.chain import Chain
from jointfit.nested.flow import Flow
from jointfit.nested.grid import Choice, Grid, full_key
from jointfit.nested.grid_walk import search
from jointfit.nested.heads import head_for
from jointfit.nested.method.afresh import restarted
from jointfit.nested.method.assembly import fit_guides
from jointfit.nested.method.judge import Judge, Verdict
from jointfit.nested.method.run import Run, coordinates
from jointfit.nested.planner import Plan
from jointfit.stages.base import Stage
from jointfit.stages.fit import Fit
from jointfit.stages.ridge import RidgeFit
from jointfit.steps import Step
from jointfit.tasks import Task

CRITERIA = ("cv", "aic", "bic", "mdl")
# The iterations after which steps choose. The architecture settles early.
ROUNDS = (1, 3, 9, 27)
# Choices on a validation split are noisy, so a poor one gets the time to meet a later round.
PATIENCE = 10
FIRST_REACH, LATER_REACH = 0.25, 0.06


@dataclass
class Selection:
    """The choices so far among `grid`'s values for the steps of `base`.

    Attributes
    ----------
    planner : callable
        Makes the plan for a chain.
    prepared : dict
        The first layer's latest candidates, whose factored Gram matrices serve the next round.
    """

    grid: Grid
    criterion: str
    base: Chain
    planner: Callable[[Chain], Plan]
    choices: dict[str, Choice] = field(default_factory=dict)
    failed: set[tuple[str, Choice]] = field(default_factory=set)
    prepared: dict[Choice, Fit] = field(default_factory=dict)
    n_candidates: int = 0
    is_settled: bool = False

    def begin(self, previous: tuple[Step, ...], task: Task) -> None:
        """Make the first choices, which for a warm start are those of the `previous` steps."""
        steps = {step.name: step for step in (*self.base.body, self.base.last)}
        starts = steps | {step.name: step for step in previous}
        for name in self.grid.values:
            self.choices[name] = self.grid.first_choice(starts[name])
        chain = self.chain()
        traits = {layer.step.name: layer.stage._traits for layer in chain.layers}
        traits[chain.last.name] = head_for(chain, task).traits
        for name in self.choices:
            if self.criterion != "cv" and not traits[name].countable:
                raise ValueError(
                    f"criterion={self.criterion!r} needs a count of parameters, which step "
                    f"{name!r} does not have. Linear models, single trees, Linear, RBF and Dense "
                    "have one. Use criterion='cv', which works for every step."
                )

    def chain(self, choices: dict[str, Choice] | None = None) -> Chain:
        return self.grid.chain_with(self.base, choices or self.choices)

    def parameters(self, choices: dict[str, Choice]) -> dict[str, Any]:
        """Return the values of `choices`, keyed as in `param_grid`."""
        return {
            full_key(name, parameter): value
            for name, choice in choices.items()
            for parameter, value in self.grid.parameters(name, choice).items()
        }

    def retry(self, name: str, error: Exception) -> bool:
        """Give up a step's choice for one that has not failed. Return whether there is one."""
        if name not in self.choices:
            return False
        every = product(*(range(len(options)) for options in self.grid.values[name].values()))
        rest = (c for c in every if c != self.choices[name] and (name, c) not in self.failed)
        if (choice := next(rest, None)) is None:
            return False
        self._skip(name, self.choices[name], error)
        self.choices[name] = choice
        return True

    def cost(self, verdict: Verdict, judge: Judge) -> float:
        """Return the criterion, per training row if it is an information criterion."""
        if self.criterion == "cv":
            return -verdict.value
        task, train = judge.settings.task, judge.entry.train
        *body, (name, last) = verdict.steps
        count = sum(stage._count_parameters() for key, stage in body if key in self.choices)
        count += judge.plan.head.count_parameters(last) if name in self.choices else 0
        n_rows = len(train) if train.weight is None else float(train.weight.sum())
        misfit = task.deviance(last, verdict.flow.train.bounded(judge.settings.seed))
        # A two-part code's length gives BIC's price for a parameter.
        price = 2.0 if self.criterion == "aic" else float(np.log(max(n_rows, 3.0)))
        return misfit + price * count / n_rows

    def choose_last(self, judge: Judge, flow: Flow, reach: float = FIRST_REACH) -> Verdict:
        """Choose the last step for a forward pass, and have `judge` use it from now on."""
        name = self.base.last.name
        if name not in self.choices or self.is_settled:
            return judge.of_sample(flow)

        def verdict_of(choice: Choice) -> Verdict:
            chain = self.chain(self.choices | {name: choice})
            return judge.under(self.planner(chain)).of_sample(flow)

        def verdicts_of(choices: list[Choice]) -> list[Any]:
            return judge.concurrently(lambda choice: attempt(verdict_of, choice), choices)

        verdict = self._search(name, verdicts_of, judge, reach)
        judge.plan = self.planner(self.chain())
        return verdict

    def revise(self, run: Run, judge: Judge, iteration: int, mu: float) -> bool:
        """Let each step choose, if a round is due. Return whether any step changed."""
        if iteration not in ROUNDS or self.is_settled:
            return False
        before, reach = dict(self.choices), FIRST_REACH if iteration == ROUNDS[0] else LATER_REACH
        for k, layer in enumerate(self.base.layers):
            if layer.step.name not in self.choices:
                continue
            if not layer.stage._traits.annealed:
                self._choose_layer(run, k, judge, mu, reach)
            elif iteration == ROUNDS[0]:
                self._choose_afresh(run, layer.step.name, judge, mu, reach)
        if self.base.last.name in self.choices:
            self.choose_last(judge, judge.forward(run), reach)
        last = self.base.last.name
        if self.choices.get(last) != before.get(last) or (run.descents and self.choices != before):
            run.plan = self.planner(self.chain())
            fit_guides(run)
        return self.choices != before

    def _choose_layer(self, run: Run, k: int, judge: Judge, mu: float, reach: float) -> None:
        name = self.base.layers[k].step.name
        kept = self.prepared if k == 0 else {}
        used: dict[Choice, Fit] = {}
        runs = {self.choices[name]: run}

        def fit_alike(alike: list[Choice]) -> None:
            for choice in alike:
                runs[choice] = attempt(candidate, choice)

        def candidate(choice: Choice) -> Run:
            layer = self.chain(self.choices | {name: choice}).layers[k]
            layer.stage._check_parameters()
            family = self._family(name, choice)
            fit = used.get(family) or kept.get(family) or _prepared(run, k, layer.stage)
            used[family] = fit
            if family != choice and isinstance(fit, RidgeFit):
                ridge = np.full_like(fit.ridge, layer.step.estimator.ridge)
                fit = replace(fit, ridge=ridge, automatic=False)
            twin, fit = copy(run), fit.step(run.rows, run.extrapolated(k, mu), mu)
            twin.layers = list(run.layers)
            twin.layers[k] = replace(run.layers[k], layer=layer, fit=fit)
            return twin

        def verdicts_of(choices: list[Choice]) -> list[Any]:
            families: dict[Choice, list[Choice]] = {}
            for choice in (choice for choice in choices if choice not in runs):
                families.setdefault(self._family(name, choice), []).append(choice)
            run.rows.concurrently(fit_alike, list(families.values()))
            trials = (runs[choice] for choice in choices)
            return [t if isinstance(t, Exception) else attempt(judge.of_run, t) for t in trials]

        self._search(name, verdicts_of, judge, reach)
        if (winner := runs[self.choices[name]]) is not run:
            run.layers = winner.layers
            run.rows.store(("anchor", k), run.layers[k].fit.outputs)
        if k == 0:
            self.prepared = used

    def _choose_afresh(self, run: Run, name: str, judge: Judge, mu: float, reach: float) -> None:
        """Choose for a layer whose words or centres no coordinates could hand on to another.

        Each candidate is a run of its own, which goes as far as `run` has: one iteration.
        """
        runs = {self.choices[name]: run}

        def verdict_of(choice: Choice) -> Verdict:
            if choice not in runs:
                chain = self.chain(self.choices | {name: choice})
                for layer in chain.layers:
                    layer.stage._check_parameters()
                runs[choice] = restarted(run, self.planner(chain))
                for _ in range(runs[choice].plan.pace.sweeps):
                    runs[choice].z_step(mu)
                    runs[choice].w_step(mu)
            return judge.under(runs[choice].plan).of_run(runs[choice])

        self._search(name, lambda choices: [attempt(verdict_of, c) for c in choices], judge, reach)
        vars(run).update(vars(runs[self.choices[name]]))
        judge.plan = run.plan

    def _family(self, name: str, choice: Choice) -> Choice:
        """Return a key shared by choices that differ in a numeric ridge alone."""
        values = self.grid.parameters(name, choice).items()
        return tuple(
            -1 if parameter == "ridge" and isinstance(value, Real) else index
            for (parameter, value), index in zip(values, choice, strict=True)
        )

    def _search(
        self,
        name: str,
        verdicts_of: Callable[[list[Choice]], list[Any]],
        judge: Judge,
        reach: float,
    ) -> Verdict:
        verdicts: dict[Choice, Verdict] = {}
        errors: dict[Choice, Exception] = {}

        def costs_of(choices: list[Choice]) -> list[float]:
            usable = [choice for choice in choices if (name, choice) not in self.failed]
            self.n_candidates += len(usable)
            for choice, verdict in zip(usable, verdicts_of(usable), strict=True):
                (errors if isinstance(verdict, Exception) else verdicts)[choice] = verdict
            costs = [self.cost(verdicts[c], judge) if c in verdicts else np.inf for c in choices]
            return [np.inf if np.isnan(cost) else cost for cost in costs]

        best = search(list(self.grid.values[name].values()), self.choices[name], costs_of, reach)
        if best not in verdicts:
            raise ValueError(
                f"Every candidate that was tried for step {name!r} failed. Correct its values in "
                f"param_grid. The first error was: {errors[best]}"
            ) from errors[best]
        for choice, error in errors.items():
            self._skip(name, choice, error)
        self.choices[name] = best
        return verdicts[best]

    def blame(self, choices: dict[str, Choice], error: Exception) -> None:
        """Skip the choice of the step that an error names or, if it has none, these together."""
        named = [name for name in choices if str(error).startswith(f"Step {name!r}")]
        if not named:
            _warn_skipped(self.parameters(choices), error)
        elif (named[0], choices[named[0]]) not in self.failed:
            self._skip(named[0], choices[named[0]], error)

    def _skip(self, name: str, choice: Choice, error: Exception) -> None:
        self.failed.add((name, choice))
        _warn_skipped(self.parameters({name: choice}), error)


def _warn_skipped(values: dict[str, Any], error: Exception) -> None:
    warnings.warn(f"Skipping {values}, which failed: {error}", FitFailedWarning, stacklevel=2)


def _prepared(run: Run, k: int, stage: Stage) -> Fit:
    """Prepare another stage to take layer k's place."""
    task, context = run.settings.task, stage._seeded(run.settings.context)
    # An encoder's surrogate is its own input, which says nothing of how curved its code is.
    surrogate = coordinates(k) if task.reconstructs else task.surrogate_targets
    fit = stage._prepare(run.rows, run.inputs(k), surrogate, context)
    activated = run.plan.links[k].activation is None
    return fit.with_curvature(run.plan.pace.curvature).with_activation(activated)


def attempt(function: Callable[[Any], Any], argument: Any) -> Any:
    """Return the function's result, or the error that it raises."""
    try:
        return function(argument)
    except Exception as error:
        return error
