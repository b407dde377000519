"""The demo of a budget: handwritten digits in 2 KiB of C."""

from pathlib import Path
from time import perf_counter
from typing import Any, TypeAlias

import click
from matplotlib.axes import Axes
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from jointfit.estimators import JointClassifier
from jointfit.export import c, data_bytes
from jointfit.export.program import program_of

BUDGET = 2048
Labelled: TypeAlias = tuple[Any, Any]


def run(train: Labelled, test: Labelled, header: Path, ax: Axes) -> None:
    """Fit the digits within the budget, and write the model as C."""
    click.echo(f"Digits in 2 KiB: {len(train[1]):,} training and {len(test[1]):,} test rows.")
    model = JointClassifier(budget=BUDGET, random_state=0)
    peers = {"SVC": SVC(C=10), "logistic regression": LogisticRegression(max_iter=2000)}
    compare(model, peers, train, test, ax)
    ax.set_title("Handwritten digits, in 2 KiB")
    write_c(model, test[0], header)


def write_c(model: Any, X: Any, header: Path, name: str = "digits") -> None:
    """Write the model's C, and say whether it could be compiled and checked on `X`."""
    source = c.Source(program_of(model, X), name)
    is_compiled = c.verify(source)
    header.write_text(source.single_header(), "utf-8")
    if is_compiled:
        click.echo(f"  Compiled and run as C, it gives the same answers. The C is in {header}")
    else:
        click.echo(f"  There is no compiler here to run it. The C is in {header}")


def compare(
    model: JointClassifier, peers: dict[str, Any], train: Labelled, test: Labelled, ax: Axes
) -> None:
    """Fit a model and its peers. Print and draw their test errors, and their bytes of data in C."""
    click.echo(f"  {'':<30}{'test error':>10}{'bytes':>10}{'seconds':>9}")
    errors, labels = [], []
    for name, estimator in {f"JointClassifier(budget={model.budget})": model, **peers}.items():
        began = perf_counter()
        estimator.fit(*train)
        seconds = perf_counter() - began
        error, n_bytes = 1 - estimator.score(*test), data_bytes(estimator, test[0][:1])
        click.echo(f"  {name:<30}{error:>10.1%}{n_bytes:>10,}{seconds:>9.1f}")
        errors.append(100 * error)
        labels.append(f"{'jointfit' if estimator is model else name}\n{n_bytes:,} bytes")
    bars = ax.barh(labels, errors, height=0.6, color=["C0", *["0.7"] * len(peers)])
    ax.bar_label(bars, fmt="%.1f%%", padding=3)
    ax.invert_yaxis()
    ax.margins(x=0.18)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("test error, %")
