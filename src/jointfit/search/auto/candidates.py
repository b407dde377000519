"""The chains that ``steps=None`` tries, by rules on the data's size, sparsity and target."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.sparsefuncs import mean_variance_axis

from jointfit.lifted import TraceNormClassifier
from jointfit.losses import Poisson, Quantile
from jointfit.rows import Place
from jointfit.solvers.centers import mean_squared_distance
from jointfit.stages import RBF, Learner, Linear, LowRank, Prototypes
from jointfit.stages.prototypes.stage import ROWS_PER_PROTOTYPE
from jointfit.stages.rbf import MOST_CENTERS
from jointfit.tasks.base import Task

MOST_WIDTH = 32
MANY_CLASSES, MANY_TARGETS = 50, 4
# An autoencoder's code has as many numbers as this share of the variance needs in PCA.
CODE_VARIANCE, MOST_CODE = 0.8, 20
LEAST_TREE_ROWS = 200
# Trees do without the rarest 0/1 columns, which have this share of the variance of all such.
RARE_FLAGS_SHARE, LEAST_RARE_FLAGS = 0.05, 50
FULL_SHARE, MOST_SPARSE_COLUMNS = 0.8, 200
LEAST_ROUNDS, MOST_ROUNDS = 60, 400
# Rough costs on one core, in seconds. They size the candidates, and so never depend on the clock.
PER_PRODUCT, PER_LEAF, PER_TREE_CELL, PER_TREE_BIN = 1e-10, 1e-4, 2e-9, 4e-9
PROTOTYPE_SECONDS, PER_ROW = 0.5, 2e-4
# Without max_time, boosting gets this long, and more for many rows.
TREE_SECONDS, TREE_SECONDS_PER_ROW = 4.0, 1e-3


class Candidate(NamedTuple):
    """The steps after the preparation. Their results depend on its scaling if `measures`."""

    name: str
    steps: tuple[Any, ...]
    measures: bool = False


class Situation(NamedTuple):
    """What the rules read. X is a prepared sample of `n_rows`, and `seconds` is for one fit."""

    X: Any
    task: Task
    n_rows: int
    place: Place
    seconds: float | None


def candidates(situation: Situation) -> list[Candidate]:
    """Return the chains worth trying. The first serves when there is no trial."""
    if situation.task.reconstructs:
        return _autoencoders(situation)
    others = _prototypes(situation), _linear(situation), _boosting(situation)
    return [_network(situation), *(candidate for some in others for candidate in some)]


def _rbf(situation: Situation, width: int | None) -> RBF:
    if situation.seconds is not None:
        affordable = np.sqrt(situation.seconds / (PER_PRODUCT * (situation.n_rows + 5000)))
        if affordable < min(MOST_CENTERS, situation.n_rows / 2):
            return RBF(width, n_centers=max(int(affordable), 2 * MOST_WIDTH))
    return RBF(width)


def _network(situation: Situation) -> Candidate:
    task = situation.task
    n_outputs = task.width - (task.classifies and not task.multilabel)
    width = max(min(n_outputs, situation.n_rows // 2, MOST_WIDTH), 1)
    last = _for_each_label(LogisticRegression(max_iter=1000), task) if task.classifies else Linear()
    return Candidate("an RBF network", (_rbf(situation, width), last), measures=True)


def _prototypes(situation: Situation) -> list[Candidate]:
    X, task, n_rows, _, seconds = situation
    # They need several rows to learn each column's weights from, and to each class.
    is_tall = X.shape[0] >= max(ROWS_PER_PROTOTYPE * task.width, 4 * X.shape[1], LEAST_TREE_ROWS)
    is_slow = seconds is not None and seconds < PROTOTYPE_SECONDS + min(n_rows, 20_000) * PER_ROW
    if not is_tall or is_slow or sparse.issparse(X):
        return []
    return [Candidate("prototypes", (Prototypes(),), measures=True)]


def _for_each_label(classifier: Any, task: Task) -> Any:
    return OneVsRestClassifier(classifier) if task.multilabel else classifier


def _linear(situation: Situation) -> list[Candidate]:
    X, task, place = situation.X, situation.task, situation.place
    if not task.classifies:
        many = task.width >= MANY_TARGETS and place is not Place.DEVICE and not _own_loss(task)
        low_rank = [Candidate("a low-rank linear model", (LowRank(),))] * many
        return [Candidate("a linear model", (Linear(),)), *low_rank]
    if place is Place.MEMORY and task.width >= (MANY_TARGETS if task.multilabel else MANY_CLASSES):
        return [Candidate("a low-rank linear model", (TraceNormClassifier(early_stopping=True),))]
    variance = mean_squared_distance(X, np.ones(X.shape[0])) / 2 or 1.0
    return [
        Candidate(name, (_for_each_label(LogisticRegression(C=C / variance, max_iter=1000), task),))
        for name, C in (("a cautious linear model", 3.0), ("a linear model", 50.0))
    ]


def _own_loss(task: Task) -> Any:
    """Return the loss that the user has asked for in place of the squared error, or None."""
    return getattr(task, "own", None)


def _tree_loss(task: Task) -> dict[str, Any] | None:
    """Return the parameters that give boosting the task's loss, or None if it has no such loss."""
    match _own_loss(task), task.width:
        case None, _:
            return {}
        case Quantile(quantile=quantile), 1:
            return {"loss": "quantile", "quantile": quantile}
        case Poisson(), 1:
            return {"loss": "poisson"}
    return None


