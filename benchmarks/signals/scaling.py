"""Time and peak memory of a whole search on a tenth of the activities' training rows, and on all.

The last model then streams on an ATmega328P under simavr.
"""

import time
import tracemalloc
from pathlib import Path

import click
import numpy as np

from benchmarks.signals.accuracy import BUDGET, load
from benchmarks.signals.prices import figures, run_stream
from jointfit import JointClassifier
from jointfit.export import c, program_of


@click.command(help=__doc__)
@click.argument("folder", type=Path)
def main(folder):
    split, groups = load(folder, "har_smartphone")
    model = JointClassifier(budget=BUDGET, random_state=0)
    model.fit(split.X[::40], split.y[::40])  # loads the kernels
    for step in (10, 1):
        X, y, began = np.ascontiguousarray(split.X[::step]), split.y[::step], time.process_time()
        model.fit(X, y, groups=groups[::step])
        seconds = time.process_time() - began
        tracemalloc.start()
        model.fit(X, y, groups=groups[::step])
        print(
            f"{len(X):,} rows: {seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
        )
        tracemalloc.stop()
    X = split.X_test[::30]
    run = run_stream("avr", c.Source(program_of(model, X), "model"), X)
    assert np.array_equal(model.classes_[run.status], model.predict(X))
    print(f"ATmega328P, {len(X)} windows:", figures(run))


if __name__ == "__main__":
    main()
