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

from jointfit.lifted.base import LiftedModel
from jointfit.lifted.estimators import SubspaceTransformer
from jointfit.losses import Logistic, Loss, Softmax, Squared, SquaredHinge
from jointfit.nested.chain import Chain, Layer, Step
from jointfit.nested.guides import TreeFit, affine_guide, network_guide, regression_guide
from jointfit.nested.one_hot import as_stage
from jointfit.nested.placement import Wishes, choose_batch_size, place_coordinates
from jointfit.nested.task import Classification, Regression, Task
from jointfit.nested.trace_norm_guide import trace_norm_guide
from jointfit.nested.whitening import whitener
from jointfit.nested.zsteps import (
    ZSolver,
    closed_form,
    nearest_bits,
    newton,
    project_on_leaves,
    search_bits,
    stay,
)
from jointfit.nested.zsteps.bits import MOST_BOUNDED, MOST_ENUMERATED
from jointfit.rows import Column, Rows
from jointfit.stages import RBF, Linear
from jointfit.stages.base import Fit, Output, Reader, Stage, targets_of
from jointfit.stages.descent import MOST_ROWS
from jointfit.stages.maps import Affine, Smooth

# (rows, inputs, goal, seed) -> a fit, ready for its first W step
Prepare: TypeAlias = Callable[[Rows, Column, Column, int], Fit]
Tree: TypeAlias = DecisionTreeClassifier | DecisionTreeRegressor

