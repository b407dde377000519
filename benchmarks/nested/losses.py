"""Chains trained for other losses and for labels, each beside the model it must match."""

import warnings
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time

import click
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_selection import RFE
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import (
    GammaRegressor,
    HuberRegressor,
    LogisticRegression,
    QuantileRegressor,
)
from sklearn.metrics import mean_gamma_deviance, mean_pinball_loss
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.nested.datasets import load
from jointfit import JointClassifier, JointRegressor, TraceNormClassifier
from jointfit.losses import Huber
from jointfit.stages import RBF, Select

# Prices are in thousands of dollars. Each step's penalty is the key to tune.
STEPS = {
    "huber": (HuberRegressor(max_iter=300), (1e-4, 1e-2)),
    "quantile": (QuantileRegressor(quantile=0.9, alpha=0, solver="highs-ipm"), (0,)),
    "gamma": (GammaRegressor(alpha=0, solver="newton-cholesky"), (1e-8, 1e-6)),
}
GAMMAS, COMPONENTS, TUNING_ROWS = (0.0003, 0.001, 0.003, 0.01, 0.03), 300, 2500


def timed(model, *data):
    began = process_time()
    return model.fit(*data), process_time() - began


def diamonds(folder, seed, kinds):
    table = pd.read_csv(folder / "diamonds.csv.gz")
    X = pd.get_dummies(table.drop(columns="price"), dtype=float).to_numpy()
    prices = table.price.to_numpy() / 1000
    X, X_test, clean, y_test = train_test_split(X, prices, test_size=0.3, random_state=seed)
    for kind in kinds:
        (step, alphas), y = STEPS[kind], clean.copy()
        loss = mean_gamma_deviance if kind == "gamma" else partial(mean_pinball_loss, alpha=0.9)
        if kind == "huber":
            y[np.random.default_rng(seed).random(len(y)) < 0.03] *= 100
            loss = huber_loss

        def peer(gamma, alpha, step=step):
            features = Nystroem(gamma=gamma, n_components=COMPONENTS, random_state=seed)
            return make_pipeline(StandardScaler(), features, clone(step).set_params(alpha=alpha))

        def held_loss(pair, y=y, loss=loss, peer=peer):
            model = peer(*pair).fit(X[:TUNING_ROWS], y[:TUNING_ROWS])
            return loss(y[TUNING_ROWS:], model.predict(X[TUNING_ROWS:]))

        chain = JointRegressor([StandardScaler(), RBF(2), step], random_state=seed)
        best = min(product(GAMMAS, alphas), key=held_loss)
        for label, model in {"RBF(2)": chain, f"Nystroem {best}": peer(*best)}.items():
            model, seconds = timed(model, X, y)
            found = loss(y_test, model.predict(X_test))
            print(f"| {kind} | {label} | {found:.4g} | {seconds:.1f} |", flush=True)


def huber_loss(y, predicted):
    """At a delta of 200 dollars, near what `HuberRegressor` settles on."""
    return Huber(0.2).value(y, predicted).mean()


def leaves(folder, seed):
    data, last = load(folder, "leaves", seed), LogisticRegression(max_iter=1000)
    models = {
        "Select(6)": JointClassifier([StandardScaler(), Select(6), last], random_state=seed),
        "RFE": make_pipeline(StandardScaler(), RFE(last, n_features_to_select=6), last),
    }
    for label, model in models.items():
        model, seconds = timed(model, data.X, data.y)
        print(f"| leaves | {label} | {100 - data.error(model):.1f} | {seconds:.1f} |", flush=True)


def delicious(folder, seed):
    file = np.load(folder / "delicious.npz")
    X, X_test = (sparse.csr_array(file[f"X_{part}"], dtype="f") for part in ("train", "test"))
    steps = [TruncatedSVD(32), OneVsRestClassifier(LogisticRegression(max_iter=1000))]
    models = {
        "sequential": JointClassifier(steps, max_iter=0, random_state=seed),
        "joint": JointClassifier(steps, random_state=seed),
        "trace norm": TraceNormClassifier(max_rank=32, early_stopping=True, random_state=seed),
    }
    for label, model in models.items():
        model, seconds = timed(model, X, file["y_train"])
        top = model.predict_proba(X_test).argmax(axis=1)
        precision = 100 * file["y_test"][np.arange(len(top)), top].mean()
        print(f"| delicious | {label} | {precision:.1f} | {seconds:.1f} |", flush=True)


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("tasks", nargs=-1, type=click.Choice([*STEPS, "leaves", "delicious"]))
@click.option("--seeds", default=1)
def main(folder, tasks, seeds):
    warnings.simplefilter("ignore")
    tasks = tasks or (*STEPS, "leaves", "delicious")
    with threadpool_limits(1):
        for seed in range(seeds):
            diamonds(folder, seed, [task for task in tasks if task in STEPS])
            for task in (task for task in (leaves, delicious) if task.__name__ in tasks):
                task(folder, seed)


if __name__ == "__main__":
    main()
