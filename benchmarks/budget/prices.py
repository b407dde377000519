"""Measures what each part of jointfit's C takes on each chip, and writes `integer/prices.csv`.

A kind of function is given the largest stack frame that the compiler lists for it. Other prices
are the lowest at which no model of the corpus takes more than its parts add up to, as a header or
as a pair of files, plus a margin. With `--check`, other models show how near the bounds are.
With `--part`, the named prices are measured on the corpus's rare models alone. The others stay, or
rise if they are of instructions or frames.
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
from scipy.optimize import linprog, nnls

from benchmarks.budget import corpus
from benchmarks.io.boards import run_source
from jointfit.export import c, program_of
from jointfit.integer import arrays, trees
from jointfit.integer.budget import CHIPS

PRICES = files("jointfit.integer") / "prices.csv"
# Every way out of a loop that depends on the row is barred, which changes the answers.
SLOWEST = {
    "if (!value) continue;": "if (value == 99) continue;",
    "sum < bound &&": "sum != bound &&",
    "if (x >> 8 > bits)": "if (x >> 8 == 999)",
    "for (; !(size >> 31)": "for (size = size >> 31 | 1; !(size >> 31)",
}
# Without a multiplier, the loops of products are taken out, and priced by their listings.
WITHOUT_LOOPS = {
    "; small; small >>= 1": "; small == 0x12345679; small >>= 1",
    "for (uint32_t term =": '__asm__(".insn r 0x33, 0, 1, %0, %1, %2" : "=r"(sum) : "r"(value), '
    '"r"(small)); for (uint32_t term =',
}
# What trees read must not change, so these loops are padded. An AVR shifts by one bit at a time.
LOGARITHM, LONG_SHIFT = "int whole = 0;", "if (shift > 31) return (int32_t)bits > 0;"
SLOWEST[LOGARITHM] = f'{LOGARITHM} for (int32_t v = value; v < 0x40000000; v *= 2) __asm__("nop");'
LONGEST_SHIFT = {LONG_SHIFT: f'{LONG_SHIFT} __asm__("" : : "r"(mantissa >> (31 - shift)));'}
BIT_PRICES = {"multiplier_bit": 7, "long_multiplier_bit": 16}
# As a share of all prices, and as a sum for each model. Cross-validation over the corpus set them.
MARGINS = {"flash": (0, 32), "ram": (0, 0), "instructions": (0.12, 10)}
# Any function may call an AVR's routine of 32-bit products, whose stack no listing shows.
CHIP_MARGINS = {("avr", "flash"): (0.05, 64), ("avr", "ram"): (0, 8), ("rv32ec", "flash"): (0, 56)}
# No price is below this share of its least-squares estimate, so none is traded for another.
LEAST_SHARE = 0.9
# Positions of 32 bits cost only on an AVR, where few models that need them fit. These are generous.
FAR_PRICES = {"flash": 120, "ram": 8, "instructions": 24}
# The routines that call another.
CALLEES = {"jf_log2": "jf_scale", "jf_calendar": "jf_divide"}


def slowest(chip):
    def edit(text):
        own = {"rv32ec": WITHOUT_LOOPS, "avr": LONGEST_SHIFT}.get(chip, {})
        for old, new in (SLOWEST | own).items():
            text = text.replace(old, new)
        return text

    return edit


def work_by_row(source, method, X):
    """Return the work for each row, with the splits that it passes in place of the most."""
    net = getattr(source.code, "net", None)
    forests = [b[0] for b in net.branches if isinstance(b[0], trees.Trees)] if net else []
    shares = np.ones(len(X))
    if forests:
        *front, _ = source.program.model._pipeline()
        inputs = net.run(net.reader.forward, front[0].transform(X) if front else X)
        passed = sum(replace(one, values=_depths(one)).forward(arrays, inputs) for one in forests)
        shares = passed[:, 0] / max(sum(trees.depth_of(t) for one in forests for t in one.trees), 1)
    found, depth_of = [], trees.depth_of
    for share in shares:
        with patch.object(trees, "depth_of", lambda tree, share=share: share * depth_of(tree)):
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


def frames_of(source, usage, method, run):
    """Yield the kind and the size of each stack frame in a build, less its arrays."""
    sizes = {name.replace("jf_model_", "jf_"): size for name, size in run.frames.items()}
    arrays = usage.arrays
    for branch in source.code.net.branches:
        for layer in branch:
            own, name = layer.usage(layer is branch[0]), f"jf_{source.code.names[layer]}"
            inner = max(own.arrays - 4 * layer.width, 0)
            arrays -= inner
            yield own.calls[0][0], sizes.get(f"{name}_label", sizes.get(name, 0)) - inner
            yield "jf_distance", sizes.get(f"{name}_distance", 0)
    reader = next(chain[2] for chain in usage.calls if "input" in "".join(chain[2:3]))
    yield reader, sizes["jf_read_int" if method == "predict_int" else "jf_read"]
    yield (
        usage.calls[0][0],
        sizes.get(f"model_{method}", sizes["classify"]) - usage._replace(arrays=arrays).stack,
    )
    for name in filter(lambda name: name.startswith("jf_"), usage.parts):
        yield name, sizes.get(name, 0) + sizes.get(CALLEES.get(name), 0)


def observe(model, X, method=None):
    """Yield a chip, a measure, the parts that were counted, the figure and the usage."""
    source = c.Source(program_of(model, X), "model")
    method, X = method or source.bound_method, corpus.hard_rows(X, np.random.default_rng(0))
    X = X if source.is_integer else X[:4]
    usage, works = source.usage(method), work_by_row(source, method, X)
    for chip in CHIPS:
        ram = usage.arrays + 4 * len(source.program.columns) * (not source.takes_text)
        if chip == "avr" and (ram > 1500 or usage.data > 24_000):
            continue
        edit = slowest(chip) if source.is_integer else str
        header = run_source(chip, source, X, method)
        pair = run_source(chip, source, X, method, as_pair=True, edit=edit)
        is_padded = "jf_log2" in usage.parts or (chip == "avr" and "plain_input" in usage.parts)
        # Around a pair of files, the caller's own frame is measured too.
        for run, caller in (header, 0), (pair, pair.frames["classify"] * (chip != "avr")):
            if run is header or not is_padded:
                yield chip, "flash", Counter(usage.parts), run.flash - usage.data, usage
            yield (
                chip,
                "ram",
                Counter(usage.parts),
                run.stack + run.static - caller - usage.stack,
                usage,
            )
            for kind, size in frames_of(source, usage, method, run) if source.is_integer else ():
                yield chip, "frame", kind, size, usage
        for work, count in zip(works, pair.instructions, strict=True):
            loops = sum(work[part] * price for part, price in BIT_PRICES.items())
            yield chip, "instructions", work, count + loops * (chip == "rv32ec"), usage


def solved(counts, needed, unit, margins, fixed, may_rise=False):
    """Return the prices that cover what is needed, and exceed it least, in the given units.

    With `may_rise`, those that are `fixed` only cannot fall.
    """
    table = pd.DataFrame([*counts]).fillna(0)
    A, needed = table.to_numpy(float) / unit[:, None], needed / unit
    A /= (scale := np.maximum(A.max(axis=0), 1e-9))
    is_free, least = ~table.columns.isin(fixed), scale * [fixed.get(part, 0) for part in table]
    ridge = 1e-3 * np.eye(is_free.sum())
    rest = np.append(needed - A @ least, 0 * ridge[0])
    least[is_free] = LEAST_SHARE * nnls(np.vstack([A[:, is_free], ridge]), rest, maxiter=9999)[0]
    is_free |= may_rise & ~table.columns.isin(BIT_PRICES)
    bounds = [(one, None if free else one) for one, free in zip(least, is_free, strict=True)]
    prices = linprog(A.mean(axis=0), -A, -needed, bounds=bounds).x / scale * (1 + margins[0])
    prices += margins[1] * (table.columns == "entry")
    return pd.Series(np.ceil(prices * 100 - 1e-4) / 100 + 0.0, table.columns)


def prices_on(chip, observed, kept):
    """`kept` has the prices that stay as they are, by measure and part."""
    table = pd.DataFrame(observed, columns=["chip", "measure", "counts", "figure", "usage"])
    table = table[table.chip == chip]
    frames = table[table.measure == "frame"].groupby("counts").figure.max().clip(0)
    if chip.startswith("cortex"):  # a function that calls others keeps the stack aligned to 8 bytes
        frames = frames.where(frames.index.str.startswith("jf_"), -(-frames // 8) * 8)
    frames = frames.combine(kept.get("frame", frames), max, 0)
    found, table = {"frame": frames}, table[table.measure != "frame"]
    for measure, rows in table.groupby("measure"):
        needed = rows.figure.to_numpy(float)
        if measure == "ram":  # which leaves what the library's routines take
            needed = needed - [
                max(frames[[*chain]].sum() for chain in set(one.calls)) for one in rows.usage
            ]
        margins = CHIP_MARGINS.get((chip, measure), MARGINS[measure])
        unit = needed if measure == "instructions" else np.ones(len(rows))
        fixed = {
            part: (price - margins[1] * (part == "entry")) / (1 + margins[0])
            for part, price in kept.get(measure, {}).items()
        } | {part: price * (chip == "rv32ec") for part, price in BIT_PRICES.items()}
        may_rise = measure == "instructions"
        is_open = np.array([may_rise or bool(one.keys() - fixed) for one in rows.counts])
        if is_open.any():
            problem = rows.counts[is_open], needed[is_open], unit[is_open]
            found[measure] = solved(*problem, margins, fixed, may_rise)
    return pd.concat(found)


def prices_of_parts(observed, parts):
    table = pd.read_csv(PRICES, index_col=[0, 1])
    is_named = table.index.isin(parts, level="part")
    for chip in CHIPS:
        prices = prices_on(chip, observed, table[chip][~is_named])
        table[chip] = prices.combine_first(table[chip])
    return table


def prices_of(observed):
    table = pd.DataFrame({chip: prices_on(chip, observed, pd.Series()) for chip in CHIPS})
    table.loc[("instructions", "jf_exp"), :] *= 2  # soft floats take longer on some values
    for measure, price in FAR_PRICES.items():
        table.loc[(measure, "far"), :] = [price * (chip == "avr") for chip in CHIPS]
    assert not table.isna().any(axis=None), "a part was never seen on some chip: pass more --models"
    return table.sort_index().rename_axis(["measure", "part"])


def check(models):
    rows = []
    for model, X in models:
        source = c.Source(program_of(model, X), "model")
        X = corpus.hard_rows(
            source.program.sample if source.program.row_shape else X, np.random.default_rng(1)
        )
        runs = getattr(model, "_runs", ())
        for chip in CHIPS:
            cost = source.cost(chip)
            is_small = cost.ram + 4 * len(source.program.columns) < 1700 and cost.flash < 30_000
            if chip != "avr" or is_small:
                run = run_source(chip, source, X)
                over = cost.flash - run.flash
                is_near = over <= max(100, 0.1 * run.flash)
                ratio = cost.instructions / run.instructions.max()
                if min(over, cost.ram - run.stack - run.static, ratio - 1) < 0:
                    taken = run.flash, run.stack + run.static, run.instructions.max()
                    parts = Counter(source.usage(source.bound_method).parts)
                    click.echo(f"On {chip}, {taken} exceeds {cost[1:]}. The parts: {parts}")
                rows.append(
                    [
                        "integers" if source.is_integer else "both" if runs else "floats",
                        chip,
                        over,
                        is_near,
                        cost.ram - run.stack - run.static,
                        ratio,
                    ]
                )
    names = (
        "computes in",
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
@click.option("--part", "parts", multiple=True)
@click.option("--results", type=click.Path(path_type=Path), default="prices.pickle")
def main(n_models, only_checks, parts, results):
    warnings.simplefilter("ignore")
    first_seed = 2_000_000 * only_checks
    rare = islice(corpus.integer_models(first_seed, corpus.rare_model), n_models // 4)
    integers = chain(rare, islice(corpus.integer_models(first_seed), 0 if parts else n_models))
    if only_checks:
        mixed = (corpus.mixed_model(first_seed + k) for k in range(max(n_models // 4, 32)))
        check(chain(integers, corpus.float_models(first_seed), mixed))
        return
    observed = pickle.loads(results.read_bytes()) if results.exists() else {}
    for key, (model, X) in enumerate(integers):
        if key not in observed:
            observed[key] = [*observe(model, X, "predict" if key % 3 == 0 else None)]
        if key % 20 == 0:
            results.write_bytes(pickle.dumps(observed))
    results.write_bytes(pickle.dumps(observed))
    observed = [*chain.from_iterable(observed.values())]
    table = prices_of_parts(observed, parts) if parts else prices_of(observed)
    table.to_csv(PRICES, float_format="%g")


if __name__ == "__main__":
    main()
