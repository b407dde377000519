"""For each pair of steps, the guide, the loss and the Z solver that their abilities allow."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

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
from jointfit.maps import Affine
from jointfit.nested.chain import Layer, Step
from jointfit.nested.heads.guides import TreeFit, affine_guide, network_guide, regression_guide
from jointfit.nested.heads.one_hot import as_stage
from jointfit.nested.heads.trace_norm import trace_norm_guide
from jointfit.nested.plan.pacing import AFFINE_PACE, NETWORK_PACE, SQUARED_PACE, TREE_PACE
from jointfit.nested.plan.records import Link, Pace, Prepare
from jointfit.nested.tasks.base import Classification, Regression, Task
from jointfit.nested.zsteps import (
    closed_form,
    nearest_bits,
    newton,
    project_on_leaves,
    search_bits,
    stay,
)
from jointfit.nested.zsteps.bits import MOST_BOUNDED, MOST_ENUMERATED
from jointfit.rows import Column, Rows
from jointfit.solvers.whitening import whitener
from jointfit.stages import RBF, Linear
from jointfit.stages.base import Output, Reader, Stage, targets_of

Tree: TypeAlias = DecisionTreeClassifier | DecisionTreeRegressor

THROUGH_STAND_IN = (
    "through a stand-in, a small RBF network, because this step has no derivative. So there is no "
    "guarantee of convergence, and the real step scores each iteration"
)
STAND_IN = f"Gauss-Newton steps {THROUGH_STAND_IN}"
GAUSS_NEWTON = "Gauss-Newton steps, by its derivative"
THROUGH_SPAN = "Gauss-Newton steps, by the chain rule through the steps up to the next coordinates"
# A tree that gives each row its own leaf asks no row to move.
LEAST_LEAF_SHARE = 0.003
WHITENERS: dict[Output, Callable[[Rows, Column], Affine]] = {
    Output.FREE: whitener,
    Output.SHRUNK: partial(whitener, isotropic=True),
}


def suited(link: Link, layer: Layer, reader: Any, *, front: bool, automatic: bool) -> Link:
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


def placed_links(
    links: list[Link], layers: tuple[Layer, ...], placed: list[bool]
) -> tuple[Link, ...]:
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


def head_of(estimator: Any, task: Task, total_weight: float) -> Stage | None:
    """Return the kind of stage that the last step amounts to, or None if it has no derivative."""
    stage = _least_squares_stage(estimator, task, total_weight)
    return Linear() if stage is None and _is_linear(estimator) else stage


def stage_link(name: str, passes: tuple[Step, ...], stage: Stage) -> Link:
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
        link = stage_link(name, passes, stage)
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
        link = stage_link(last.name, passes, Linear())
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
