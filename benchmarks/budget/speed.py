"""The compiled trainer beside its array form, two threads beside one, and the first fit.

Times are by the clock, so nothing else should run.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import numpy as np

from benchmarks.nested.datasets import load
from jointfit import JointClassifier
from jointfit.solvers import descent

FIRST_FIT = """
import time, jointfit
from sklearn.datasets import load_wine
model, rows = jointfit.JointClassifier(budget=256), load_wine(return_X_y=True)
began = time.perf_counter()
model.fit(*rows)
print(time.perf_counter() - began)
"""


def seconds(X, y, **options):
    began = time.perf_counter()
    JointClassifier(random_state=0, **options).fit(X, y)
    return time.perf_counter() - began


def first_fits():
    """Return the seconds of a fit in each of two processes, which share a new cache."""
    with TemporaryDirectory() as cache:
        environment, command = os.environ | {"NUMBA_CACHE_DIR": cache}, [sys.executable, "-c"]
        return [
            float(subprocess.check_output([*command, FIRST_FIT], env=environment)) for _ in "12"
        ]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder):
    click.echo("First fit: {:.1f} s; in the next process: {:.1f} s".format(*first_fits()))
    random = np.random.default_rng(0)
    y = np.tile(np.arange(1000), 4)
    X = random.standard_normal((1000, 16))[y] + 0.3 * random.standard_normal((4000, 16))
    seconds(X[y < 9], y[y < 9], budget=512)  # loads the kernels
    click.echo(f"1,000 classes, 4,000 x 16, 8 KiB: {seconds(X, y, budget=8192):.1f} s")
    click.echo("| case | array form | one thread | two threads |\n" + "|---" * 4 + "|")
    for name in ("letter", "usps", "pendigits"):
        split = load(folder, name, 0)
        for budget in (512, 2048, 8192):
            with patch.object(descent, "net_of", return_value=None):
                found = [seconds(split.X, split.y, budget=budget)]
            found += [seconds(split.X, split.y, budget=budget, n_jobs=count) for count in (1, 2)]
            click.echo(f"| {name}:{budget} | " + " | ".join(f"{one:.2f}" for one in found) + " |")


if __name__ == "__main__":
    main()
