"""Curves: over the iterations, the bytes, the singular values and the penalty's strength."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from jointfit.integer.budget import UNITS, as_budget
from jointfit.plot.canvas import axes_for, unwrapped


def learning_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a chain's validation score by iteration, or a low-rank model's objective by step.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model, _ = unwrapped(model, "history_", "a joint, trace-norm or gauge estimator")
    history, ax = model.history_, axes_for(ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if "validation" not in history[0]:
        ax.plot(np.arange(len(history)) + 1, [entry["objective"] for entry in history], ".-")
        bound = model.objective_ - model.dual_gap_
        ax.axhline(bound, color="0.4", linestyle="--", label="proven lower bound")
        ax.set(title="Learning curve", xlabel="step", ylabel="objective")
    else:
        sign, what = (-1, "loss") if model.scoring is None else (1, "score")
        values, best = [sign * entry["validation"] for entry in history], model.best_iteration_
        ax.plot(values, ".-", label="joint training")
        ax.axhline(values[0], color="0.4", linestyle="--", label="sequential fit")
        ax.plot(best, values[best], "o", color="C3", fillstyle="none", markersize=11, label="kept")
        ax.set(title="Learning curve", xlabel="iteration", ylabel=f"validation {what}")
    ax.legend()
    return ax


def size_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out score of each candidate of a fit with a budget, against its cost.

    The cost is that of the limit which was given or, of several, the one that the model fills most.

    A line joins those that no smaller candidate beats. Candidates have shorter schedules and fewer
    rows than the fitted model, which usually scores a little better than its mark.

    Parameters
    ----------
    model : JointClassifier or JointRegressor, fitted with a `budget`
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model, _ = unwrapped(model, "trials_", "a joint estimator that was fitted with a budget")
    limits = as_budget(model.budget).given
    name = next(iter(limits))
    if len(limits) > 1:
        name = max(limits, key=lambda name: getattr(model.cost_, name) / limits[name])
    trials = [
        one | {"size": one["bytes"] if name == "data" else getattr(one["cost"], name)}
        for one in model.trials_
    ]
    ax, trials = axes_for(ax), sorted(trials, key=lambda trial: trial["size"])
    sizes, scores, families, chosen = (
        np.array([trial[key] for trial in trials]) for key in ("size", "score", "family", "chosen")
    )
    ax.step(sizes, np.fmax.accumulate(scores), where="post", color="0.6", linewidth=1)
    for family, marker in zip(dict.fromkeys(families), cycle("os^Dv<>")):
        is_own = families == family
        ax.plot(sizes[is_own], scores[is_own], marker, markersize=5, alpha=0.8, label=family)
    ring: dict[str, Any] = {"color": "k", "fillstyle": "none", "markersize": 13}
    ax.plot(sizes[chosen], scores[chosen], "o", label="chosen", **ring)
    ax.axvline(limits[name], color="0.4", linestyle="--", label="budget")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(
        title="Score against size",
        xlabel="bytes" if name == "data" else UNITS[name],
        ylabel=f"held-out {trials[0]['measure']}",
    )
    ax.legend(fontsize="small")
    return ax


def spectrum(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the singular values of a trace-norm model.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model, _ = unwrapped(model, "singular_values_", "a trace-norm model")
    ax = axes_for(ax)
    ax.bar(np.arange(model.rank_) + 1, model.singular_values_, 0.8 if model.rank_ < 50 else 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(title=f"Spectrum: rank {model.rank_}", xlabel="component", ylabel="singular value")
    return ax


def regularization_path(
    models: Sequence[Any] | Any, X: Any = None, y: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw how a trace-norm model changes with alpha.

    Parameters
    ----------
    models : list of estimators, or a fitted CV estimator
        The result of `trace_norm_path` gives a line for each singular value. A CV estimator gives
        its cross-validated score.
    X, y : optional
        Held-out rows. With them, a list gives each model's score instead.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(models, Sequence) or hasattr(models, "steps"):
        model, _ = unwrapped(models, "cv_scores_", "a CV estimator or trace_norm_path's list")
        ax, scores = axes_for(ax), model.cv_scores_
        ax.fill_between(model.alphas_, scores.min(axis=1), scores.max(axis=1), alpha=0.2)
        ax.plot(model.alphas_, scores.mean(axis=1), ".-", label="mean and range of the folds")
        ax.axvline(model.alpha_, color="C3", linestyle="--", label=f"chosen: rank {model.rank_}")
        ax.set_ylabel("cross-validated score")
        ax.legend()
    elif X is not None:
        path = sorted(models, key=lambda model: model.alpha_)
        ax = axes_for(ax)
        ax.plot([model.alpha_ for model in path], [model.score(X, y) for model in path], ".-")
        ax.set_ylabel("score")
    else:
        path = [unwrapped(model, "singular_values_", "trace-norm models")[0] for model in models]
        path.sort(key=lambda model: model.alpha_)
        rank = max(1, *(model.rank_ for model in path))
        values = [np.pad(model.singular_values_, (0, rank - model.rank_)) for model in path]
        ax = axes_for(ax)
        ax.plot([model.alpha_ for model in path], values, color="C0", linewidth=1)
        ax.set_ylabel("singular values")
    ax.set(title="Regularisation path", xlabel="alpha", xscale="log")
    return ax
