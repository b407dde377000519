"""Which pictures suit a model. To add one, write a function and give it a place in `CHOOSERS`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from jointfit import plot
from jointfit.cli.report import quality
from jointfit.cli.report.reliance import measure_name, reliance
from jointfit.cli.report.subject import Subject
from jointfit.cli.report.top_words import text_columns, top_words
from jointfit.cli.targets import WITHOUT_TARGETS
from jointfit.integer.budget import UNITS, as_budget
from jointfit.plot.canvas import steps_within

# Each column costs a prediction of the rows.
MOST_SHUFFLED = 100
MOST_TEXT_COLUMNS = 4


class Picture(NamedTuple):
    """A function that draws on ``ax=``, and the words below its picture."""

    draw: Callable[..., Any]
    caption: str


Pictures: TypeAlias = Iterator[Picture]


def pictures_for(subject: Subject) -> list[Picture]:
    """Return the pictures that suit a model, the most telling first."""
    return [picture for choose in CHOOSERS for picture in choose(subject)]


def _size(subject: Subject) -> Pictures:
    if hasattr(inner := subject.inner, "trials_"):
        yield Picture(
            partial(plot.size_curve, subject.model),
            f"The model has {_taken(inner)}. "
            "Each mark is a candidate that was tried, briefly and on part of the rows.",
        )


def _taken(model: Any) -> str:
    budget, cost = as_budget(model.budget), model.cost_._asdict()
    limits = (
        f"{cost[name]:,} {UNITS[name]}, of the {limit:,} allowed"
        for name, limit in budget.given.items()
    )
    return ", and ".join(limits) + f" on {budget.chip}" * (budget.given.keys() != {"data"})


def _rare_class(subject: Subject) -> Pictures:
    if subject.yardstick.rare is not None:
        yield from _quality(subject)


def _usual_quality(subject: Subject) -> Pictures:
    if subject.yardstick.rare is None:
        yield from _quality(subject)


def _quality(subject: Subject) -> Pictures:
    if subject.positive is not None:
        has_probabilities = hasattr(subject.model, "predict_proba")
        yield Picture(
            partial(quality.precision_against_recall, subject),
            "Finding more rows of the class costs more false alarms."
            + has_probabilities * " The dots show what each --threshold of jointfit predict gives.",
        )
        if has_probabilities:
            yield Picture(
                partial(quality.calibration, subject),
                "Each dot is a group of rows with similar probabilities. On the dashed line, a "
                "probability can be taken at its word.",
            )
    elif subject.is_scored and subject.task == "classification":
        yield Picture(
            partial(quality.each_class, subject),
            "The classes that are found least often come first, with their numbers of rows.",
        )
    elif subject.is_scored and subject.y.ndim == 1:
        yield Picture(
            partial(quality.predicted_against_true, subject),
            "Each dot is a row. On the dashed line, the prediction is exact.",
        )


def _words(subject: Subject) -> Pictures:
    if subject.task not in WITHOUT_TARGETS:
        for column in text_columns(subject)[:MOST_TEXT_COLUMNS]:
            yield Picture(
                partial(top_words, subject, column),
                "The words of these rows that move the prediction most, each tried as a text on "
                "its own.",
            )


def _filters(subject: Subject) -> Pictures:
    if any(len(getattr(step, "filters_", ())) for step in steps_within(subject.model)):
        yield Picture(
            partial(plot.filters, subject.model, rate=getattr(subject.model, "rate_", None)),
            "Each curve is a learned filter. The model measures how strong the signal is at the "
            "frequencies that it passes.",
        )


def _map(subject: Subject) -> Pictures:
    """Draw two or three learned coordinates, or an autoencoder's code of any width."""
    inner = subject.inner
    # A chain without a trained step transforms rows too, but only into its prepared columns.
    if not hasattr(inner, "transform") or not getattr(inner, "_widths", True):
        return
    estimator, X = subject.encoded
    if subject.task == "reconstruction" or estimator.transform(X).shape[1] in (2, 3):
        yield Picture(
            partial(plot.decision_map, subject.model, subject.X, subject.y),
            "Each dot is a row, at the coordinates that the model gives it. With two coordinates, "
            "the background shows the prediction.",
        )


def _reconstructions(subject: Subject) -> Pictures:
    if hasattr(subject.inner, "embedding_"):
        yield Picture(
            partial(plot.reconstructions, subject.model, subject.X),
            "Rows as the model reads them, and as it rebuilds them from their coordinates.",
        )


def _columns(subject: Subject) -> Pictures:
    if subject.is_scored and 1 < len(getattr(subject.model, "kinds", ())) <= MOST_SHUFFLED:
        yield Picture(
            partial(reliance, subject),
            f"How much the {measure_name(subject)} falls when one column is shuffled. Columns that "
            "say the same thing can hide each other.",
        )


def _training(subject: Subject) -> Pictures:
    if len(getattr(subject.inner, "history_", ())) > 1:
        yield Picture(
            partial(plot.learning_curve, subject.model),
            "How training went. A chain keeps a later iterate only if it wins by more than noise."
            if hasattr(subject.inner, "explain")
            else "The objective falls towards a bound that no model can beat.",
        )


def _low_rank(subject: Subject) -> Pictures:
    model, last = subject.model, subject.last_step
    if len(getattr(last, "singular_values_", ())) > 1:
        yield Picture(
            partial(plot.class_embedding, model),
            "Outputs that lie close together are predicted from the same features.",
        )
        yield Picture(partial(plot.spectrum, model), "The strength of each direction that is used.")
    if hasattr(last, "cv_scores_"):
        yield Picture(
            partial(plot.regularization_path, model), "A larger alpha gives a simpler model."
        )


CHOOSERS: tuple[Callable[[Subject], Pictures], ...] = (
    _size,
    _rare_class,
    _words,
    _map,
    _usual_quality,
    _filters,
    _reconstructions,
    _columns,
    _training,
    _low_rank,
)
