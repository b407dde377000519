"""How fast the iterations go: mu, momentum and the steps between two scorings."""

from typing import NamedTuple

from jointfit.losses import Loss
from jointfit.nested.plan.links import Link
from jointfit.nested.plan.placement import choose_batch_size
from jointfit.nested.settings import Settings
from jointfit.solvers.descent import MOST_DRAWN_ROWS
from jointfit.stages.base import Traits


class Pace(NamedTuple):
    mu: float
    """Its first value."""
    sweeps: int
    """Pairs of Z and W steps between two scorings."""
    momentum: float
    """On the W step's targets."""
    forward: bool
    """Whether the guide is fitted to the last layer's outputs rather than to its coordinates.

    Coordinates are easier than the rows that the last step will really get, which misleads a
    classifier or a tree. Under squared loss that slack helps to leave poor local minima.
    """
    patience: int = 4
    """Iterations without progress that end the fit."""
    curvature: float = 0.2
    """The size of the loss beside a stage's own squared error, for ridges chosen from the data."""
    steps: int = 5
    """The steps of a W step that goes by the chain rule."""
    iterations: int | None = None
    """The iterations that a schedule of Adam steps is spread over. They replace `patience`."""
    most_growth: float = float("inf")
    """The fit ends once stalls have multiplied mu by more than this."""


SQUARED_PACE = Pace(0.3, 8, 0.85, forward=False)
AFFINE_PACE = Pace(1.0, 5, 0.8, forward=True)
# Under another regression loss, coordinates would settle in its kink and hide the residuals.
LOSS_PACE = Pace(1.0, 8, 0.8, forward=True)
# The scores of steps without a derivative are erratic, those of a greedy tree most of all.
STAND_IN_PACE = Pace(1.0, 10, 0.8, forward=True, patience=7, curvature=1.0)
TREE_PACE = Pace(0.5, 5, 0.8, forward=True, patience=10)
# Without coordinates, an iteration is one long W step.
NET_STEPS, NET_STEPS_ON_ALL_ROWS, NET_CURVATURE = 40, 25, 0.03
# A classifier's score is noisy, so that few passes between two scorings would look like a stall.
# Its last, shortest steps then gain nothing.
NET_PASSES, MOST_NET_STEPS, MOST_NET_GROWTH = 4, 160, 40.0
MOST_RIDGE_ROWS = 500
LEARNER_MU = 0.5
DECODER_SHARE = 0.03
SCHEDULE_ITERATIONS = 6


def adapted_pace(
    pace: Pace, links: list[Link], traits: list[Traits], loss: Loss, settings: Settings, n_rows: int
) -> Pace:
    """Adapt the head's pace to the rest of the chain. `traits` end with the head's."""
    pace = _adapted(pace, links, traits, loss, settings, n_rows)
    if not any(one.annealed for one in traits):
        return pace
    count = pace.iterations or SCHEDULE_ITERATIONS * (
        2 if any(link.placed for link in links) else 1
    )
    return pace._replace(iterations=max(min(count, settings.max_iter), 1))


def _adapted(
    pace: Pace, links: list[Link], traits: list[Traits], loss: Loss, settings: Settings, n_rows: int
) -> Pace:
    task, unit = settings.task, settings.task.variance
    pace = pace._replace(mu=unit * pace.mu, curvature=unit * pace.curvature)
    costly = [one.costly for one in traits[:-1]]
    if not any(link.placed for link in links):
        is_linear = links[-1].stand_in and all(one.affine for one in traits[:-1])
        size = choose_batch_size(n_rows, settings)
        steps = NET_STEPS if size else NET_STEPS_ON_ALL_ROWS
        if size and task.classifies:
            steps = max(steps, min(NET_PASSES * n_rows // size, MOST_NET_STEPS))
            pace = pace._replace(most_growth=MOST_NET_GROWTH)
        return pace._replace(
            sweeps=min(-(-n_rows // MOST_DRAWN_ROWS), 10),
            steps=steps,
            curvature=pace.curvature if loss.is_quadratic or is_linear else NET_CURVATURE,
        )
    if not any(link.z_step.moves for link in links):
        return pace._replace(sweeps=0, patience=3)
    if all(costly):
        # A Learner's W step costs more than a scoring does, so there are few and each must go far.
        mu = min(pace.mu, unit * LEARNER_MU)
        return pace._replace(mu=mu, sweeps=1, momentum=0.0, forward=False)
    if any(costly):
        pace = pace._replace(sweeps=3)
    is_smooth = all(one.chain_rule for one in traits)
    is_net = any(link.activation for link in links) and all(link.placed for link in links)
    if settings.automatic_mu and is_smooth and is_net:
        # Through a nonlinearity, loose coordinates mislead and tight ones move slowly. So they
        # are held tight and given much momentum.
        if task.reconstructs:
            # Large weights make each Z step stiff, so the ridge stops falling with the rows.
            pace = pace._replace(curvature=pace.curvature * max(n_rows / MOST_RIDGE_ROWS, 1.0))
        momentum = 0.85 if settings.lagrangian else 0.97
        return pace._replace(mu=unit, sweeps=16, momentum=momentum, forward=False, patience=6)
    if not settings.is_accelerated:
        return pace._replace(momentum=0.0, forward=False)
    if task.reconstructs and traits[-1].reads_distances and is_smooth:
        # All columns pull on a few coordinates, which would go where no encoder can follow.
        pull = max(DECODER_SHARE * task.width, 1.0)
        return pace._replace(mu=pull * pace.mu, curvature=pull * pace.curvature, forward=True)
    return pace
