"""How fast the iterations go: mu, momentum and the steps between two scorings."""

from jointfit.losses import Squared
from jointfit.nested.plan.placement import Wishes
from jointfit.nested.plan.records import Pace, Plan
from jointfit.nested.tasks.base import Reconstruction, Regression, Task
from jointfit.nested.zsteps import stay
from jointfit.solvers.descent import MOST_DRAWN_ROWS
from jointfit.stages import RBF
from jointfit.stages.base import Stage

SQUARED_PACE = Pace(0.3, 8, 0.85, forward=False)
AFFINE_PACE = Pace(1.0, 5, 0.8, forward=True)
# The scores of steps without a derivative are erratic, those of a greedy tree most of all.
NETWORK_PACE = Pace(1.0, 10, 0.8, forward=True, patience=7, curvature=1.0)
TREE_PACE = Pace(0.5, 5, 0.8, forward=True, patience=10)
# Without coordinates, an iteration is one long W step.
NET_STEPS = 40
NET_CURVATURE = 0.03
NET_STEPS_ON_ALL_ROWS = 25
LEARNER_MU = 0.5
DECODER_SHARE = 0.03


def paced(plan: Plan, stages: list[Stage | None], task: Task, n_rows: int, wishes: Wishes) -> Pace:
    """Suit the last step's pace to the rest of the chain. `stages` ends with that step's kind."""
    pace, unit = plan.pace, task.variance if isinstance(task, Regression) else 1.0
    pace = pace._replace(mu=unit * pace.mu, curvature=unit * pace.curvature)
    costly = [stage is not None and stage._costly for stage in stages[:-1]]
    if not plan.placed:
        steps = NET_STEPS if plan.batch_size else NET_STEPS_ON_ALL_ROWS
        curvature = pace.curvature if isinstance(plan.links[-1].loss, Squared) else NET_CURVATURE
        return pace._replace(
            sweeps=min(-(-n_rows // MOST_DRAWN_ROWS), 10), steps=steps, curvature=curvature
        )
    if all(link.solver is stay for link in plan.links):
        return pace._replace(sweeps=0, patience=3)
    if all(costly):
        # A Learner's W step costs more than a scoring does, so there are few and each must go far.
        return pace._replace(
            mu=min(pace.mu, unit * LEARNER_MU), sweeps=1, momentum=0.0, forward=False
        )
    if any(costly):
        pace = pace._replace(sweeps=3)
    is_smooth = all(stage and stage._chain_rule for stage in stages)
    is_bent = any(link.activation for link in plan.links)
    if wishes.automatic and is_smooth and is_bent and len(plan.placed) == len(plan.links):
        # Through a nonlinearity, loose coordinates mislead and tight ones move slowly. So they
        # are held tight and given much momentum.
        momentum = 0.85 if wishes.lagrangian else 0.97
        return pace._replace(mu=unit, sweeps=16, momentum=momentum, forward=False, patience=6)
    if wishes.lagrangian or not wishes.automatic:
        return pace._replace(momentum=0.0, forward=False)
    if isinstance(task, Reconstruction) and isinstance(stages[-1], RBF) and is_smooth:
        # All columns pull on a few coordinates, which would go where no encoder can follow.
        pull = max(DECODER_SHARE * task.width, 1.0)
        return pace._replace(mu=pull * pace.mu, curvature=pull * pace.curvature, forward=True)
    return pace
