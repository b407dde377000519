"""``jointfit fit`` with no --steps, beside default gradient boosting with hand-made date features.

Both train on the same rows, and are scored by AUC on those that the command held out. Boosting
reads categories itself, and also as plain codes; the better of the two is the peer. Times are CPU
seconds on one thread. jointfit's include reading the file, scoring and saving.

    python -m benchmarks.tables.boosting DATA_FOLDER
"""

from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import click
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from threadpoolctl import threadpool_limits

import jointfit
import jointfit.io.foreign  # so that the first fit is not timed with its imports
from jointfit.cli import main as command

# The file, its target, and the date that orders its rows.
TABLES = ("bird_strikes.csv.gz", "disrupted", "date"), ("credit_data.csv", "Status", None)


def fit_by_command(path, target, date, seed):
    options = ["--target", target, "--seed", str(seed), *(["--order-by", date] if date else [])]
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        output, start = str(Path(folder, "model")), process_time()
        command(["fit", str(path), *options, "-o", output], standalone_mode=False)
        seconds = process_time() - start
        return jointfit.load(output), seconds


def by_hand(frame, date):
    frame = frame.drop(columns="rownames", errors="ignore")
    if date is None:
        return frame
    days = pd.to_datetime(frame[date], format="%m/%d/%Y %H:%M:%S").dt
    trend = days.year + days.day_of_year / 366
    return frame.drop(columns=date).assign(trend=trend, month=days.month, weekday=days.day_of_week)


def boosting(X, y, held, native, seed):
    """Return the AUC and the seconds."""
    words = X.select_dtypes(exclude="number").columns.tolist()
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=250
    )
    model = make_pipeline(
        make_column_transformer((codes, words), remainder="passthrough"),
        HistGradientBoostingClassifier(
            categorical_features=[*range(len(words))] if native else None, random_state=seed
        ),
    )
    start = process_time()
    model.fit(X[~held], y[~held])
    seconds = process_time() - start
    return roc_auc_score(y[held], model.predict_proba(X[held])[:, 1]), seconds


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=5)
def main(folder, seeds):
    print("table, seed, jointfit AUC, seconds, boosting AUC, seconds, chain")
    for name, target, date in TABLES:
        X, results = pd.read_csv(folder / name), []
        y = X.pop(target)
        for seed in range(seeds):
            model, seconds = fit_by_command(folder / name, target, date, seed)
            held = np.isin(np.arange(len(y)), model._held_out["rows"])
            area = model._held_out["others"]
            area = area.get("joint fit", area.get("fitted model"))["AUC"]
            peer = max(
                boosting(by_hand(X, date), y, held, native, seed) for native in (True, False)
            )
            results.append((area, seconds, *peer))
            chain = " ".join(model.estimator_.named_steps_)
            print(
                name, seed, *(f"{value:.3f}" for value in results[-1]), chain, sep=", ", flush=True
            )
        print(name, "mean", *(f"{value:.3f}" for value in np.mean(results, axis=0)), sep=", ")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
