"""The planner: from a chain's abilities and the data's size to a plan."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from jointfit.nested.chain import Chain
from jointfit.nested.heads.links import Tree, head_of, last_link, placed_links, stage_link, suited
from jointfit.nested.plan.pacing import paced
from jointfit.nested.plan.placement import Wishes, choose_batch_size, place_coordinates
from jointfit.nested.plan.records import Plan
from jointfit.nested.tasks.base import Task
from jointfit.nested.zsteps import stay
from jointfit.stages import Linear
from jointfit.stages.base import Output

JUDGE_ROWS = 4000
# A joint fit must beat the sequential one by this many standard errors.
STANDARD_ERRORS = 2.0


def make_plan(chain: Chain, task: Task, weights: np.ndarray, wishes: Wishes) -> Plan:
    """Place the coordinates and choose each Z step, for training rows of these `weights`."""
    layers, last = chain.layers, chain.last.estimator
    total_weight = float(weights.sum())  # it turns penalties on a summed loss into ridges
    inner = [stage_link(b.step.name, a.passes, b.stage) for a, b in pairwise(layers)]
    bits = layers[-1].stage._output is Output.BITS
    link, targets, pace = last_link(chain.last, layers[-1].passes, task, total_weight, bits=bits)
    head = head_of(last, task, total_weight)
    placed = placed_links([*inner, link], layers, place_coordinates(chain, head, wishes))
    readers = [*(layer.stage for layer in layers[1:]), last]
    automatic = wishes.automatic and not wishes.lagrangian
    links = tuple(
        suited(link, layer, reader, front=layer is layers[0], automatic=automatic)
        for link, layer, reader in zip(placed, layers, readers, strict=True)
    )
    is_cheap = isinstance(last, Linear | LinearRegression | LogisticRegression | Ridge | Tree)
    plan = Plan(links, targets, pace, None if is_cheap else JUDGE_ROWS, 0.0)
    stages = [*(layer.stage for layer in layers), head]
    # If only the choice of columns changes, an iterate is no more able to overfit than the first.
    if not all(link.solver is stay for link in links):
        # A net's sequential fit has never seen the targets, and deserves no benefit of the doubt.
        is_untrained = any(layer.stage._activation() for layer in layers)
        asked = [wishes.batch_size and stage and stage._chain_rule for stage in stages]
        descents = tuple(span for span in plan.spans if len(span) > 1 or asked[span[0]])
        plan = replace(
            plan,
            standard_errors=0.0 if is_untrained else STANDARD_ERRORS,
            lagrangian=wishes.lagrangian,
            batch_size=choose_batch_size(len(weights), wishes) if descents else None,
            descents=descents,
        )
    return replace(plan, pace=paced(plan, stages, task, len(weights), wishes))
