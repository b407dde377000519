"""The runs of steps that compute in integers, in a chain that cannot do so as a whole."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.export.rounding import Rounder
from jointfit.export.signal_rounding import SignalRounder, reads_signals
from jointfit.features.tables.frames import as_pandas
from jointfit.integer.inputs import Origins
from jointfit.integer.model import IntegerNet
from jointfit.integer.rounding import NotIntegerError
from jointfit.integer.step import IntegerStep, IntegerTransformer, Run
from jointfit.steps import Step

# The most that rounding may move a run's outputs on average, in their standard deviations.
MOST_ERROR = 0.05


@dataclass
class RunFinder:
    """Rounds the longest run of `steps` that it can, from each step that is not yet in one.

    Attributes
    ----------
    n_output_steps : int
        `transform` is the output of so many steps.
    is_as_good : callable
        Whether a last run predicts its rows as well as its steps do in floats.
    reasons : dict
        By name, why a step stays in floats. A scaler that no run needs has none.
    """

    steps: Sequence[Step]
    kind: str
    n_output_steps: int
    saves_ram: bool
    is_as_good: Callable[[IntegerStep, Sequence[Step], Any], bool]
    reasons: dict[str, str] = field(default_factory=dict)

    def runs(self, X: Any, gappy: Any) -> tuple[Run, ...]:
        """X is a sample of the training rows, and `gappy` are some that show all their gaps."""
        runs, start = [], 0
        while True:
            if run := self._longest(start, X, gappy is not None and rows_with_gaps(gappy).size > 0):
                runs.append(run)
            stop = run.stop if run else start + 1
            if stop == len(self.steps):
                return tuple(runs)
            steps, start = [step for _, step in self.steps[start:stop]], stop
            X, gappy = _through(steps, X), None if gappy is None else _through(steps, gappy)

    def _longest(self, start: int, X: Any, has_gaps: bool) -> Run | None:
        name, reasons = self.steps[start].name, []
        for stop in range(len(self.steps), start, -1):
            try:
                net = self._net(start, stop, X, has_gaps)
            except NotIntegerError as error:
                reasons.append(str(error))
                continue
            return None if net is None else Run(start, stop, net)
        self.reasons[name] = reasons[-1]
        return None

    def _net(self, start: int, stop: int, X: Any, has_gaps: bool) -> IntegerNet | None:
        """Return None for steps that only scale."""
        steps, is_last = [step for _, step in self.steps[start:stop]], stop == len(self.steps)
        if start and sparse.issparse(X):
            raise NotIntegerError("its input is sparse")
        if not _is_numeric_matrix(X):
            raise NotIntegerError(f"a {type(steps[0]).__name__} has no integer form")
        rounder = Rounder(Origins.of_matrix(np.shape(X)[1]), False, False, saves_ram=self.saves_ram)
        if is_signal := reads_signals(steps[0]):
            rounder = SignalRounder(rounder.origins, False, True)
        else:
            rounder = replace(rounder, may_be_plain=True, has_gaps=has_gaps)
        n_output_steps = (self.n_output_steps - start) * (start < self.n_output_steps <= stop)
        net = rounder.net(steps, X, self.kind if is_last else "inputs", n_output_steps)
        if has_gaps and not net.reader.fills_gaps:
            raise NotIntegerError("its rows have padding" if is_signal else "its rows have gaps")
        if not (is_signal or net.branches[0]):
            return None
        if not (
            self.is_as_good(IntegerStep(net, steps), self.steps[start:], X)
            if is_last
            else _is_faithful(IntegerTransformer(net, steps), X)
        ):
            raise NotIntegerError("floats are clearly more accurate")
        return net


def _is_faithful(run: IntegerTransformer, X: Any) -> bool:
    """The chain's loss cannot tell, since later steps may have learnt these rows by heart."""
    found, wanted = run.transform(X), np.asarray(_through(run.steps, X))
    errors, spreads = np.sqrt(np.mean((found - wanted) ** 2, axis=0)), wanted.std(axis=0)
    return bool(np.mean(errors / np.maximum(np.maximum(errors, spreads), 1e-300)) <= MOST_ERROR)


def _through(steps: Sequence[Any], X: Any) -> Any:
    """With ``copy=False``, a step would write into X."""
    return reduce(lambda X, step: step.transform(X), steps, deepcopy(X))


def _is_numeric_matrix(X: Any) -> bool:
    X = _with_shape(X)
    dtypes = X.dtypes if hasattr(X, "columns") else [X.dtype]
    return X.ndim == 2 and all(dtype.kind in "biuf" for dtype in dtypes)


def _with_shape(X: Any) -> Any:
    return as_pandas(X) if hasattr(X, "shape") else np.asarray(X)


def rows_with_gaps(X: Any) -> np.ndarray:
    """Return the first row in which each column has a gap."""
    X = _with_shape(X)
    is_gap = X.isna().to_numpy() if hasattr(X, "isna") else X != X
    rows, columns = is_gap.reshape((X.shape[0], -1)).nonzero()
    return np.unique(rows[np.unique(columns, return_index=True)[1]])


def account(steps: Sequence[Step], runs: Sequence[Run], reasons: dict[str, str]) -> str:
    """Return what follows "computes" in the sentence that says how far the integers go."""
    rounded = [repr(name) for run in runs for name, _ in steps[run.start : run.stop]]
    why = "; ".join(f"{name!r}: {reason}" for name, reason in reasons.items())
    if not runs:
        return f"in floats ({why})"
    listed = " and ".join(filter(None, [", ".join(rounded[:-1]), rounded[-1]]))
    return f"{listed} in integers, and its other steps in floats ({why})"
