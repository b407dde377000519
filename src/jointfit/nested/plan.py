"""The planner: from a chain's abilities to a plan, which the loop runs and `explain` prints."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit.losses import Logistic, Loss, Softmax, Squared, SquaredHinge
from jointfit.nested.chain import Chain, Layer, Step
from jointfit.nested.guides import TreeFit, affine_guide, network_guide, regression_guide
from jointfit.nested.one_hot import as_stage
from jointfit.nested.task import Classification, Regression, Task
from jointfit.nested.whitening import whitener
from jointfit.nested.zsteps import ZSolver, closed_form, newton, project_on_leaves, stay
from jointfit.rows import Column, Rows
from jointfit.stages import RBF, Linear
from jointfit.stages.base import Fit, Output, Reader, Stage, targets_of
from jointfit.stages.maps import Affine

# (rows, inputs, goal, seed) -> a fit, ready for its first W step
Prepare: TypeAlias = Callable[[Rows, Column, Column, int], Fit]
Tree: TypeAlias = DecisionTreeClassifier | DecisionTreeRegressor

STAND_IN = (
    "Gauss-Newton steps through a stand-in, a small RBF network, because this step has no "
    "derivative. So there is no guarantee of convergence, and the real step scores each iteration"
)
JUDGE_ROWS = 4000
# A joint fit must beat the sequential one by this many standard errors.
STANDARD_ERRORS = 2.0
# A tree that gives each row its own leaf asks no row to move.
LEAST_LEAF_SHARE = 0.003
LEARNER_MU = 0.5


class Pace(NamedTuple):
    """How the iterations go.

    Attributes
    ----------
    mu : float
        Its first value.
    sweeps : int
        Pairs of Z and W steps between two scorings.
    momentum : float
        On the W step's targets.
    forward : bool
        Whether the last guide is fitted to the layer's outputs rather than to its coordinates.
        Coordinates are easier than the rows that the last step will really get, which misleads a
        classifier or a tree. Under squared loss that slack helps to leave poor local minima.
    patience : int
        Iterations without progress that end the fit.
    curvature : float
        The size of the loss beside a stage's own squared error, for ridges chosen from the data.
    """

    mu: float
    sweeps: int
    momentum: float
    forward: bool
    patience: int = 4
    curvature: float = 0.2


SQUARED_PACE = Pace(0.3, 8, 0.85, forward=False)
AFFINE_PACE = Pace(1.0, 5, 0.8, forward=True)
# The scores of steps without a derivative are erratic, those of a greedy tree most of all.
NETWORK_PACE = Pace(1.0, 10, 0.8, forward=True, patience=7, curvature=1.0)
TREE_PACE = Pace(0.5, 5, 0.8, forward=True, patience=10)


@dataclass(frozen=True)
class Link:
    """How one step pulls on the coordinates before it.

    Attributes
    ----------
    passes : tuple of Step
        The scalers and normalisers between those coordinates and the step.
    guide : callable or None
        Prepares the model that the Z step steers by. None: the step's own stage.
    whitener : callable or None
        Gives the map that resets the coordinates' scale after each Z step.
    """

    name: str
    passes: tuple[Step, ...]
    guide: Prepare | None
    loss: Loss
    solver: ZSolver
    reason: str
    reader: Reader = Reader.ANY
    whitener: Callable[[Rows, Column], Affine] | None = None


@dataclass(frozen=True)
class Plan:
    """Layer k's coordinates are pulled on by ``links[k]``; the last link is the last step's.

    Attributes
    ----------
    targets : callable
        What the last link's loss compares its scores with.
    judge_rows : int or None
        The most rows that the real last step is fitted to for scoring.
    standard_errors : float
        The least gain over the sequential fit for which an iterate is kept.
    """

    links: tuple[Link, ...]
    targets: Column
    pace: Pace
    judge_rows: int | None
    standard_errors: float


def make_plan(chain: Chain, task: Task, total_weight: float, *, automatic: bool) -> Plan:
    """Choose each Z step. `total_weight` turns penalties on a summed loss into ridges."""
    inner = [_stage_link(b.step.name, a.passes, b.stage) for a, b in pairwise(chain.layers)]
    link, targets, pace = _last_link(chain.last, chain.layers[-1].passes, task, total_weight)
    unit = task.variance if isinstance(task, Regression) else 1.0
    pace = pace._replace(mu=unit * pace.mu, curvature=unit * pace.curvature)
    if not automatic:
        pace = pace._replace(momentum=0.0, forward=False)
    # A Learner's W step costs more than a scoring does, so there are few and each must go far.
    if not any(layer.stage._differentiable for layer in chain.layers):
        mu = min(pace.mu, unit * LEARNER_MU)
        pace = pace._replace(mu=mu, sweeps=1, momentum=0.0, forward=False)
    elif not all(layer.stage._differentiable for layer in chain.layers):
        pace = pace._replace(sweeps=3)
    is_cheap = isinstance(
        chain.last.estimator, Linear | LinearRegression | LogisticRegression | Ridge | Tree
    )
    rows = None if is_cheap else JUDGE_ROWS
    readers = [*(layer.stage for layer in chain.layers[1:]), chain.last.estimator]
    links = tuple(
        _suited(link, layer, reader, front=layer is chain.layers[0], automatic=automatic)
        for link, layer, reader in zip((*inner, link), chain.layers, readers, strict=True)
    )
    if all(link.solver is stay for link in links):
        # Other columns are no more able to overfit than those of the sequential fit.
        return Plan(links, targets, pace._replace(sweeps=0, patience=3), rows, 0.0)
    return Plan(links, targets, pace, rows, STANDARD_ERRORS)


def _suited(link: Link, layer: Layer, reader: Any, *, front: bool, automatic: bool) -> Link:
    """Suit a link to the outputs of the layer that it pulls on."""
    output = layer.stage._output
    link = replace(link, reader=_reading(reader, layer.passes))
    if output is Output.COLUMNS and front:
        reason = "none, since columns cannot move. Each iteration tries other columns instead"
        return replace(link, solver=stay, reason=reason)
    return replace(link, whitener=whitener if automatic and output is Output.FREE else None)


def _reading(estimator: Any, passes: tuple[Step, ...]) -> Reader:
    estimator = as_stage(estimator) or estimator
    if _is_affine(passes) and (_is_linear(estimator) or _is_affine_stage(estimator)):
        return Reader.LINEAR
    measures = isinstance(estimator, RBF) or {"kernel", "n_neighbors"} & vars(estimator).keys()
    return Reader.DISTANCES if measures and not passes else Reader.ANY


def _is_affine_stage(estimator: Any) -> bool:
    return isinstance(estimator, Stage) and estimator._affine


def _stage_link(name: str, passes: tuple[Step, ...], stage: Stage) -> Link:
    if not stage._differentiable:
        return Link(name, passes, regression_guide, Squared(), newton, STAND_IN)
    if stage._affine and _is_affine(passes):
        reason = "exact, in closed form, for an affine map under squared loss"
        return Link(name, passes, None, Squared(), closed_form, reason)
    return Link(name, passes, None, Squared(), newton, "Gauss-Newton steps, by its derivative")


def _last_link(
    last: Step, passes: tuple[Step, ...], task: Task, total_weight: float
) -> tuple[Link, Column, Pace]:
    name, estimator = last
    if (stage := _least_squares_stage(estimator, task, total_weight)) is not None:
        link = _stage_link(name, passes, stage)
        return replace(link, guide=link.guide or stage._prepare), task.goal, SQUARED_PACE
    if isinstance(estimator, Tree) and _is_affine(passes):
        reason = "exact, by moving each row into the leaf where loss plus distance is least"
        # Scalers are left out, since they change no split.
        link = Link(name, (), _tree_guide(estimator, task), Squared(), project_on_leaves, reason)
        return link, task.goal, TREE_PACE
    if isinstance(task, Regression):
        link = Link(name, passes, regression_guide, Squared(), newton, STAND_IN)
        return link, task.goal, SQUARED_PACE
    loss, targets, width = _classification_loss(estimator, task)
    if not _is_linear(estimator):
        link = Link(name, passes, partial(network_guide, loss, width), loss, newton, STAND_IN)
        return link, targets, NETWORK_PACE
    guide = partial(affine_guide, loss, width, _strength(estimator) / total_weight)
    reason = f"Newton steps, for a linear model under the {type(loss).__name__} loss"
    return Link(name, passes, guide, loss, newton, reason), targets, AFFINE_PACE


def _classification_loss(estimator: Any, task: Classification) -> tuple[Loss, Column, int]:
    """Return the smooth loss nearest a classifier's own, its targets, and its number of scores."""
    hinge = isinstance(estimator, LinearSVC) and estimator.multi_class == "ovr"
    if task.width == 2:
        hinge = hinge or getattr(estimator, "kernel", None) == "linear"
        return SquaredHinge() if hinge else Logistic(), lambda block: task.goal(block)[:, 1:], 1
    return (SquaredHinge(), task.goal, task.width) if hinge else (Softmax(), targets_of, task.width)


