"""A finished search, as records and in words."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from jointfit.holdout import is_imbalanced
from jointfit.search.race import Trial
from jointfit.search.trials import ModelScore
from jointfit.steps import Step, named
from jointfit.thresholds import positive_chances


def record(trial: Trial[Any], is_chosen: bool) -> dict[str, Any]:
    """Return a trial's entry in `trials_`."""
    first = trial.scores[0]
    measure, score = _for_people([*trial.scores.values()])
    return {
        "chain": describe(first.all_steps()),
        "family": trial.candidate.family,
        "bytes": first.n_bytes if first.meter is None else first.cost.data,
        "cost": first.meter and first.cost,
        "score": score,
        "measure": measure,
        "n_steps": first.n_steps,
        "chosen": is_chosen,
    }


def _for_people(scores: list[ModelScore]) -> tuple[str, float]:
    """Return a familiar measure of a trial that guessing does not flatter, with its name."""
    held, task = scores[0].held, scores[0].held.task
    if held.scorer is not None:
        return "score", float(np.mean([score.value for score in scores]))
    weight = np.concatenate([score.held.weight for score in scores])
    if not task.classifies:
        loss = float(np.average(np.concatenate([score.losses for score in scores]), weights=weight))
        is_quadratic = task.objective().loss.is_quadratic and not task.detects
        return (
            ("R^2", 1 - loss / task.variance)
            if is_quadratic
            else (f"negated {task.measure(None)}", -loss)
        )
    right = 1 - np.concatenate([score.wrong for score in scores])
    y = np.concatenate([score.held.rows.y for score in scores])
    # Where one answer is very common, guessing is nearly as accurate as any model.
    is_rare = task.multilabel or is_imbalanced(y)
    if not is_rare or len(np.unique(y)) < 2:
        return "accuracy", float(np.average(right, weights=weight))
    if task.width > 2 and not task.multilabel:
        classes = np.unique(y, return_inverse=True)[1]
        return "balanced accuracy", float(
            np.mean(np.bincount(classes, weight * right) / np.bincount(classes, weight))
        )
    chances = np.concatenate([positive_chances(score.model.predictor, score.X) for score in scores])
    if task.multilabel:
        return "average precision", float(
            average_precision_score(y, chances, average="micro", sample_weight=weight)
        )
    chances = chances.reshape(len(y), -1)[:, -1]
    return "ROC AUC", float(roc_auc_score(y == task.classes[1], chances, sample_weight=weight))  # type: ignore[attr-defined]


def account(opening: str, records: list[dict[str, Any]], counts_bytes: bool) -> str:
    text = (
        f"{opening} Each of these was trained briefly, on part of the rows. Beside it "
        f"{'are its bytes and' if counts_bytes else 'is its'} held-out {records[0]['measure']}:"
    )
    lines = [
        "- "
        + f"{one['bytes']:,} B, " * counts_bytes
        + f"{one['score']:.4g}: {one['chain']}"
        + " (chosen)" * one["chosen"]
        for one in records
    ]
    return "\n".join([fill(text, 96), *lines])


def describe(steps: Sequence[Step]) -> str:
    """Name the steps with their sizes, on one line."""
    return " > ".join(filter(None, (_describe(step) for _, step in steps)))


def _describe(step: Any) -> str:
    if not hasattr(step, "_traits"):
        step = getattr(step, "stage_", step)
    match type(step).__name__:
        case "Strings" | "TfidfTransformer":
            return ""
        case "Terms":
            return f"{step.trie_.n_terms:,} terms"
        case "ColumnTransformer":
            return f"{max(at.stop for at in step.output_indices_.values()):,} columns"
        case "CoarseScaler":
            logged = f", {len(step.gain_)} as logarithms" * bool(len(step.gain_))
            return f"{len(step.sources_):,} scaled columns{logged}"
        case "BlendClassifier" | "BlendRegressor":
            return " + ".join(f"[{describe(named(member))}]" for member in step.members_)
        case "Constrained" | "TreesClassifier" | "TreesRegressor":
            return str(step._summary().strip())
        case "Dense":
            return f"Dense({step.n_components_})"
    return type(step).__name__ + getattr(step, "_summary", str)()
