"""Measures what each part of jointfit's C takes on each chip, and writes `integer/prices.csv`.

The prices are the lowest, by linear programming, at which no model of the corpus takes more than
its parts add up to, as a header or as a pair of files. They are then raised by a margin. With
`--check`, other models show how near the bounds are. Run both after any change to the C.
"""

import pickle
import warnings
from collections import Counter
from dataclasses import replace
from importlib.resources import files
from itertools import chain, islice
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from scipy.optimize import linprog

from benchmarks.budget import corpus
from benchmarks.io.boards import run_source
from jointfit.export import c, program_of
from jointfit.integer import arrays, layers
from jointfit.integer.budget import CHIPS

# Every way out of a loop that depends on the row is barred, which changes the answers.
SLOWEST = {
    "if (!value) continue;": "if (value == 99) continue;",
    "sum < bound &&": "sum != bound &&",
    "if (x >> 8 > bits)": "if (x >> 8 == 999)",
    "rest = value; rest > 1": "rest = value | 0x40000000; rest > 1",
    "for (; !(size >> 31)": "for (size = size >> 31 | 1; !(size >> 31)",
}
# Without a multiplier, the loops of products are taken out, and priced by their listings.
WITHOUT_LOOPS = {
    "; small; small >>= 1": "; small == 0x12345679; small >>= 1",
    "for (uint32_t term =": '__asm__(".insn r 0x33, 0, 1, %0, %1, %2" : "=r"(sum) : "r"(value), '
    '"r"(small)); for (uint32_t term =',
}
BIT_PRICES = {"multiplier_bit": 7, "long_multiplier_bit": 16}
# As a share of all prices, and as a sum for each model in integers or in floats.
MARGINS = {"flash": (0, 16), "ram": (0, 0), "instructions": (0.04, 10)}
FLOAT_MARGINS = {"flash": (0.15, 200), "ram": (0.25, 32), "instructions": (0.5, 100)}


def slowest(chip):
    def edit(text):
        for old, new in (SLOWEST | (WITHOUT_LOOPS if chip == "rv32ec" else {})).items():
            text = text.replace(old, new)
        return text

    return edit


def work_by_row(source, method, X):
    """Return the work for each row, with the splits that it passes in place of the most."""
    net = getattr(source.code, "net", None)
    forests = [b[0] for b in net.branches if isinstance(b[0], layers.Trees)] if net else []
    shares = np.ones(len(X))
    if forests:
        *front, _ = source.program.model._pipeline()
        inputs = net.run(net.reader.forward, front[0].transform(X) if front else X)
        passed = sum(replace(one, values=_depths(one)).forward(arrays, inputs) for one in forests)
        shares = passed[:, 0] / max(
            sum(layers.depth_of(t) for one in forests for t in one.trees), 1
        )
    found, depth_of = [], layers.depth_of
    for share in shares:
        with patch.object(layers, "depth_of", lambda tree, share=share: share * depth_of(tree)):
            found.append(work := Counter())
            for part, count in source.usage(method).work:
                work[part] += count
    return found


def _depths(layer):
    found = []
    for tree in layer.trees:
        lefts, pending = iter(tree.left_splits), [(len(tree.column), 0)]
        while pending:
            size, depth = pending.pop()
            if size:
                pending += (size - 1 - (left := next(lefts)), depth + 1), (left, depth + 1)
            else:
                found.append([depth])
    return np.array(found)


def observe(model, X, method=None):
    """Yield the chip, the measure, the parts, what they must cover, and all that was measured."""
    source = c.Source(program_of(model, X), "model")
    method, X = method or source.bound_method, corpus.hard_rows(X, np.random.default_rng(0))
    X = X if source.is_integer else X[:4]
    usage, works = source.usage(method), work_by_row(source, method, X)
    for chip in CHIPS:
        ram = usage.arrays + 4 * len(source.program.columns) * (not source.takes_text)
        if chip == "avr" and (ram > 1500 or usage.data > 24_000):
            continue
        edit = slowest(chip) if source.is_integer else str
        runs = [
            run_source(chip, source, X, method),
            run_source(chip, source, X, method, as_pair=True, edit=edit),
        ]
        for run in runs:
            yield chip, "flash", Counter(usage.parts), run.flash - usage.data, run.flash
            yield (
                chip,
                "ram",
                Counter(usage.parts),
                run.stack + run.static - usage.arrays,
                run.stack,
            )
        for work, count in zip(works, runs[1].instructions, strict=True):
            loops = sum(work[part] * price for part, price in BIT_PRICES.items())
            count += loops * (chip == "rv32ec")
            yield chip, "instructions", work, count, count