def _boosting(situation: Situation) -> list[Candidate]:
    X, task, n_rows, place, seconds = situation
    if place is not Place.MEMORY or n_rows < LEAST_TREE_ROWS or (loss := _tree_loss(task)) is None:
        return []
    thinning, n_columns = _densified(X) if sparse.issparse(X) else _without_rare_flags(X)
    if not n_columns:
        return []
    classify = task.classifies
    leaves = int(np.clip(n_rows / 100, 6, 31))
    per_column = PER_TREE_CELL * n_rows + PER_TREE_BIN * 255 * leaves
    trees_per_round = task.width - (classify and task.width == 2 and not task.multilabel)
    per_round = (PER_LEAF * leaves + n_columns * per_column) * trees_per_round
    rounds = (seconds or TREE_SECONDS + TREE_SECONDS_PER_ROW * n_rows) / per_round
    if rounds < LEAST_ROUNDS:
        return []
    trees = (HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor)(
        learning_rate=0.1 if rounds < MOST_ROUNDS / 2 else 0.06,
        max_iter=int(min(rounds, MOST_ROUNDS)),
        max_leaf_nodes=leaves,
        min_samples_leaf=10,
        l2_regularization=1.0,
        max_features=0.5,
        early_stopping=True,
        n_iter_no_change=20,
        tol=3e-3 if classify else 0.0,  # a squared error has no natural unit
        **loss,
    )
    last = _for_each_label(trees, task) if classify or task.width == 1 else Learner(trees)
    return [Candidate("boosted trees", (*thinning, last))]


def _densified(X: Any) -> tuple[tuple[Any, ...], int]:
    """Return steps that give trees the most varied columns of a sparse X, and their number.

    That is worth trying where some columns are full, as a table's numbers are beside its words.
    """
    if (X != 0).mean(axis=0).max() < FULL_SHARE:
        return (), 0
    variances = np.sort(mean_variance_axis(X, axis=0)[1])[::-1]
    threshold = float(variances[MOST_SPARSE_COLUMNS]) if len(variances) > MOST_SPARSE_COLUMNS else 0
    # A threshold, unlike positions, suits whichever rows the encoder before it is fitted to.
    dense = ColumnTransformer([("all", "passthrough", slice(0, None))], sparse_threshold=0)
    return (VarianceThreshold(threshold), dense), int(np.count_nonzero(variances > threshold))


def _without_rare_flags(X: np.ndarray) -> tuple[tuple[Any, ...], int]:
    """Return a step, if it pays, that drops the rarest 0/1 columns, and how many columns stay.

    A tree spends as long on a rare category's column as on any other, and seldom splits on it.
    """
    variances, is_flag = X.var(axis=0), ((X == 0) | (X == 1)).all(axis=0)
    flags = np.sort(variances[is_flag])
    rare = flags[np.cumsum(flags) < RARE_FLAGS_SHARE * flags.sum()]
    if len(rare) < max(X.shape[1] / 3, LEAST_RARE_FLAGS) or (variances[~is_flag] <= rare[-1]).any():
        return (), X.shape[1]
    n_kept = np.count_nonzero(variances > rare[-1])
    # Equally rare flags go together, and may carry much more than that share.
    if flags[flags <= rare[-1]].sum() > 2 * RARE_FLAGS_SHARE * flags.sum():
        return (), X.shape[1]
    return (VarianceThreshold(float(rare[-1])),), int(n_kept)


def _autoencoders(situation: Situation) -> list[Candidate]:
    X = situation.X.toarray() if sparse.issparse(situation.X) else situation.X
    X = X - X.mean(axis=0)
    most = max(min(MOST_CODE, X.shape[1] // 2, len(X) // 2), 1)
    explained = np.cumsum(randomized_svd(X, most, random_state=0)[1] ** 2)
    width = min(int(np.sum(explained < CODE_VARIANCE * np.sum(X**2))) + 1, most)
    code, decoder = f"code of {width} number(s)", _rbf(situation, None)
    return [
        Candidate(f"a linear {code} with a linear decoder", (Linear(width), Linear())),
        Candidate(f"a linear {code} with an RBF decoder", (Linear(width), decoder)),
        Candidate(f"an RBF {code} with an RBF decoder", (_rbf(situation, width), decoder)),
    ]
