"""Peak memory of a rank-50 fit to 200,000 sparse rows, 100,000 features and 5,000 classes.

python -m benchmarks.lifted.memory [--dtype float32] [--max-time SECONDS]
"""

import argparse
import resource

import numpy as np
from scipy import sparse

from jointfit import TraceNormClassifier

ROWS, FEATURES, CLASSES, RANK = 200_000, 100_000, 5_000, 50


def documents(dtype):
    """Each class mixes 3 of 50 topics. A row has 30 words of its topics and 20 random ones."""
    rng = np.random.default_rng(0)
    topics = rng.integers(RANK, size=(CLASSES, 3))
    y = rng.integers(CLASSES, size=ROWS)
    words = rng.integers(FEATURES, size=(ROWS, 50), dtype=np.int32)
    words[:, :30] = np.repeat(topics[y], 10, axis=1) * 100 + rng.integers(100, size=(ROWS, 30))
    parts = np.ones(words.size, dtype), words.ravel(), np.arange(ROWS + 1, dtype=np.int32) * 50
    X = sparse.csr_array(parts, shape=(ROWS, FEATURES))
    X.sum_duplicates()
    return X, y


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--max-time", type=float)
    arguments = parser.parse_args()
    X, y = documents(arguments.dtype)
    model = TraceNormClassifier(
        alpha_ratio=0.3, max_rank=RANK, max_time=arguments.max_time, random_state=0
    ).fit(X, y)
    accuracy = model.score(X[:20_000], y[:20_000])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"rank {model.rank_}, {model.n_iter_} steps, {model.history_[-1]['seconds']:.0f} s, "
        f"relative gap {model.dual_gap_ / model.objective_:.1e}, training accuracy {accuracy:.2f}, "
        f"peak of the whole process {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
