"""Measures detectors and guards on each chip, and writes `integer/unknown_prices.csv`.

They are the lowest at which no model takes more than its parts add up to. The other parts have
the prices of `prices.csv` and `text_prices.csv`, so run this after those.
"""

import warnings
from collections import Counter
from contextlib import suppress
from importlib.resources import files
from itertools import count, islice
from unittest.mock import patch

import click
import numpy as np
import pandas as pd

from benchmarks.budget import corpus, text_prices
from benchmarks.budget.prices import BIT_PRICES, check, slowest, solved
from benchmarks.io.boards import run_source
from jointfit import Budget, JointClassifier, JointOutlierDetector
from jointfit.export import c, program_of
from jointfit.integer import cost
from jointfit.integer.budget import CHIPS
from jointfit.search import models

TABLE = files("jointfit.integer") / "unknown_prices.csv"
# As a share of all prices, and as a sum for the part that every such model has once.
MARGINS = {"flash": (0.05, 32), "instructions": (0.12, 0)}
FRAME_MARGIN = 8
# Prototypes of faults add one comparison, and only models of sequences have them.
FAULT_BYTES = 40
# These instructions are too few to be told from the rest. Such prices are generous on any chip
# but an AVR, where they are taken five times.
FIXED = {"far_log": 250, "guard": 60, "guard_class": 16}


def model_of(seed):
    """Return a detector or a classifier with `reject`, and its rows. A random candidate wins."""
    random = np.random.default_rng(seed)
    X, y = corpus.rows_of(
        random,
        random.choice([*corpus.INPUTS, "pixels", "integers"]),
        random.choice(["classes", "two classes"]),
    )
    size = round(2 ** random.uniform(6, 12.5))
    options = {"budget": Budget(size, flash=size + 3000), "random_state": seed}
    if seed % 2:
        model = JointOutlierDetector(**options)
    else:
        model = JointClassifier(reject=0.02, validation_fraction=0.3, **options)
    if seed % 10 == 0:
        X, y = text_prices.made_up(text_prices.SCRIPTS[2], 5, random)
        model.set_params(budget=size + 200)

    def choose(search):
        ranked = search.ranked()
        nearest = [one for one in ranked if getattr(one.candidate, "is_nearest", False)]
        trials = nearest if nearest and seed % 4 == 0 else ranked
        return trials[random.integers(len(trials))]

    with patch.multiple(models.ModelSearch, choose=choose, try_smaller=lambda *_: None):
        return model.fit(X, y), X


def integer_models(first_seed=0):
    for seed in count(first_seed):
        with suppress(ValueError):  # the budget is too small
            if (found := model_of(seed))[0]._integer is not None:
                yield found


def observe(model, X, own):
    """Yield a chip, a measure, the `own` parts, and what the other parts leave of the figure."""
    source = c.Source(program_of(model, X), "model")
    X, usage = corpus.hard_rows(X, np.random.default_rng(0)), source.usage(source.bound_method)
    parts, work = Counter(part for part in usage.parts if part in own), Counter()
    for part, times in usage.work:
        work[part] += times
    loops = sum(work[part] * price for part, price in BIT_PRICES.items())
    frame = next(chain[1] for chain in usage.calls if own & {*chain[1:2]})
    # The stack of the other layers is not this frame's concern.
    usage = usage._replace(calls=tuple(chain for chain in usage.calls if frame in chain))
    for chip in CHIPS:
        if chip == "avr" and usage.arrays + 4 * len(source.program.columns) > 1500:
            continue
        others = usage.on(chip)

        def edit(text, chip=chip):
            text = text.replace("sum < least && j", "sum != least + 1 && j")
            return slowest(chip)(text.replace("if (total < least) total", "if (total) total"))

        header = run_source(chip, source, X)
        pair = run_source(chip, source, X, as_pair=True, edit=edit)
        for run, caller in (header, 0), (pair, pair.frames["classify"] * (chip != "avr")):
            yield chip, "flash", parts, run.flash - others.flash, 1
            yield chip, "frame", frame, run.stack + run.static - caller - others.ram, 1
        if not source.takes_text:  # whose worst case is far above what these texts take
            taken = pair.instructions.max() + loops * (chip == "rv32ec")
            counts = Counter({part: work[part] for part in own & work.keys()})
            yield chip, "instructions", counts, taken - others.instructions / 1.12, taken


@click.command(help=__doc__)
@click.option("--models", "n_models", default=90, show_default=True)
@click.option("--check", "only_checks", is_flag=True)
def main(n_models, only_checks):
    warnings.simplefilter("ignore")
    if only_checks:
        check(islice(integer_models(10**6), n_models))
        return
    table = pd.read_csv(TABLE, index_col=[0, 1]).astype(float) * 0
    table.loc[("flash", "far_faults"), :] = [FAULT_BYTES * (1 + (chip == "avr")) for chip in CHIPS]
    fitted, own = [*islice(integer_models(), n_models)], {*table.index.get_level_values("part")}
    for chip in CHIPS:
        for measure, prices in zip(
            ("flash", "ram", "instructions", "frame"), cost._prices(chip), strict=True
        ):
            prices.update(table[chip][measure])
    observed = [row for model, X in fitted for row in observe(model, X, own)]
    observed = pd.DataFrame(observed, columns=["chip", "measure", "counts", "figure", "unit"])
    for (chip, measure), rows in observed.groupby(["chip", "measure"]):
        if measure == "frame":
            prices = rows.groupby("counts").figure.max().clip(0) + FRAME_MARGIN
        else:
            share, once = MARGINS[measure]
            needed, unit = rows.figure.to_numpy(float), rows.unit.to_numpy(float)
            fixed = {part: price * (5 if chip == "avr" else 1) for part, price in FIXED.items()}
            prices = solved(
                rows.counts, needed, unit, (share, 0), {} if measure == "flash" else fixed
            )
            prices += once * prices.index.isin(["far_input", "mass"])
        for part, price in prices.items():
            table.loc[(measure, part), chip] = price
    table.to_csv(TABLE, float_format="%g")


if __name__ == "__main__":
    main()