def solved(rows, margins, fixed):
    """Return the prices that cover all the rows, and are too high by the least share."""
    table = pd.DataFrame([row[2] for row in rows]).fillna(0)
    needed, whole = np.array([row[3:] for row in rows], float).T
    A = table.to_numpy() / np.maximum(whole, 1)[:, None]
    bounds = [(fixed.get(part, 0), fixed.get(part)) for part in table]
    result = linprog(A.mean(axis=0), -A, -needed / np.maximum(whole, 1), bounds=bounds)
    prices = pd.Series(result.x * (1 + margins[0]), table.columns)
    prices[prices.index.isin(["entry", "jf_floats"])] += margins[1]
    return np.ceil(prices * 100 - 1e-6) / 100


def prices_of(observed):
    found = {}
    for measure in MARGINS:
        for chip in CHIPS:
            rows = [row for row in observed if row[:2] == (chip, measure)]
            fixed = {part: price * (chip == "rv32ec") for part, price in BIT_PRICES.items()}
            found.setdefault(chip, {})[measure] = pd.concat(
                solved(
                    [row for row in rows if ("entry" in row[2]) == is_integer],
                    margins[measure],
                    fixed,
                )
                for is_integer, margins in ((True, MARGINS), (False, FLOAT_MARGINS))
            )
    table = pd.DataFrame({chip: pd.concat(parts) for chip, parts in found.items()})
    return table.fillna(table.max().max()).sort_index().rename_axis(["measure", "part"])


def check(models):
    rows = []
    for model, X in models:
        source = c.Source(program_of(model, X), "model")
        X = corpus.hard_rows(X, np.random.default_rng(1))
        for chip in CHIPS:
            if chip != "avr" or source.cost(chip).ram + 4 * len(source.program.columns) < 1700:
                cost, run = source.cost(chip), run_source(chip, source, X)
                over = cost.flash - run.flash
                is_near = over <= max(100, 0.1 * run.flash)
                ratio = cost.instructions / run.instructions.max()
                rows.append(
                    [
                        source.is_integer,
                        chip,
                        over,
                        is_near,
                        cost.ram - run.stack - run.static,
                        ratio,
                    ]
                )
    names = (
        "in integers",
        "chip",
        "flash to spare",
        "within 10% or 100 B",
        "RAM to spare",
        "instructions' ratio",
    )
    table = pd.DataFrame(rows, columns=names).astype({names[3]: float}).groupby([*names[:2]])
    click.echo(table.agg(["min", "mean", "max"]).round(2).to_string())


@click.command(help=__doc__)
@click.option("--models", "n_models", default=400, show_default=True)
@click.option("--check", "only_checks", is_flag=True)
@click.option("--results", type=click.Path(path_type=Path), default="prices.pickle")
def main(n_models, only_checks, results):
    warnings.simplefilter("ignore")
    if only_checks:
        check(chain(islice(corpus.integer_models(10**6), n_models), corpus.float_models(10**6)))
        return
    observed = pickle.loads(results.read_bytes()) if results.exists() else {}
    floats = chain.from_iterable(map(corpus.float_models, range(3)))
    for key, (model, X) in enumerate(chain(floats, islice(corpus.integer_models(), n_models))):
        if key not in observed:
            observed[key] = [*observe(model, X, "predict" if key % 3 == 0 else None)]
            results.write_bytes(pickle.dumps(observed))
    table = prices_of([*chain.from_iterable(observed.values())])
    table.to_csv(files("jointfit.integer") / "prices.csv", float_format="%g")


if __name__ == "__main__":
    main()
