"""Measures what C in floats takes on each chip, and writes `integer/float_prices.csv`.

Each routine of the compiler's libraries is measured in a program of its own, beyond those that it
needs. The code around them is priced on the corpus, as `prices` does it for integers.
"""

import warnings
from importlib.resources import files
from itertools import chain

import click
import numpy as np
import pandas as pd

from benchmarks.budget import corpus
from benchmarks.budget.prices import observe, solved
from benchmarks.io.boards import measure
from jointfit.export.c.estimate import NEEDS
from jointfit.integer.budget import CHIPS

# What each routine is called for, with floats `a` and `b`. Every model has the first.
USES = {
    "floats": "f = (float)i; i = (int32_t)a; i = a < b; i = a > b; i = a == b; f = (float)u; "
    "memset(y, 0, one); memcpy(y, x, one);",
    "float_step": "f = (float)(int32_t)a;",
    "float_sum": "if (i) f = a + b; else f = a - b;",
    "float_product": "f = a * b;",
    "float_division": "f = a / b;",
    "long_division": "if (one > 1) i = i / (int32_t)u + i % (int32_t)u; "
    "l = l / (int32_t)u; l = l % (int32_t)u; f = (float)l;",
    "errno": "\n#ifdef __arm__\nerrno = i;\n#endif\n",  # the other maths libraries leave it alone
    "ldexpf": "f = ldexpf(a, (int)i);",
    "floorf": "f = floorf(a);",
    "expf": "f = expf(a);",
    "logf": "f = logf(fabsf(a));",
    "tanhf": "f = tanhf(a);",
    "sqrtf": "f = sqrtf(fabsf(a));",
    "powf": "f = powf(fabsf(a), b);",
}
# An entry of 1 to 32 bits, at any place in a byte.
PACKED_READ = """static const uint8_t bytes[40] JOINTFIT_FLASH = {1};
    const uint8_t random = *(const uint8_t *)x;
    u = jf_bits(bytes, random & 7, (random >> 3) + 1);"""
PROGRAM = """#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
static int use(const float *x, void *y) {{
    volatile float a = x[0], b = x[1], f = 0;
    volatile int32_t i = x[1] > 0 ? 0 : -9;
    volatile uint32_t u = 86400;
    volatile int64_t l = -1700000000123;
    volatile unsigned one = 1;
    {}
    return 0;
}}
"""
# As a share of the prices of the code, and as a sum for each model.
MARGINS = {"flash": (0.3, 200), "ram": (0.25, 32), "instructions": (0.5, 0)}


def library_prices(chip):
    """Return them by measure and part."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 2)) * 2 ** random.uniform(-8, 5, (300, 2))

    def taken(*names):
        program = {"model.h": PROGRAM.format(" ".join(map(USES.get, names)))}
        return measure(chip, program, "use(row, outputs)", rows.astype(np.float32), 1)

    base, idle = taken("floats"), taken().instructions
    prices = {("flash", "jf_floats"): base.flash, ("ram", "jf_floats"): base.stack + base.static}
    for name in USES.keys() - {"floats"}:
        needs = ["floats", *NEEDS.get(name, ())]
        without, beside = taken(*needs), taken(*needs, name)
        prices["flash", f"jf_{name}"] = beside.flash - without.flash
        prices["ram", f"jf_{name}"] = beside.stack + beside.static - without.stack - without.static
        prices["instructions", name] = (taken(name).instructions - idle).max()
    folder = files("jointfit.export.c")
    bits = (folder / "runtime.h").read_text().split("\n\n")[1]
    helpers = f"#include <stdint.h>\n{(folder / 'portable.h').read_text()}{bits}\n"
    program = {"model.h": helpers + PROGRAM.format(PACKED_READ)}
    run = measure(chip, program, "use(row, outputs)", rows.astype(np.float32), 1)
    prices["instructions", "packed_read"] = (run.instructions - idle).max()
    return pd.Series(prices).clip(0)


def prices_on(chip, observed):
    library, found = library_prices(chip), {}
    for name, (share, margin) in MARGINS.items():
        rows = [row[2:4] for row in observed if row[:2] == (chip, name)]
        counts, needed = zip(*rows, strict=True)
        own, needed = library[name].copy(), np.array(needed, float)
        unit = needed if name == "instructions" else np.ones(len(rows))
        code = solved(counts, needed, unit, (0, 0), own.to_dict()).drop(own.index, errors="ignore")
        code = code.clip(
            name == "instructions"
        )  # where other counts are too high, it would be free
        found[name] = pd.concat([own + margin * (own.index == "jf_floats"), code * (1 + share)])
    return pd.concat(found).round(2)


@click.command(help=__doc__)
@click.option("--seeds", default=3, show_default=True)
def main(seeds):
    warnings.simplefilter("ignore")
    models = chain.from_iterable(map(corpus.float_models, range(seeds)))
    observed = [row for model, X in models for row in observe(model, X)]
    table = pd.DataFrame({chip: prices_on(chip, observed) for chip in CHIPS}).sort_index()
    path = files("jointfit.integer") / "float_prices.csv"
    table.rename_axis(["measure", "part"]).to_csv(path, float_format="%g")


if __name__ == "__main__":
    main()
