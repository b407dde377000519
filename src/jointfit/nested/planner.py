"""The planner: from the traits of a chain's steps and the data's size to a plan."""

from dataclasses import dataclass, replace
from itertools import pairwise

from jointfit.nested.chain import Chain
from jointfit.nested.domains import domain_of
from jointfit.nested.heads import Head, head_for
from jointfit.nested.plan.links import Link, link_to
from jointfit.nested.plan.pacing import LOSS_PACE, Pace, adapted_pace
from jointfit.nested.plan.placement import choose_batch_size, place_coordinates
from jointfit.nested.settings import Settings
from jointfit.nested.zsteps import NEWTON
from jointfit.stages.fit import Fit

# The most rows that a costly last step is fitted to for scoring.
JUDGE_ROWS = 4000
# A joint fit must beat the sequential one by this many standard errors.
STANDARD_ERRORS = 2.0
THROUGH_SPAN = "Gauss-Newton steps, by the chain rule through the steps up to the next coordinates"


@dataclass(frozen=True)
class Plan:
    """What the loop runs and `explain` prints. ``links[k]`` pulls on layer k's coordinates.

    Attributes
    ----------
    standard_errors : float
        The least gain over the sequential fit for which an iterate is kept.
    is_untrained : bool
        Whether the sequential fit is only a start, which is never worth returning.
    descents : tuple of range
        The spans whose W step goes by the chain rule, in minibatches if there is a `batch_size`.
    """

    chain: Chain
    head: Head
    links: tuple[Link, ...]
    pace: Pace
    standard_errors: float = 0.0
    is_untrained: bool = False
    lagrangian: bool = False
    batch_size: int | None = None
    descents: tuple[range, ...] = ()

    @property
    def judge_rows(self) -> int | None:
        return None if self.head.is_cheap else JUDGE_ROWS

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


def make_plan(chain: Chain, settings: Settings, n_rows: int) -> Plan:
    """Place the coordinates and choose each Z step, for `n_rows` training rows."""
    head, layers = head_for(chain, settings.task).suited(chain, settings, n_rows), chain.layers
    traits = [*(layer.stage._traits for layer in layers), head.traits]
    placed = [*place_coordinates(chain, traits, settings), True]
    links = [link_to(b.step.name, b.stage._traits, a.passes, Fit.loss) for a, b in pairwise(layers)]
    links.append(head.link(layers[-1].passes))
    for k, layer in enumerate(layers):
        step, activation = links[k].z_step, traits[k].activation
        if not placed[k + 1]:
            step = NEWTON._replace(description=THROUGH_SPAN)
        # Before the nonlinearity, the W step is least squares. Z steps that are not smooth are
        # exact only on the next step's own inputs.
        is_before = placed[k] and activation is not None and step.smooth
        if is_before and step.quadratic:
            step = NEWTON
        links[k] = replace(
            links[k],
            z_step=domain_of(layer.stage).z_step(step, layer.stage, front=k == 0),
            placed=placed[k],
            activation=activation if is_before else None,
            normalised=settings.is_accelerated and placed[k] and activation is None,
        )
    loss = head.objective.loss
    is_other_loss = not (settings.task.classifies or loss.is_quadratic or head.pace.iterations)
    pace = LOSS_PACE if is_other_loss else head.pace
    pace = adapted_pace(pace, links, traits, loss, settings, n_rows)
    plan = Plan(chain, head, tuple(links), pace)
    # If only the choice of columns changes, an iterate is no more able to overfit than the first.
    if not any(link.z_step.moves for link in links):
        return plan
    # The sequential fit of a net, or of centres, is only a start: it gets no benefit of the doubt.
    starts = [one for one in traits[:-1] if one.learns_from_scratch]
    # That of a constrained affine stage is a least-squares fit, and may well be the best.
    is_untrained = any(not one.affine for one in starts)
    # An affine stage that stands alone has a better W step of its own than its schedule.
    needs_schedule = [one.annealed and not one.affine for one in traits[:-1]] + [
        traits[-1].annealed
    ]
    pairs = zip(traits, needs_schedule, strict=True)
    asked = [(settings.batch_size or needs) and one.chain_rule for one, needs in pairs]
    descents = tuple(span for span in plan.spans if len(span) > 1 or asked[span[0]])
    return replace(
        plan,
        standard_errors=0.0 if starts else STANDARD_ERRORS,
        is_untrained=is_untrained or settings.init == "random",
        lagrangian=settings.lagrangian,
        batch_size=choose_batch_size(n_rows, settings) if descents else None,
        descents=descents,
    )
