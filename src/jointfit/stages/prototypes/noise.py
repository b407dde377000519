"""How much noise on the inputs regularises prototypes.

Where neighbours agree on the targets, it follows from the distances between rows. Elsewhere, small
pilot fits lower the noise step by step for as long as held-out rows gain.
"""

from dataclasses import replace

import numpy as np

from jointfit.losses import Softmax, Squared
from jointfit.maps import ClassScores
from jointfit.rows import Rows, features_of, targets_of
from jointfit.solvers.descent import Descent
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages.prototypes.start import find_axes, lay_out, mean_targets
from jointfit.stages.sample import RowSample

# Neighbours agree if they differ by less than this share of what any two rows do.
AGREEMENT = 0.15
LEVEL_RATIO, MOST_LEVELS = 1.7, 7
LEAST_PILOT_ROWS, FOLDS, ENOUGH_HELD = 20, 4, 300
PILOT = TrainingSchedule(50, 256, 0.1)


def choose_noise(
    sample: RowSample, count: int, n_axes: int, spread: float, random: np.random.Generator
) -> float:
    """Return the standard deviation of the noise, for `count` prototypes on the sample's rows."""
    (gap, disagreement, least), n_rows = sample.neighbours(), len(sample.surrogate)
    if disagreement < AGREEMENT or n_rows < LEAST_PILOT_ROWS or not least:
        return least
    most, least = max(gap, spread) / 2, least / LEVEL_RATIO
    number = min(round(np.log(most / least) / np.log(LEVEL_RATIO)) + 1, MOST_LEVELS)
    levels, folds = np.geomspace(most, least, number), random.permutation(n_rows) % FOLDS
    used = range(min(-(-ENOUGH_HELD * FOLDS // n_rows), FOLDS))
    pilots = [_Pilot(sample, folds == fold, count, n_axes, random) for fold in used]
    errors: list[float] = []
    for level in levels:
        errors.append(sum(pilot.error_after(level) for pilot in pilots))
        if len(errors) > np.argmin(errors) + 2:
            break
    return float(levels[np.argmin(errors)])


class _Pilot:
    """Prototypes that predict the surrogate from all of the sample but the rows `held`."""

    def __init__(
        self,
        sample: RowSample,
        held: np.ndarray,
        count: int,
        n_axes: int,
        random: np.random.Generator,
    ) -> None:
        train, self.held = sample.take(~held), sample.take(held)
        unit, classes = lay_out(train, count, find_axes(train, n_axes, random), random)
        if classes is None:
            self.unit = replace(unit, values=mean_targets(unit, train))
        else:
            self.unit = replace(unit, scores=ClassScores(classes, sample.surrogate.shape[1]))
        self.rows = Rows(train.X, train.surrogate if classes is None else train.groups, train.share)
        self.seed, self.is_fresh = int(random.integers(2**31)), True

    def error_after(self, noise: float) -> float:
        """Train on under this noise, and return the squared error on the held rows."""
        steps = PILOT.steps * (1 + self.is_fresh) * (1 + self.rows.n_rows // 2000)
        unit = replace(self.unit, noise=noise, schedule=PILOT._replace(steps=steps))
        descent = Descent(
            [unit], Softmax() if unit.scores else Squared(), features_of, seed=self.seed
        )
        self.unit = unit.with_parameters(descent.run(self.rows, targets_of)[0].parameters())
        self.seed, self.is_fresh = self.seed + 1, False
        outputs = self.unit.model(self.held.X)
        errors = (np.exp(outputs) if unit.scores else outputs) - self.held.surrogate
        return float(self.held.share @ np.vecdot(errors, errors))
