"""A tree of 32 leaves on twelve axes of three columns, beside the same tree on the columns."""

from pathlib import Path

import click
import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.nested.datasets import load
from jointfit import JointClassifier
from jointfit.stages import Constrained, Linear


def errors(data, seed):
    tree = DecisionTreeClassifier(max_leaf_nodes=32, random_state=seed)
    steps = [StandardScaler(), Constrained(Linear(12), max_inputs=3), tree]
    models = JointClassifier(steps, random_state=seed), tree
    return [data.error(model.fit(data.X, data.y)) for model in models]


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--seeds", default=3)
def main(folder, seeds):
    print("| data | on the axes | on the columns | ratio |")
    for name in "pendigits", "letter", "usps":
        ours, plain = np.mean([errors(load(folder, name), seed) for seed in range(seeds)], axis=0)
        print(f"| {name} | {ours:.1f} | {plain:.1f} | {ours / plain:.2f} |", flush=True)


if __name__ == "__main__":
    main()
