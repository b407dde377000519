"""The history of a fit, and its best iterate."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from jointfit.nested.chain import Chain
from jointfit.nested.method.judge import Judge, Verdict
from jointfit.nested.method.run import Run
from jointfit.nested.method.selection import Selection
from jointfit.nested.settings import Settings
from jointfit.rows import Rows


class Iterate(NamedTuple):
    """A scored chain. `chain` has its steps' parameters, and `rows` its coordinates, if any."""

    number: int
    verdict: Verdict
    chain: Chain
    rows: Rows | None = None


@dataclass
class Progress:
    """From iterate 0 on, `best` is a usable chain, whatever interrupts the fit.

    Attributes
    ----------
    baseline : Iterate
        The fit without iterations, which they have to beat.
    is_provisional : bool
        Whether any gain over it will do, because other folds have the last word.
    """

    settings: Settings
    first_start: str
    selection: Selection | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    baseline: Iterate = field(init=False)
    best: Iterate = field(init=False)
    latest: Verdict = field(init=False)
    is_provisional: bool = False
    bar: Any = None

    @property
    def best_iteration(self) -> int:
        return self.best.number if hasattr(self, "best") else 0

    def note(
        self, mu: float = np.nan, score: float = np.nan, objective: float = np.nan, start: str = ""
    ) -> None:
        """Add an entry to the history."""
        entry = {
            "seconds": perf_counter() - self.settings.began,
            "mu": mu,
            "objective": objective,
            "validation": score,
            "start": start or self.first_start,
        }
        if self.selection is not None:
            entry["params"] = self.selection.parameters(self.selection.choices)
        self.history.append(entry)

    def record_start(self, verdict: Verdict, judge: Judge, mu: float, start: str = "") -> None:
        """Note a fit without iterations, and make it the baseline."""
        self.note(mu, verdict.value, start=start)
        self.best = self.baseline = self._iterate(verdict, judge, None)

    def replace_start(self, verdict: Verdict, judge: Judge) -> None:
        """Make the sequential fit of the chosen parameters the baseline."""
        self.best = self.baseline = self._iterate(verdict, judge, None)

    def close(self) -> Iterate:
        """Return the best iterate. If it is such a baseline, entry 0 now describes that."""
        if self.selection is not None and self.selection.is_settled and not self.best.number:
            chosen = self.selection.parameters(self.selection.choices)
            self.history[0].update(params=chosen, validation=self.best.verdict.value)
        return self.best

    def record(self, verdict: Verdict, judge: Judge, mu: float, run: Run) -> None:
        """Note an iterate, and keep it if it is the best."""
        self.note(mu, verdict.value, run.objective(mu), run.start)
        iterate = self._iterate(verdict, judge, run.rows.fork())
        if self._is_better(verdict, judge):
            self.best = iterate
        self.bar.set_postfix(mu=mu, validation=verdict.value, refresh=False)
        self.bar.update()

    def _iterate(self, verdict: Verdict, judge: Judge, rows: Rows | None) -> Iterate:
        if self.selection is not None and self.settings.criterion != "cv":
            self.history[-1]["criterion"] = self.selection.cost(verdict, judge)
        self.latest = verdict
        chain = judge.plan.chain if self.selection is None else self.selection.chain()
        return Iterate(len(self.history) - 1, verdict, chain, rows)

    def _is_better(self, verdict: Verdict, judge: Judge) -> bool:
        """An information criterion decides between architectures, and the score within one."""
        is_untrained = judge.plan.is_untrained and self.first_start == "sequential"
        if is_untrained and self.best is self.baseline:
            return True
        now, kept = self.history[-1], self.history[self.best.number]
        if "criterion" in now and now["params"] != kept["params"]:
            return now["criterion"] < kept["criterion"]
        if not judge.is_preferred(verdict, self.best.verdict):
            return False
        if is_untrained or ("criterion" in now and self.best is not self.baseline):
            return True
        if self.is_provisional:
            return verdict.beats(self.baseline.verdict)
        return judge.is_clear_gain(verdict, self.baseline.verdict)
