"""A finished fit, in words."""

from textwrap import fill

from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.own_losses import own_loss
from jointfit.nested.planner import Plan
from jointfit.search.chains.training import Training
from jointfit.stages.base import Stage

THROUGH_STAND_IN = (
    " through a stand-in, a small RBF network, because this step has no derivative. So there is no "
    "guarantee of convergence, and the real step scores each iteration"
)


def explanation(training: Training) -> str:
    """Describe each step's role, how the iterations went, and which chain was kept."""
    lines = [f"Chain: {' -> '.join(step.name for step in training.steps)}", ""]
    if training.plan is None:
        return "\n".join(
            [*lines, f"The steps were fitted in sequence, because {training.stopped}."]
        )
    roles = _roles(training, training.plan)
    lines += [fill(role, 96, initial_indent="- ", subsequent_indent="  ") for role in roles]
    paragraphs = [
        _loss(training),
        _method(training, training.plan),
        _start(training),
        _iterations(training),
        _choices(training),
        _outcome(training),
    ]
    return "\n\n".join(["\n".join(lines), *(fill(text, 96) for text in paragraphs if text)])


def _roles(training: Training, plan: Plan) -> list[str]:
    chain, fitted = training.chain, dict(training.steps)
    roles = [
        f"{name}: fitted once and frozen, since training does not reach back through it."
        for name, _ in chain.frozen
    ]
    for layer, link in zip(chain.layers, plan.links, strict=True):
        name, stage = layer.step.name, fitted[layer.step.name]
        size = stage._summary() if isinstance(stage, Stage) else ""
        role = f"{name}: trained as a stage of kind {type(layer.stage).__name__}{size}, "
        if link.placed:
            where = "on its output" if link.activation is None else "before its nonlinearity"
            role += f"with {training.widths[name]} coordinates {where}. Their Z step, towards "
            how = link.z_step.description + (
                THROUGH_STAND_IN if link.stand_in and link.z_step.moves else ""
            )
            roles.append(f"{role}{link.name}: {how}.")
        else:
            roles.append(f"{role}together with {link.name}, with no coordinates between them.")
        roles += [f"{step.name}: training passes through it." for step in layer.passes]
    sample = ""
    if plan.judge_rows is not None and plan.judge_rows < len(training.trained_rows):
        sample = f" To save time, scoring fits it to {plan.judge_rows} rows."
    return [*roles, f"{chain.last.name}: the last step, fitted to the forward pass.{sample}"]


def _loss(training: Training) -> str:
    task, (name, last) = training.settings.task, training.chain.last
    if task.classifies:
        return ""
    measure = task.measure(last)
    if not task.reconstructs and not own_loss(last).recognised and as_stage(last) is None:
        return f"The loss of step {name!r} is not recognised, so the {measure} stood in for it."
    return f"The chain is trained for the {measure}."


def _method(training: Training, plan: Plan) -> str:
    sentences = []
    if plan.placed:
        sentences.append(
            "Coordinates are the outputs that a step ought to give for each row. A Z step moves "
            "them to suit the steps on both sides, and a W step fits each step to them."
        )
    if any(link.activation is not None for link in plan.links):
        sentences.append("They sit before a nonlinearity so that the W step is least squares.")
    if plan.lagrangian:
        sentences.append("Multipliers pull each step's outputs and coordinates together.")
    if plan.links[-1].stand_in and not plan.links[-1].placed:
        sentences.append(
            "The last step has no derivative, so a few prototypes for each class stand in for it. "
            "There is no guarantee of convergence, and the real step scores each iteration."
        )
    if plan.pace.iterations:
        sentences.append(
            "Steps with no coordinates between them train by the chain rule, in one run of Adam "
            "steps on minibatches, whose rate falls to zero over the iterations."
        )
        return " ".join(sentences)
    if len(plan.placed) < len(plan.links):
        sentences.append(
            "Steps with no coordinates between them train by the chain rule, which is "
            "backpropagation, here preconditioned by each layer's curvature."
        )
        if isinstance(training.settings.coordinates, str):
            sentences.append("For Dense layers that is faster than coordinates, and as accurate.")
    if plan.batch_size is None:
        sentences.append(
            "Each W step uses all rows, since a stored factorisation or few rows make that cheap."
        )
    else:
        why = "as asked" if training.settings.batch_size else "since there are enough rows"
        sentences.append(f"Gradient steps take minibatches of {plan.batch_size} rows, {why}.")
    return " ".join(sentences)


def _choices(training: Training) -> str:
    if (selection := training.selection) is None:
        return ""
    chosen = training.progress.history[training.progress.best_iteration]["params"]
    kind = "brief" if selection.is_settled else "shallow"
    by = "the validation score" if selection.criterion == "cv" else selection.criterion.upper()
    return (
        f"The steps chose their own parameters by {by}, in {selection.n_candidates} {kind} fits: "
        f"{', '.join(f'{key}={value!r}' for key, value in chosen.items())}."
    )


def _iterations(training: Training) -> str:
    history = training.progress.history
    first, last, count = history[0], history[-1], len(history) - 1
    return (
        f"Ran {count} iteration(s) on {len(training.trained_rows)} rows, with mu from "
        f"{first['mu']:.3g} to {last['mu']:.3g}, and stopped because {training.stopped}."
    )


def _measure(training: Training) -> tuple[str, int]:
    """Return what the scores are, and the sign with which they are shown."""
    if training.settings.scorer is not None:
        return "score", 1
    return training.settings.task.measure(training.steps[-1].estimator), -1


def _start(training: Training) -> str:
    if (start := training.start) is None:
        return ""
    measure, sign = _measure(training)
    text = (
        "One validation split would hold too little evidence, so closed-form starts were "
        f"cross-validated on {start.n_folds} fold(s). "
    )
    if start.ridge is None:
        return f"{text}None clearly beat the sequential fit."
    return (
        f"{text}A shrunk start won, and is iteration 1: its {measure} is "
        f"{sign * start.score:.4g}, against {sign * start.baseline:.4g} for the sequential fit."
    )


def _outcome(training: Training) -> str:
    progress, (measure, sign) = training.progress, _measure(training)
    history, best, first = progress.history, progress.best_iteration, progress.first_start
    is_held = training.split is not None or training.validation.held is not None
    rows, folds = "validation" if is_held else "training", ""
    if training.confirmation is not None:
        count, held = training.confirmation
        folds = (
            f" The best iterate's gain {'held' if held else 'did not hold'} over {count} fold(s)."
        )
    before, after = history[0]["validation"], history[best]["validation"]
    if not best:
        return (
            f"Kept the {first} fit, whose {measure} on the {rows} rows is "
            f"{sign * before:.4g}: no iterate beat it by more than the noise.{folds}"
        )
    if progress.best is progress.baseline:
        return (
            f"Kept iteration {best}, which is that start, refitted to all rows. No later one beat "
            f"it by more than the noise.{folds}"
        )
    if training.retrained:
        folds += " The same schedule was then taken on all rows."
    gain = f", a gain of {(after - before) / abs(before):.0%}" if after > before != 0 else ""
    return (
        f"Kept iteration {best}, from the {history[best]['start']} start. Its {measure} on the "
        f"{rows} rows is {sign * after:.4g}, against {sign * before:.4g} for the "
        f"{first} fit{gain}.{folds}"
    )
