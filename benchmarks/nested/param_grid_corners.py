"""Does `param_grid` find a good cell from any corner? Each cell is also fitted in full."""

import warnings
from itertools import product
from pathlib import Path
from time import process_time

import click
import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.nested.datasets import load
from jointfit import JointClassifier, JointRegressor
from jointfit.stages import RBF, Linear

TASKS = {
    "pendigits": (
        JointClassifier([StandardScaler(), RBF(3), DecisionTreeClassifier()]),
        {"rbf__n_centers": [10, 30, 100], "decisiontreeclassifier__max_depth": [2, 4, 6]},
    ),
    "sarcos": (
        JointRegressor([StandardScaler(), Linear(3), RBF()]),
        {"linear__ridge": [1e-4, 1e-2, 1], "rbf__n_centers": [5, 20, 80]},
    ),
}
ROWS = 2000


def measure(model, data, seeds):
    """Return the mean test error and processor seconds."""
    began, errors = process_time(), []
    for seed in range(seeds):
        fitted = clone(model).set_params(random_state=seed).fit(data.X[:ROWS], data.y[:ROWS])
        errors.append(data.error(fitted))
    return np.mean(errors), (process_time() - began) / seeds


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--seeds", default=1)
def main(folder, seeds):
    warnings.simplefilter("ignore")
    for name, (model, grid) in TASKS.items():
        data = load(folder, name)
        corners = list(product(*((values[0], values[-1]) for values in grid.values())))
        for cell in product(*grid.values()):
            fixed = clone(model).set_params(**dict(zip(grid, cell, strict=True)))
            rows = {"fixed": fixed}
            if cell in corners:
                rows["chosen from"] = clone(fixed).set_params(param_grid=grid)
            for label, one in rows.items():
                with threadpool_limits(1):
                    error, seconds = measure(one, data, seeds)
                print(f"| {name} | {label} {cell} | {error:.1f} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
