"""Thresholds for unusual rows, which the models of a search's folds set on their held-out rows."""

from collections.abc import Iterator
from numbers import Real
from textwrap import fill
from typing import Any

import numpy as np

from jointfit.data import Data
from jointfit.integer.unknown import OCTAVE
from jointfit.rows import sample_rows
from jointfit.search.run import SearchResult
from jointfit.steps import Step

SAMPLE_ROWS = 5000


def check_share(name: str, share: Any) -> None:
    if not (isinstance(share, Real) and 0 < float(share) <= 0.5):
        raise ValueError(
            f"{name} must be a share above 0 and at most 0.5, such as 0.02; got {share!r}."
        )


def threshold_of(scores: np.ndarray, is_ordinary: np.ndarray, share: float) -> tuple[int, str]:
    """Return the odd score that this share of new ordinary rows falls below, and an account.

    `scores` are in octaves. A new row falls below the k-th lowest of n with the chance k / (n + 1).
    """
    own = scores[is_ordinary]
    threshold = np.quantile(own, share, method="weibull")
    account = f"{len(own):,} held-out rows set the threshold, for {100 * share:.3g}% false alarms."
    if len(own) < len(scores):
        account += f" {len(scores) - len(own):,} more lay so far out that they did not count."
    if share * (len(own) + 1) < 1:
        account += f" So few rows cannot promise less than {100 / (len(own) + 1):.2g}%."
    return 2 * round(threshold * OCTAVE / 2) - 1, fill(account, 96)


def fold_models(outcome: SearchResult, seed: int) -> Iterator[tuple[list[Step], Data, Data]]:
    """Yield the winner's steps on each fold, a sample of their rows, and those held out."""
    for at, trial in outcome.winner.scores.items():
        fold = outcome.folds[at]
        held = fold.held if isinstance(fold.held, Data) else fold.data.take(fold.held)
        train = fold.train[sample_rows(len(fold.train), SAMPLE_ROWS, seed)]
        yield trial.all_steps(), fold.data.take(train), held


def training_sample(outcome: SearchResult, seed: int) -> Data:
    """Return one of the final model's rows."""
    data = outcome.folds[0].data
    return data.take(data.sample(SAMPLE_ROWS, seed))
