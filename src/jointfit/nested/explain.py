"""A finished fit, in words."""

from textwrap import fill

from jointfit.nested.plan import Plan
from jointfit.nested.training import Training
from jointfit.stages import RBF


def explanation(training: Training) -> str:
    """Describe each step's role, how the iterations went, and which chain was kept."""
    lines = [f"Chain: {' -> '.join(step.name for step in training.steps)}", ""]
    if training.plan is None:
        return "\n".join(
            [*lines, f"The steps were fitted in sequence, because {training.stopped}."]
        )
    roles = _roles(training, training.plan)
    lines += [fill(role, 96, initial_indent="- ", subsequent_indent="  ") for role in roles]
    return "\n".join([*lines, "", fill(_course(training), 96), "", fill(_outcome(training), 96)])


def _roles(training: Training, plan: Plan) -> list[str]:
    chain, fitted = training.chain, dict(training.steps)
    roles = [
        f"{name}: fitted once and frozen, since training does not reach back through it."
        for name, _ in chain.frozen
    ]
    for layer, link in zip(chain.layers, plan.links, strict=True):
        name, stage = layer.step.name, fitted[layer.step.name]
        size = ""
        if isinstance(stage, RBF):
            size = f" ({stage.centers_.shape[0]} centres, gamma {stage.gamma_:.3g})"
        roles.append(
            f"{name}: trained as a stage of kind {type(layer.stage).__name__}{size}, with "
            f"{training.widths[name]} coordinates on its output. Their Z step, towards "
            f"{link.name}: {link.reason}."
        )
        roles += [f"{step.name}: training passes through it." for step in layer.passes]
    sample = ""
    if plan.judge_rows is not None and plan.judge_rows < training.n_train:
        sample = f" To save time, scoring fits it to {plan.judge_rows} rows."
    return [*roles, f"{chain.last.name}: the last step, fitted to the forward pass.{sample}"]


def _course(training: Training) -> str:
    first, last = training.history[0], training.history[-1]
    return (
        f"Ran {len(training.history) - 1} iteration(s) on {training.n_train} rows, with mu from "
        f"{first['mu']:.3g} to {last['mu']:.3g}, and stopped because {training.stopped}."
    )


def _outcome(training: Training) -> str:
    history, best = training.history, training.best_iteration
    measure, sign = "score", 1
    if training.controls.scorer is None:
        measure, sign = training.setting.task.measure(training.steps[-1].estimator), -1
    rows = "training" if training.split is None and training.held is None else "validation"
    before, after = history[0]["validation"], history[best]["validation"]
    if not best:
        return (
            f"Kept the {training.first_start} fit, whose {measure} on the {rows} rows is "
            f"{sign * before:.4g}: no iterate beat it by more than the noise."
        )
    gain = f", a gain of {(after - before) / abs(before):.0%}" if before else ""
    return (
        f"Kept iteration {best}, from the {history[best]['start']} start. Its {measure} on the "
        f"{rows} rows is {sign * after:.4g}, against {sign * before:.4g} for the "
        f"{training.first_start} fit{gain}."
    )
