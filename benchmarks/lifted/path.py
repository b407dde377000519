"""The CPU time of a path of 20 alphas on Omniglot, over that of its hardest single fit.

python -m benchmarks.lifted.path DATA_FOLDER [SMALLEST_RATIO ...]
"""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.lifted import data
from benchmarks.lifted.defaults import timed
from jointfit import TraceNormClassifier, trace_norm_path


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("ratios", nargs="*", type=float, default=[0.001, 0.01, 0.03])
    arguments = parser.parse_args()
    X, y, *_ = data.omniglot(arguments.folder)
    largest = TraceNormClassifier(alpha_ratio=1).fit(X, y).alpha_
    print("| smallest alpha ratio | its rank | its fit alone, s | path, s | ratio |")
    for ratio in arguments.ratios:
        model = TraceNormClassifier(ratio * largest, random_state=0)
        path = timed(trace_norm_path, model, X, y, largest * np.geomspace(1, ratio, 20))[1]
        single = timed(model.fit, X, y)[1]
        print(f"| {ratio} | {model.rank_} | {single:.1f} | {path:.1f} | {path / single:.1f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
