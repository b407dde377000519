"""Test error within limits on flash, RAM and instructions, beside an int8 net and a forest.

All figures are measured on a Cortex-M0 under QEMU, with the tools of `benchmarks.io.boards`.
The peers get their columns as int16 at no cost, and each is the best on the test rows of a few that
fit. With `--all-chips`, the first seed's labels are compared on the other chips too.
"""

import warnings
from pathlib import Path

import click
import emlearn
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

from benchmarks.budget import peers
from benchmarks.io import boards
from benchmarks.nested.datasets import load
from jointfit import Budget, JointClassifier
from jointfit.export import c, program_of
from jointfit.integer.budget import CHIPS

CASES = [
    ("letter", Budget(flash=2560, ram=128)),
    ("usps", Budget(flash=2560, ram=128)),
    ("pendigits", Budget(flash=1024, ram=128)),
    *((name, Budget(flash=8192, instructions=2000)) for name in ("letter", "usps", "pendigits")),
]
PEER_ROWS = 200
NET = """
#include <stdint.h>
static const int8_t w0[] = {{{}}}, w1[] = {{{}}};
static const int16_t b0[] = {{{}}}, b1[] = {{{}}};
static int net(const int16_t *x) {{
    int16_t hidden[{width}];
    int32_t best = 0, top = INT32_MIN;
    for (int j = 0; j < {width}; j++) {{
        int32_t sum = b0[j] * 64;
        for (int i = 0; i < {n_inputs}; i++) sum += x[i] * w0[j * {n_inputs} + i];
        hidden[j] = sum > 0 ? sum >> 6 : 0;
    }}
    for (int j = 0; j < {n_classes}; j++) {{
        int32_t sum = b1[j] * 64;
        for (int i = 0; i < {width}; i++) sum += hidden[i] * w1[j * {width} + i];
        if (sum > top) top = sum, best = j;
    }}
    return best;
}}
"""


def figures(run, error):
    return [
        error,
        run.flash,
        run.stack + run.static,
        run.instructions.mean(),
        run.instructions.max(),
    ]


def ours(split, budget, seed, chips):
    model = JointClassifier(budget=budget, random_state=seed)
    seconds = peers.timed_fit(model, split.X, split.y)
    source, labels = c.Source(program_of(model, split.X), "model"), model.predict(split.X_test)
    runs = [boards.run_source(chip, source, split.X_test) for chip in chips]
    for chip, run in zip(chips, runs, strict=True):
        cost = source.cost(chip)
        assert (model.classes_[run.status] == labels).all(), chip
        assert np.less_equal(figures(run, 0)[1:], [*cost[1:], cost.instructions]).all(), (
            chip,
            run,
            cost,
        )
    return [*figures(runs[0], split.error(model)), *model.cost_[1:], seconds]


def largest_that_fits(build, size, split, budget):
    """Shrink a model until it keeps the limits. `build` gives its C, its call and its rows."""
    while size >= 2:
        header, call, X = build(size)
        job = "cortex-m0", {"model.h": header}, call
        run = boards.measure(*job, X[:PEER_ROWS], options=["-I", emlearn.includedir])
        load = max(np.divide(figures(run, 0)[1:], [*budget.limits[1:], budget.limits[3]]))
        if load <= 1:
            run = boards.measure(*job, X, options=["-I", emlearn.includedir])
            return figures(run, 100 * np.mean(np.unique(split.y)[run.status] != split.y_test))
        size = min(int(size / min(load, 1.5)), size - 1)
    return None


def forests(split, budget, seed):
    whole = RandomForestClassifier(10, max_depth=10, random_state=seed).fit(split.X, split.y)
    kept = np.argsort(-whole.feature_importances_)[: peers.MOST_FOREST_COLUMNS]
    unit = 1 if split.X.dtype.kind in "iu" else 127 / split.X.max()
    X, X_test = ((unit * part[:, kept]).round().astype(np.int16) for part in split[:2])
    for method in ("inline", "loadable"):
        for n_trees in (1, 3, 5, 8):

            def build(n_leaves, method=method, n_trees=n_trees):
                options = (
                    {"max_features": 0.4}
                    if n_trees > 1
                    else {"max_features": None, "bootstrap": False}
                )
                forest = RandomForestClassifier(
                    n_trees,
                    criterion="entropy",
                    max_leaf_nodes=n_leaves,
                    random_state=seed,
                    **options,
                )
                header = peers.emlearn_header(forest.fit(X, split.y), method=method)
                call = "model_predict(" if method == "inline" else "eml_trees_predict(&model, "
                return header, f"{call}row, {len(kept)})", X_test

            yield largest_that_fits(build, budget.flash // (8 * n_trees), split, budget)


def nets(split, budget, seed):
    mean, spread, n_classes = split.X.mean(axis=0), split.X.std(), len(set(split.y))
    X, X_test = ((part - mean) / spread for part in split[:2])

    def build(width):
        options = {"alpha": 300 / len(X), "learning_rate_init": 3e-3, "random_state": seed}
        net = MLPClassifier([width], **options).fit(X, split.y)
        first, second = (127 / abs(weights).max() for weights in net.coefs_)
        units = first, second, 32 * first / 64, 32 * first / 64 * second / 64
        arrays = (*(weights.T for weights in net.coefs_), *net.intercepts_)
        cells = (
            ", ".join(map(str, np.rint(one * unit).astype(int).flat))
            for one, unit in zip(arrays, units, strict=True)
        )
        header = NET.format(*cells, width=width, n_inputs=X.shape[1], n_classes=n_classes)
        return header, "net(row)", np.rint(32 * X_test).astype(np.int16)

    each = X.shape[1] + n_classes + 2
    most = min(
        (budget.flash - 150) // each,
        budget.limits.ram / 2 - 14,
        budget.limits.instructions / 6 / each,
    )
    yield largest_that_fits(build, int(most), split, budget)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=3, show_default=True)
@click.option("--peer-seeds", default=3, show_default=True)
@click.option("--all-chips", is_flag=True)
def main(folder, seeds, peer_seeds, all_chips):
    warnings.simplefilter("ignore")
    np.seterr(all="warn")  # importing emlearn makes them errors
    titles = "case | model | error, % | flash | RAM | mean and most instructions | cost_ | CPU s"
    click.echo(f"| {titles} |")
    for name, budget in CASES:
        split, chips = load(folder, name), CHIPS[: 4 if all_chips else 1]
        rows = {
            "jointfit": [
                ours(split, budget, seed, chips[: 1 if seed else None]) for seed in range(seeds)
            ]
        }
        for title, peer in ("emlearn forest", forests), ("int8 net", nets):
            rows[title] = [
                min(filter(None, peer(split, budget, seed)), default=None)
                for seed in range(peer_seeds)
            ]
        for title, found in rows.items():
            cells = (
                [f"{one:,.2f}".removesuffix(".00") for one in np.mean(found, axis=0)]
                if found and all(found)
                else ["none fits"]
            )
            click.echo(f"| {name}, {budget} | {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
