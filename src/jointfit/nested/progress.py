"""The history of a fit, and its best iterate."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from jointfit.nested.chain import Chain
from jointfit.nested.judge import Judge, Verdict
from jointfit.nested.run import Run
from jointfit.nested.settings import Settings
from jointfit.nested.tuning.selection import Selection
from jointfit.rows import Rows


@dataclass
class Progress:
    """From iterate 0 on, `best` is a usable chain, whatever interrupts the fit.

    `chain` has the parameters of that iterate, and `rows` its coordinates.
    """

    chain: Chain
    settings: Settings
    first_start: str
    selection: Selection | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    best_iteration: int = 0
    baseline: Verdict = field(init=False)
    best: Verdict = field(init=False)
    rows: Rows | None = None
    bar: Any = None

    def note(self, mu: float = np.nan, score: float = np.nan, run: Run | None = None) -> None:
        """Add an entry to the history."""
        entry = {
            "seconds": perf_counter() - self.settings.began,
            "mu": mu,
            "objective": np.nan if run is None else run.objective(mu),
            "validation": score,
            "start": self.first_start if run is None else run.start,
        }
        if self.selection is not None:
            entry["params"] = self.selection.parameters(self.selection.choices)
        self.history.append(entry)

    def record(self, verdict: Verdict, judge: Judge, mu: float, run: Run | None = None) -> None:
        """Note an iterate, and keep it if it is the best. The first has no `run`."""
        self.note(mu, verdict.score, run)
        if self.selection is not None and self.settings.criterion != "cv":
            self.history[-1]["criterion"] = self.selection.cost(verdict, judge)
        if run is None:
            self.baseline = verdict
        else:
            self.bar.set_postfix(mu=mu, validation=verdict.score, refresh=False)
            self.bar.update()
        if run is None or self._is_better(verdict, judge):
            self.best, self.best_iteration = verdict, len(self.history) - 1
            self.rows = None if run is None else run.rows.fork()
            self.chain = self.chain if self.selection is None else self.selection.chain()

    def _is_better(self, verdict: Verdict, judge: Judge) -> bool:
        """An information criterion decides between architectures, and the score within one."""
        now, kept = self.history[-1], self.history[self.best_iteration]
        if "criterion" in now and now["params"] != kept["params"]:
            return now["criterion"] < kept["criterion"]
        if not judge.is_preferred(verdict, self.best):
            return False
        is_proven = "criterion" in now and self.best_iteration > 0
        return is_proven or judge.is_clear_gain(verdict, self.baseline)
