"""CPU seconds and accuracy of a fit that chooses its own alpha, with and without early stopping.

    python -m benchmarks.lifted.defaults DATA_FOLDER [SET ...] [--cache FOLDER] [--only LABEL]

On CLINC150's TF-IDF, `LinearSVC` runs beside it, and so does fastText if it is installed. To time
another version of jointfit, put its `src` first on `PYTHONPATH`.
"""

import argparse
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.base import clone
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.lifted.accuracy import load, quality
from jointfit import TraceNormClassifier


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def fasttext_row(folder):
    """Word pairs, 32 dimensions and 40 epochs. Unlike the others, its time includes tokenising."""
    import fasttext

    table = pd.read_csv(Path(folder) / "clinc150.csv.gz")
    lines, is_test = "__label__" + table["label"] + " " + table["text"], table["split"] == "test"
    with TemporaryDirectory() as scratch:
        train, test = Path(scratch, "train"), Path(scratch, "test")
        train.write_text("\n".join(lines[~is_test].sample(frac=1, random_state=0)))
        test.write_text("\n".join(lines[is_test]))
        options = {"wordNgrams": 2, "dim": 32, "epoch": 40, "lr": 1.0, "thread": 1, "verbose": 0}
        model, seconds = timed(fasttext.train_supervised, str(train), **options)
        return f"| fastText | {seconds:.1f} | {100 * model.test(str(test))[1]:.1f} | 32 |"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    sets = ["clinc-tfidf", "bibtex", "delicious", "omniglot", "clinc-minilm"]
    parser.add_argument("sets", nargs="*", default=sets)
    parser.add_argument("--cache", help="a folder in which to keep embeddings")
    parser.add_argument("--only", help="the label of one model")
    arguments = parser.parse_args()
    for name in arguments.sets:
        (X, y, X_test, y_test, _), _ = load(name, arguments.folder, Memory(arguments.cache))
        models = {"default": TraceNormClassifier(random_state=0)}
        if hasattr(TraceNormClassifier, "early_stopping"):
            models["early_stopping"] = TraceNormClassifier(early_stopping=True, random_state=0)
        if name == "clinc-tfidf":
            models["LinearSVC"] = LinearSVC()
        # Loads the compiled kernels.
        few = np.random.default_rng(0).permutation(len(y))[:2500]
        clone(models["default"]).set_params(alpha_ratio=0.5, tol=0.5).fit(X[few], y[few])
        print(f"\n{name}\n| model | CPU seconds | top-1, % | rank |")
        for label, model in models.items():
            if arguments.only in (None, label):
                seconds, top = timed(model.fit, X, y)[1], quality(model, X_test, y_test)[0]
                rank = getattr(model, "rank_", "")
                print(f"| {label} | {seconds:.1f} | {top:.1f} | {rank} |", flush=True)
        if name == "clinc-tfidf" and find_spec("fasttext") and arguments.only in (None, "fastText"):
            print(fasttext_row(arguments.folder))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
