"""The first parameters of a stage.

The supervised start fits it to the directions of the targets that it predicts best. For classes
this is linear discriminant analysis of the stage's features, and for regression it is
reduced-rank regression.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from jointfit.rows import Array, Block, Column, Rows, cast, features_of, namespace
from jointfit.solvers.design import Design, make_design
from jointfit.solvers.whitening import whitener
from jointfit.stages import Linear
from jointfit.stages.base import Stage
from jointfit.stages.convex import ConvexFit
from jointfit.stages.fit import Context, Fit
from jointfit.stages.working import working_responses
from jointfit.tasks import LossRegression, Task

POWER_STEPS = 3
# Beyond this many covariances between features and targets, or among the targets, the first layer
# looks at this many principal components of the targets.
MOST_COVARIANCES, NARROW_WIDTH = 2**25, 64


def prepare_first(stage: Stage, rows: Rows, task: Task, context: Context) -> Fit:
    """Prepare a stage that reads the rows' features, for a surrogate that follows the loss."""
    if max(rows.n_features, task.width) * task.width > MOST_COVARIANCES and not task.classifies:
        design = make_design(rows, task.surrogate_targets)
        axes = np.linalg.qr(_principal_axes(rows, design, NARROW_WIDTH, context.seed))[0]
        projection = design.affine(axes, np.zeros(axes.shape[1]))
        rows.store("narrow surrogate", lambda block: design.outputs(block, projection))
    fit = stage._prepare(rows, features_of, _surrogate(task), stage._seeded(context))

    def features() -> tuple[Design, np.ndarray]:
        return fit.least_squares() or linear_probe(rows, features_of, task, context.seed)

    if refine_surrogate(task, rows, features):
        return stage._prepare(rows, features_of, _surrogate(task), stage._seeded(context))
    return fit


def refine_surrogate(
    task: Task, rows: Rows, features: Callable[[], tuple[Design, np.ndarray]]
) -> bool:
    """Fit the surrogate to the loss, with these features and ridges. Return whether it changed."""
    if not isinstance(task, LossRegression):
        return False
    loss, targets, width = task.objective()
    pilot = ConvexFit(*features(), False, loss=loss, width=width).step(rows, targets)
    rows.store("surrogate", working_responses(pilot, targets))
    return True


def _surrogate(task: Task) -> Column:
    return lambda b: (
        b.state["narrow surrogate"] if "narrow surrogate" in b.state else task.surrogate_targets(b)
    )


def first_step(
    fit: Fit, rows: Rows, inputs: Column, task: Task, width: int, context: Context
) -> Fit:
    """Give a prepared fit its first parameters: the stage's own, supervised or random ones."""
    if (own := fit.start(rows, width, context)) is not None:
        return own
    start = _random_start if context.random_start else _supervised_start
    return start(fit, rows, inputs, task, width, context.seed)


def _random_start(fit: Fit, rows: Rows, inputs: Column, task: Task, width: int, seed: int) -> Fit:
    """Take the first W step towards a random, whitened projection of the stage's features."""
    design, _ = fit.least_squares() or linear_probe(rows, inputs, task, seed)
    axes = np.random.default_rng(seed).standard_normal((len(design.mean), width))
    projection = design.affine(axes, np.zeros(width))
    whiten = whitener(rows, lambda block: design.outputs(block, projection))
    return fit.step(rows, lambda block: whiten(design.outputs(block, projection)))


def _supervised_start(
    fit: Fit, rows: Rows, inputs: Column, task: Task, width: int, seed: int
) -> Fit:
    """Take the first W step of `fit`, towards `width` standardised summaries of the targets."""
    own = fit.least_squares()
    design, ridge = own or linear_probe(rows, inputs, task, seed)
    moments = design.moments(rows, _surrogate(task))
    explained = moments.cross.T @ design.solve(rows, moments.cross, ridge)
    unit, rank = task.directions(moments.mean)
    axes = np.linalg.eigh(unit[:, None] * explained * unit)[1][:, ::-1][:, : min(rank, width)]
    codes = unit[:, None] * axes * np.sign(axes[abs(axes).argmax(axis=0), range(axes.shape[1])])
    # The targets may have too few directions, and a start of deficient rank never recovers.
    spare = _principal_axes(rows, design, width - codes.shape[1], seed)
    padding = design.affine(spare, np.zeros(spare.shape[1]))

    def summaries(block: Block) -> Array:
        surrogate = _surrogate(task)(block)
        parts = [surrogate @ cast(codes, surrogate), design.outputs(block, padding)]
        return namespace(surrogate).concat(parts, axis=1)

    # Least squares is linear in its targets, so they can be scaled to give white outputs.
    whiten = whitener(rows, summaries if own is None else fit.step(rows, summaries).outputs)
    return fit.step(rows, lambda block: whiten(summaries(block)))


def linear_probe(rows: Rows, inputs: Column, task: Task, seed: int) -> tuple[Design, np.ndarray]:
    """Read the inputs linearly, with NaN as zero, for a stage that has no features of its own."""

    def filled(block: Block) -> Array:
        X = inputs(block)
        if sparse.issparse(X):
            return sparse.csr_array((np.nan_to_num(X.data), X.indices, X.indptr), X.shape)
        return np.nan_to_num(X)

    return Linear()._prepare(rows, filled, _surrogate(task), Context(seed)).least_squares()


def _principal_axes(rows: Rows, design: Design, count: int, seed: int) -> np.ndarray:
    """Return roughly the leading principal axes, scaled so that projections have unit variance."""
    n_features = len(design.mean)
    axes = np.random.default_rng(seed).standard_normal((n_features, min(count, n_features)))
    if count:
        for _ in range(POWER_STEPS):
            axes = np.linalg.qr(design.times(rows, axes))[0]
        variance = np.sum(axes * design.times(rows, axes), axis=0)
        axes /= np.sqrt(np.where(variance > 1e-12 * variance.max(), variance, np.inf))
    return np.pad(axes, [(0, 0), (0, count - axes.shape[1])])
