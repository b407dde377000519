"""Does LowRank find the number of directions that matter? Times are CPU seconds on one thread."""

from time import process_time

import click
import numpy as np
from threadpoolctl import threadpool_limits

from jointfit import JointRegressor
from jointfit.stages import RBF, Linear, LowRank

ROWS, COLUMNS, NOISE = 2000, 100, 0.1


def network(Z, random):
    """20 targets from a random network of 40 tanh units."""
    inputs = Z @ random.normal(0, 1.5 / np.sqrt(Z.shape[1]), (Z.shape[1], 40))
    return np.tanh(inputs + random.normal(0, 0.5, 40)) @ random.standard_normal((40, 20))


def single(Z, random):
    """One target, in which a linear fit can see one direction only."""
    bends = [lambda z: np.sin(1.5 * z), lambda z: z**2 / 2, abs, lambda z: 1.5 * np.cos(z)]
    return sum(bends[j % 4](z) for j, z in enumerate(Z.T))


def measure(target, width, seed):
    random = np.random.default_rng(1000 + seed)
    X = random.standard_normal((2 * ROWS, COLUMNS))
    y = target(X @ np.linalg.qr(random.standard_normal((COLUMNS, width)))[0], random)
    y = (y - y.mean(axis=0)) / y.std(axis=0) + NOISE * random.standard_normal(y.shape)
    errors, seconds = [], []
    for stage in (Linear(width), LowRank()):
        began = process_time()
        model = JointRegressor([stage, RBF(n_centers=200)], random_state=seed)
        model.fit(X[:ROWS], y[:ROWS])
        seconds.append(process_time() - began)
        errors.append(100 * np.mean((model.predict(X[ROWS:]) - y[ROWS:]) ** 2))
    return model.named_steps_["lowrank"].rank_, *errors, *seconds


CASES = {
    f"{target.__name__}-{width}": (target, width)
    for target, width in [(network, 2), (network, 5), (network, 10), (single, 5)]
}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--seeds", default=10)
def main(cases, seeds):
    for target, width in (CASES[case] for case in cases or CASES):
        with threadpool_limits(1):
            found = np.array([measure(target, width, seed) for seed in range(seeds)])
        plain, own, plain_seconds, seconds = found[:, 1:].mean(axis=0)
        print(
            f"{target.__name__}, {width} directions: ranks {found[:, 0].astype(int)}; "
            f"Linear of the true width {plain:.2f}% in {plain_seconds:.1f} s, "
            f"LowRank {own:.2f}% in {seconds:.1f} s; "
            f"largest ratio {np.max(found[:, 2] / found[:, 1]):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
