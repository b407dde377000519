"""Ordinary tables, each beside the plain model of the same size that cross-validation picks.

FOLDER has `classes/NAME.csv.gz` and `numbers/NAME.csv.gz`, each with a column `target`. A seed
draws the 70/30 split. A cell is jointfit's test loss over the peer's, as a geometric mean.
"""

import time
import warnings
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import gmean
from sklearn import model_selection
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import jointfit
from benchmarks.nested.datasets import Split

# What a peer is charged for a float16 weight, and for a leaf with its split. Its encoder is free.
WEIGHT_BYTES, LEAF_BYTES = 2, 5
# Added to each loss, so that a few mistakes on an easy table make no large ratio.
FLOOR = 0.02


def read(path, seed):
    table, classify = pd.read_csv(path), path.parent.name == "classes"
    y = table.pop("target").to_numpy(str if classify else float)
    options = {"test_size": 0.3, "random_state": seed, "stratify": y if classify else None}
    return Split(*model_selection.train_test_split(table, y, **options)), classify


def loss(y, predicted, classify):
    if classify:
        return FLOOR + zero_one_loss(y, predicted)
    return FLOOR + root_mean_squared_error(y, predicted) / y.std()


def plain_models(classify, n_columns, n_outputs, budget):
    def boosting(n_rounds, n_leaves, rate):
        options = {"min_child_samples": 10, "reg_lambda": 1.0, "n_jobs": 1, "verbose": -1}
        kind = LGBMClassifier if classify else LGBMRegressor
        return kind(n_estimators=n_rounds, num_leaves=n_leaves, learning_rate=rate, **options)

    if WEIGHT_BYTES * n_outputs * (n_columns + 1) <= (budget or np.inf):
        for C in (0.03, 1, 30):
            yield LogisticRegression(C=C, max_iter=300) if classify else Ridge(1 / C)
    if budget is None:
        yield from (boosting(150, n_leaves, 0.07) for n_leaves in (31, 6))
        for C in (1, 10):
            scaled = TransformedTargetRegressor(SVR(C=C), transformer=StandardScaler())
            yield SVC(C=C) if classify else scaled
        return
    tree = DecisionTreeClassifier if classify else DecisionTreeRegressor
    for n_leaves in {8, 24, min(budget // LEAF_BYTES, 100)}:
        yield tree(max_leaf_nodes=n_leaves, random_state=0)
    for n_leaves in (4, 12):
        n_rounds = min(budget // (LEAF_BYTES * n_leaves * n_outputs), 300)
        if n_rounds >= 3:
            yield boosting(n_rounds, n_leaves, min(1.2 / np.sqrt(n_rounds), 0.6))


def peer(split, classify, budget):
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    X, y = encoder.fit_transform(split.X), split.y
    n_classes = len(set(y)) if classify else 1
    kind = model_selection.StratifiedKFold if classify else model_selection.KFold
    folds = kind(3, shuffle=True, random_state=0)

    def validation_loss(model):
        return loss(y, model_selection.cross_val_predict(model, X, y, cv=folds), classify)

    models = plain_models(classify, X.shape[1], n_classes if n_classes > 2 else 1, budget)
    return min(models, key=validation_loss).fit(X, y).predict(encoder.transform(split.X_test))


def ours(split, classify, budget):
    kind = jointfit.JointClassifier if classify else jointfit.JointRegressor
    return kind(budget=budget, random_state=0).fit(split.X, split.y).predict(split.X_test)


def row(*cells):
    click.echo("| " + " | ".join(cells) + " |")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("budgets", nargs=-1, type=int, metavar="[BYTES, or 0 for no limit]...")
@click.option("--seeds", default=3, show_default=True)
def main(folder, budgets, seeds):
    warnings.simplefilter("ignore")
    budgets, paths = budgets or (512, 4096, 32768, 0), sorted(folder.glob("*/*.csv.gz"))
    ours(*read(paths[0], 0), 512)  # compiles the kernels
    ratios, seconds = defaultdict(list), defaultdict(list)
    row("table", *(f"{budget:,} B" if budget else "no limit" for budget in budgets))
    row(*["---"] * (1 + len(budgets)))
    for path in paths:
        for seed in range(seeds):
            split, classify = read(path, seed)
            for budget in budgets:
                losses = []
                for contender in (ours, peer):
                    began = time.process_time()
                    predicted = contender(split, classify, budget or None)
                    seconds[contender, budget].append(time.process_time() - began)
                    losses.append(loss(split.y_test, predicted, classify))
                ratios[budget].append(losses[0] / losses[1])
        row(path.name.split(".")[0], *(f"{gmean(ratios[one][-seeds:]):.2f}" for one in budgets))
    row("all", *(f"{gmean(ratios[one]):.3f}" for one in budgets))
    for title, contender in ("jointfit", ours), ("the peer's search", peer):
        row(f"seconds: {title}", *(f"{np.mean(seconds[contender, one]):.2f}" for one in budgets))


if __name__ == "__main__":
    main()
