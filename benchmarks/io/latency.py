"""One row's prediction in ONNX Runtime against the model's own, and the start of the command."""

import subprocess
import sys
import timeit
import warnings
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import numpy as np
import onnxruntime
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import jointfit
from benchmarks.lifted.data import omniglot
from benchmarks.nested.datasets import load
from jointfit.stages import RBF, Dense


def cases(folder):
    """Yield names, fitted models and test rows. A model's size matters here, not its training."""
    usps, text, characters = load(folder, "usps"), load(folder, "clinc150"), omniglot(folder)
    logistic = LogisticRegression(max_iter=1000)
    for name, steps in {
        "`RBF(2)` → logistic": [RBF(2), logistic],
        "`PCA(2)` → `SVC`": [PCA(2), SVC()],
        "`PCA(4)` → tree of 32 leaves": [PCA(4), DecisionTreeClassifier(max_leaf_nodes=32)],
        "`Dense(128)` → `Dense(128)` → logistic": [Dense(128), Dense(128), logistic],
    }.items():
        model = jointfit.JointClassifier(steps, max_iter=0, random_state=0)
        yield f"USPS, {name}", model.fit(usps.X, usps.y), usps.X_test
    model = jointfit.TraceNormClassifier(alpha_ratio=0.03, tol=0.02, random_state=0)
    model.fit(characters.X, characters.y)
    yield f"Omniglot, 500 classes at rank {model.rank_}", model, characters.X_test
    model = jointfit.TraceNormClassifier(alpha_ratio=0.1, tol=0.05, random_state=0)
    words = make_pipeline(TfidfVectorizer(), model).fit(text.X, text.y)
    yield f"CLINC150, TF-IDF → rank {model.rank_}", words, text.X_test.to_numpy(object)


def seconds(call, repeat=500):
    return median(timeit.repeat(call, number=1, repeat=repeat))


def measure(model, X, path):
    """Return a row of the table. The export sees 50 rows, and is compared on all."""
    exported = jointfit.to_onnx(model, X[:50]).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported, options)
    method = getattr(model, "predict_proba", None) or model.decision_function
    labels, values = session.run(None, {"X": X})[:2]
    own = seconds(lambda: model.predict(X[:1]))
    runtime = seconds(lambda: session.run(["label"], {"X": X[:1]}))
    jointfit.save(model, path)
    return (
        f"{1e6 * own:.0f} | {1e6 * runtime:.0f} | {own / runtime:.1f} | "
        f"{np.sum(labels != model.predict(X))} | {abs(values - method(X)).max():.0e} | "
        f"{len(exported) / 1e3:,.0f} | {path.stat().st_size / 1e3:,.0f}"
    )


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder):
    warnings.simplefilter("ignore")
    click.echo(
        "| model | `predict`, µs | ONNX, µs | ratio | other labels | largest difference "
        "| ONNX, kB | model file, kB |\n" + "|---" * 8 + "|"
    )
    with threadpool_limits(1), TemporaryDirectory() as scratch:
        for name, model, X in cases(folder):
            click.echo(f"| {name} | {measure(model, X, Path(scratch, 'model'))} |")
    for arguments in ["-c", "pass"], ["-m", "jointfit", "--help"]:
        command = [sys.executable, *arguments]
        took = seconds(lambda: subprocess.check_output(command), 9)  # noqa: B023
        click.echo(f"python {' '.join(arguments)}: {took:.2f} s")


if __name__ == "__main__":
    main()