def _strength(estimator: Any) -> float:
    """Return what multiplies a linear classifier's ``||W||^2 / 2`` beside its summed loss."""
    if isinstance(C := getattr(estimator, "C", None), Real):
        return 1 / float(C)
    # From scikit-learn 1.10 on, logistic regression has `alpha`, and C is a string unless set.
    return float(estimator.alpha) if isinstance(estimator, LogisticRegression) else 1.0


def _is_affine(passes: tuple[Step, ...]) -> bool:
    return not any(isinstance(step.estimator, Normalizer) for step in passes)


def _is_linear(estimator: Any) -> bool:
    return (
        type(estimator).__module__.startswith("sklearn.linear_model")
        or isinstance(estimator, LinearSVC | LinearSVR | LinearDiscriminantAnalysis)
        or getattr(estimator, "kernel", None) == "linear"
    )


def _least_squares_stage(estimator: Any, task: Task, total_weight: float) -> Stage | None:
    """Return the stage that does what a least-squares last step does, or is nearest to it."""
    if isinstance(estimator, LinearRegression):
        return Linear(ridge=0.0)
    if isinstance(estimator, Ridge | RidgeClassifier):
        return Linear(ridge=float(np.mean(estimator.alpha)) / total_weight)
    if isinstance(task, Regression) and _is_linear(estimator):
        return Linear()
    stage = as_stage(estimator)
    return None if stage is None else stage._as_last(task.width)


def _tree_guide(estimator: Any, task: Task) -> Prepare:
    share = max(estimator.min_weight_fraction_leaf, LEAST_LEAF_SHARE)
    tree, scale = clone(estimator).set_params(min_weight_fraction_leaf=share), None
    if isinstance(task, Classification):
        tree.set_params(class_weight=None)  # the rows' weights include them already
    else:
        tree, scale = tree.set_params(criterion="squared_error"), task.scale
    return lambda rows, inputs, goal, seed: TreeFit(tree, inputs, scale)
