"""Measures the reader of sequences and images on each chip, for `integer/signal_prices.csv`.

As in `benchmarks.budget.prices`, they are the lowest at which no run takes more than its parts add
up to. Run it after any change to their C. With `--check`, it measures other models against them.
"""

from collections import Counter
from importlib.resources import files

import click
import numpy as np
import pandas as pd

from benchmarks.budget.prices import solved
from benchmarks.io import boards
from jointfit import Budget, JointClassifier, JointRegressor
from jointfit.export import c, program_of
from jointfit.integer.budget import CHIPS
from jointfit.stages import Constrained, Dense, Filters, Linear, Pooled

TABLE = files("jointfit.integer") / "signal_prices.csv"
# A share of the figure, and so much more.
MARGINS = {"flash": (0.01, 20), "ram": (0, 16), "instructions": (0.08, 500)}
# An ATmega328P must hold the harness's row too.
MOST_AVR_BYTES = 1850
STREAM = """({{ static model_stream s; model_reset(&s);
    for (unsigned t = 0; t < MODEL_N_FRAMES; t++)
        model_push(&s, (const {} *)row + t * MODEL_N_CHANNELS);
    model_predict_stream(&s{}); }})"""


def made_up(seed):
    """Return a fitted model of random sizes, and its rows."""
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    shape = pick(
        (30, 1), (52, 4), (64, 3), (100, 1), (150, 2), (40, 8), (600, 1), (9, 8, 1), (8, 6, 3)
    )
    units = pick(1, 1, 1 + 9 * np.arange(shape[-1]), 0.013)
    X, y = np.rint(random.normal(0, 300, (30, *shape))) * units, np.arange(30) % pick(2, 3, 7)
    frame, steps, sides = pick(2, 5, 8, 13) if shape[0] < 500 else pick(40, 64), [], shape[:-1]
    if len(shape) == 2 and seed % 7:
        length = int(random.integers(2, frame + 1))
        options = {
            "length": length,
            "frame": frame,
            "stride": pick(1, 2, 4, 9),
            "shared": pick(False, True),
        }
        steps, sides = [Filters(pick(0, 1, 3, 8, 14), **options)], [shape[0] // frame]
    window, stride = min(pick(1, 2, 3), *sides), pick(1, 1, 2)
    regions = min(pick(1, 1, 2, 3), (min(sides) - window) // stride + 1)
    dense = Constrained(Dense(pick(2, 5, 12, 24), activation="relu"), bits=pick(2, 4, 5, 8))
    pooling = pick("both", "both", "mean", "max")
    steps.append(Pooled(dense, window=window, stride=stride, regions=regions, pooling=pooling))
    kind, last = pick(JointClassifier, JointClassifier, JointRegressor), pick(3, 4, 8)
    steps.append(Constrained(Linear(), bits=last))
    return kind(steps, budget=Budget(30_000), max_time=0, random_state=0).fit(X, y), X


def run_stream(chip, source, X):
    """Push each row's samples, and predict."""
    is_whole, has_output = "predict_int" in source.methods, "*y" in source.signature("predict")
    call = STREAM.format("int16_t" if is_whole else "float", ", outputs" * has_output)
    rows = X.reshape(len(X), -1).astype(np.int16 if is_whole else np.float32)
    return boards.measure(chip, {"model.h": source.single_header()}, call, rows, 1)


def runs(model, X, chips=CHIPS):
    """Yield the chip, the usage and the run of each way to call the model."""
    source, X = c.Source(program_of(model, X), "model"), X[:2]
    methods = [
        *dict.fromkeys(["predict", source.bound_method]),
        *["push"] * ("push" in source.methods),
    ]
    for chip in chips:
        for method in methods:
            usage = source.usage(own := source.bound_method if method == "push" else method)
            size = X[0].size * (2 if own == "predict_int" else 4) + usage.arrays + 200
            if chip != "avr" or size < MOST_AVR_BYTES:
                if method == "push":
                    yield chip, usage, run_stream(chip, source, X)
                else:
                    yield chip, usage, boards.run_source(chip, source, X.reshape(2, -1), method)


def figures(run):
    return {
        "flash": run.flash,
        "ram": run.stack + run.static,
        "instructions": run.instructions.max(),
    }


@click.command(help=__doc__)
@click.option("--models", default=50)
@click.option("--check", is_flag=True)
def main(models, check):
    old = pd.read_csv(TABLE, index_col=["measure", "part"])
    own, observed = set(old.index.get_level_values("part")), []
    for seed in range(1000 * check, 1000 * check + models):
        for chip, usage, run in runs(*made_up(seed)):
            code, work = [one for one in usage.code if one not in own], Counter()
            for part, count in usage.work:
                work[part] += count
            others = [(part, count) for part, count in work.items() if part not in own]
            known = usage._replace(code=code, work=others).on(chip)
            for measure, figure in figures(run).items():
                counts = work if measure == "instructions" else Counter(usage.parts)
                counts = {part: count for part, count in counts.items() if part in own}
                bound, rest = getattr(usage.on(chip), measure), figure - getattr(known, measure)
                observed.append((chip, measure, counts, rest, figure, bound / figure))
    table = pd.DataFrame(observed, columns=["chip", "measure", "counts", "rest", "figure", "ratio"])
    groups = table.groupby(["chip", "measure"])
    if check:
        print(groups.ratio.describe(percentiles=[0.5]).round(3))
        raise SystemExit(int(table.ratio.min() < 1))
    prices = {}
    for (chip, measure), rows in groups:
        unit = rows.figure.values if measure == "instructions" else np.ones(len(rows))
        share, more = np.multiply(MARGINS[measure], 2 if (chip, measure) == ("avr", "flash") else 1)
        needed = rows.rest.values + share * rows.figure.values + more
        prices[chip, measure] = solved(rows.counts, needed, unit, (0, 0), {})
    table = pd.concat(prices, names=["chip", "measure", "part"]).unstack("chip")[[*CHIPS]]
    table.to_csv(TABLE, float_format="%g")


if __name__ == "__main__":
    main()