THROUGH_STAND_IN = (
    "through a stand-in, a small RBF network, because this step has no derivative. So there is no "
    "guarantee of convergence, and the real step scores each iteration"
)
STAND_IN = f"Gauss-Newton steps {THROUGH_STAND_IN}"
GAUSS_NEWTON = "Gauss-Newton steps, by its derivative"
THROUGH_SPAN = "Gauss-Newton steps, by the chain rule through the steps up to the next coordinates"
JUDGE_ROWS = 4000
# A joint fit must beat the sequential one by this many standard errors.
STANDARD_ERRORS = 2.0
# A tree that gives each row its own leaf asks no row to move.
LEAST_LEAF_SHARE = 0.003
LEARNER_MU = 0.5
WHITENERS: dict[Output, Callable[[Rows, Column], Affine]] = {
    Output.FREE: whitener,
    Output.SHRUNK: partial(whitener, isotropic=True),
}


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
    steps : int
        The steps of a W step that goes by the chain rule.
    """

    mu: float
    sweeps: int
    momentum: float
    forward: bool
    patience: int = 4
    curvature: float = 0.2
    steps: int = 5


SQUARED_PACE = Pace(0.3, 8, 0.85, forward=False)
AFFINE_PACE = Pace(1.0, 5, 0.8, forward=True)
# The scores of steps without a derivative are erratic, those of a greedy tree most of all.
NETWORK_PACE = Pace(1.0, 10, 0.8, forward=True, patience=7, curvature=1.0)
TREE_PACE = Pace(0.5, 5, 0.8, forward=True, patience=10)
# Without coordinates, an iteration is one long W step.
NET_STEPS = 40
NET_CURVATURE = 0.03
NET_STEPS_ON_ALL_ROWS = 25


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
    placed : bool
        Whether there are coordinates at all. If not, the step joins the span of the layer.
    activation : map or None
        The layer's nonlinearity, if the coordinates sit before it.
    """

    name: str
    passes: tuple[Step, ...]
    guide: Prepare | None
    loss: Loss
    solver: ZSolver
    reason: str
    reader: Reader = Reader.ANY
    whitener: Callable[[Rows, Column], Affine] | None = None
    placed: bool = True
    activation: Smooth | None = None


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
    descents : tuple of range
        The spans whose W step goes by the chain rule, in minibatches if there is a `batch_size`.
    """

    links: tuple[Link, ...]
    targets: Column
    pace: Pace
    judge_rows: int | None
    standard_errors: float
    lagrangian: bool = False
    batch_size: int | None = None
    descents: tuple[range, ...] = ()

    @property
    def placed(self) -> list[int]:
        """The layers that have coordinates."""
        return [k for k, link in enumerate(self.links) if link.placed]

    @property
    def spans(self) -> list[range]:
        """The steps between each two sets of coordinates. The last step follows the layers."""
        cuts = [0, *(k + 1 for k in self.placed), len(self.links) + 1]
        return [range(*ends) for ends in pairwise(cuts)]

    def reach(self, k: int) -> int:
        """Return the next step after layer k whose output has coordinates or meets the loss."""
        return next((j for j in self.placed if j > k), len(self.links))


def make_plan(chain: Chain, task: Task, weights: np.ndarray, wishes: Wishes) -> Plan:
    """Place the coordinates and choose each Z step, for training rows of these `weights`."""
    total_weight = float(weights.sum())  # it turns penalties on a summed loss into ridges
    automatic = wishes.automatic and not wishes.lagrangian
    inner = [_stage_link(b.step.name, a.passes, b.stage) for a, b in pairwise(chain.layers)]
    passes, bits = chain.layers[-1].passes, chain.layers[-1].stage._output is Output.BITS
    link, targets, pace = last_link(chain.last, passes, task, total_weight, bits=bits)
    unit = task.variance if isinstance(task, Regression) else 1.0
    pace = pace._replace(mu=unit * pace.mu, curvature=unit * pace.curvature)
    if not automatic:
        pace = pace._replace(momentum=0.0, forward=False)
    # A Learner's W step costs more than a scoring does, so there are few and each must go far.
    if all(layer.stage._costly for layer in chain.layers):
        mu = min(pace.mu, unit * LEARNER_MU)
        pace = pace._replace(mu=mu, sweeps=1, momentum=0.0, forward=False)
    elif any(layer.stage._costly for layer in chain.layers):
        pace = pace._replace(sweeps=3)
    is_cheap = isinstance(
        chain.last.estimator, Linear | LinearRegression | LogisticRegression | Ridge | Tree
    )
    rows = None if is_cheap else JUDGE_ROWS
    readers = [*(layer.stage for layer in chain.layers[1:]), chain.last.estimator]
    head = _head(chain.last.estimator, task, total_weight)
    placed = _placed([*inner, link], chain.layers, place_coordinates(chain, head, wishes))
    links = tuple(
        _suited(link, layer, reader, front=layer is chain.layers[0], automatic=automatic)
        for link, layer, reader in zip(placed, chain.layers, readers, strict=True)
    )
    if all(link.solver is stay for link in links):
        # Other columns are no more able to overfit than those of the sequential fit.
        return Plan(links, targets, pace._replace(sweeps=0, patience=3), rows, 0.0)
    plan = Plan(links, targets, pace, rows, STANDARD_ERRORS, wishes.lagrangian)
    stages = [*(layer.stage for layer in chain.layers), head]
    plan = _with_descents(plan, stages, len(weights), wishes)
    if wishes.automatic and head is not None and any(link.activation for link in links):
        # Through a nonlinearity, loose coordinates mislead and tight ones move slowly. So they
        # are held tight and given much momentum, as far as the W steps are exact enough for it.
        momentum = 0.85 if wishes.lagrangian else 0.97
        if all(link.placed for link in links) and all(
            stage and stage._chain_rule for stage in stages
        ):
            pace = plan.pace._replace(mu=unit, sweeps=16, momentum=momentum, forward=False)
            plan = replace(plan, pace=pace._replace(patience=6))
    return plan


def _suited(link: Link, layer: Layer, reader: Any, *, front: bool, automatic: bool) -> Link:
    """Suit a link to the outputs of the layer that it pulls on."""
    output = layer.stage._output
    link = replace(link, reader=_reading(reader, layer.passes))
    if output is Output.COLUMNS and front:
        reason = "none, since columns cannot move. Each iteration tries other columns instead"
        return replace(link, solver=stay, reason=reason)
    if output is Output.BITS:
        return _bit_link(link, layer.stage.n_components)
    may_scale = automatic and link.placed and layer.stage._activation() is None
    return replace(link, whitener=WHITENERS.get(output) if may_scale else None)


def _bit_link(link: Link, n_bits: int | None) -> Link:
    is_quadratic = link.solver is closed_form
    most = MOST_BOUNDED if is_quadratic else MOST_ENUMERATED
    reason = (
        f"the best of all codes up to {most} bits, and beyond that single flips while they gain"
    )
    if n_bits is not None:
        reason = "exact, the best of all codes" if n_bits <= most else "flips of single bits"
    if link.reason == STAND_IN:
        reason += f", {THROUGH_STAND_IN}"
    return replace(link, solver=nearest_bits if is_quadratic else search_bits, reason=reason)


def _reading(estimator: Any, passes: tuple[Step, ...]) -> Reader:
    estimator = as_stage(estimator) or estimator
    if _is_affine(passes) and (_is_linear(estimator) or _is_affine_stage(estimator)):
        return Reader.LINEAR
    measures = isinstance(estimator, RBF) or {"kernel", "n_neighbors"} & vars(estimator).keys()
    return Reader.DISTANCES if measures and not passes else Reader.ANY


def _is_affine_stage(estimator: Any) -> bool:
    return isinstance(estimator, Stage) and estimator._affine


def _placed(links: list[Link], layers: tuple[Layer, ...], placed: list[bool]) -> tuple[Link, ...]:
    """Suit each link to where the coordinates are."""
    for k in reversed(range(len(links))):
        link, activation = links[k], layers[k].stage._activation()
        if k + 1 < len(links) and not placed[k + 1]:
            link = replace(link, loss=links[k + 1].loss, solver=newton, reason=THROUGH_SPAN)
        if not placed[k]:
            link = replace(link, placed=False)
        elif activation is not None and link.solver in (newton, closed_form):
            # Before the nonlinearity, the W step is least squares. Other Z solvers are exact only
            # on the next step's own inputs.
            reason = GAUSS_NEWTON if link.solver is closed_form else link.reason
            link = replace(link, activation=activation, solver=newton, reason=reason)
        links[k] = link
    return tuple(links)


def _with_descents(plan: Plan, stages: list[Stage | None], n_rows: int, wishes: Wishes) -> Plan:
    """Name the spans that train by the chain rule, and pace them."""
    able = [stage is not None and stage._chain_rule for stage in stages]
    asked = wishes.batch_size is not None
    descents = tuple(span for span in plan.spans if len(span) > 1 or (asked and able[span[0]]))
    size = choose_batch_size(n_rows, wishes) if descents else None
    pace = plan.pace
    if not plan.placed:
        steps = NET_STEPS if size else NET_STEPS_ON_ALL_ROWS
        pace = pace._replace(sweeps=min(-(-n_rows // MOST_ROWS), 10), steps=steps)
        if not isinstance(plan.links[-1].loss, Squared):
            pace = pace._replace(curvature=NET_CURVATURE)
    return replace(plan, pace=pace, batch_size=size, descents=descents)


def _head(estimator: Any, task: Task, total_weight: float) -> Stage | None:
    """Return the kind of stage that the last step amounts to, or None if it has no derivative."""
    stage = _least_squares_stage(estimator, task, total_weight)
    return Linear() if stage is None and _is_linear(estimator) else stage


def _stage_link(name: str, passes: tuple[Step, ...], stage: Stage) -> Link:
    if not stage._differentiable:
        return Link(name, passes, regression_guide, Squared(), newton, STAND_IN)
    if stage._affine and _is_affine(passes):
        reason = "exact, in closed form, for an affine map under squared loss"
        return Link(name, passes, None, Squared(), closed_form, reason)
    return Link(name, passes, None, Squared(), newton, GAUSS_NEWTON)


def last_link(
    last: Step, passes: tuple[Step, ...], task: Task, total_weight: float, *, bits: bool = False
) -> tuple[Link, Column, Pace]:
    """Return the last step's link, what its loss compares scores with, and the pace it sets."""
    name, estimator = last
    if isinstance(estimator, SubspaceTransformer):
        return _trace_norm_link(last, passes, task)
    if (stage := _least_squares_stage(estimator, task, total_weight)) is not None:
        link = _stage_link(name, passes, stage)
        return replace(link, guide=link.guide or stage._prepare), task.goal, SQUARED_PACE
    if isinstance(estimator, Tree) and _is_affine(passes) and not bits:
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


def _trace_norm_link(last: Step, passes: tuple[Step, ...], task: Task) -> tuple[Link, Column, Pace]:
    guide = partial(trace_norm_guide, last.estimator, task)
    if isinstance(task, Regression):
        link = _stage_link(last.name, passes, Linear())
        return replace(link, guide=guide), task.goal, SQUARED_PACE
    reason = "Newton steps, for a low-rank linear model under the Softmax loss"
    return Link(last.name, passes, guide, Softmax(), newton, reason), targets_of, AFFINE_PACE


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
        or isinstance(estimator, LinearSVC | LinearSVR | LinearDiscriminantAnalysis | LiftedModel)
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
