"""The trace norm against one-vs-rest and other linear models, on Fisher vectors of Omniglot.

    python -m benchmarks.lifted.fisher DATA_FOLDER [--no-peers] [--plot FILE]

Each peer's penalty is walked from a first value while the accuracy on drawers 13 to 15 rises, and
the peer is then fitted to all training rows. Its seconds are those of that last fit alone. To time
another version of jointfit, put its `src` first on `PYTHONPATH`.
"""

import argparse

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.lifted.data import fisher_vectors
from benchmarks.lifted.defaults import timed
from jointfit import TraceNormClassifier


class OneVsRestLogistic:
    """`OneVsRestClassifier(LogisticRegression(C=C))`, by Newton-CG on all classes at once.

    scikit-learn would read X some ten thousand times. Here a class's coefficients are ``X.T @ a``,
    so that a step of every class is one product with the Gram matrix. The intercept is the
    coefficient of a large constant, on which the penalty is slight.
    """

    CONSTANT, TOLERANCE, FORCING = 3.0, 1e-3, 0.1

    def __init__(self, C):
        self.C = C

    def fit(self, X, y):
        mean, Y = X.mean(axis=0), np.eye(y.max() + 1, dtype=X.dtype)[y]
        X = X - mean
        gram = X @ X.T + self.CONSTANT**2
        a = np.zeros_like(Y) + np.log(Y.mean(axis=0)) / (len(X) * self.CONSTANT**2)
        scores, first = gram @ a, None
        for _ in range(50):
            p = expit(scores)
            gradient = a / self.C + p - Y
            image = gram @ gradient
            squares = np.vecdot(gradient, image, axis=0)
            first = squares if first is None else first
            if (squares <= self.TOLERANCE**2 * first).all():
                break
            step, change = self._newton(gram, p * (1 - p), -gradient, -image)
            # No score that matters moves far in one step, which keeps Newton's method stable.
            size = 1 / np.maximum(1, (change * (1 - 2 * Y)).max(axis=0, initial=0) / 4)
            size = np.minimum(size, 4 / abs(change * Y).max(axis=0))
            a, scores = a + size * step, scores + size * change
        else:
            raise RuntimeError("Newton's method did not converge.")
        self.coef_ = a.T @ X
        self.intercept_ = self.CONSTANT**2 * a.sum(axis=0) - self.coef_ @ mean
        return self

    def _newton(self, gram, curvature, residual, image):
        """Conjugate gradients in the inner product of `gram`. An image is a product with it."""
        step, change, direction, moved = 0 * image, 0 * image, residual, image
        squares = first = np.vecdot(residual, image, axis=0)
        while (squares > self.FORCING**2 * first).any():
            bent = direction / self.C + curvature * moved
            size = squares / np.vecdot(moved, bent, axis=0)
            step, change = step + size * direction, change + size * moved
            image = gram @ (residual := residual - size * bent)
            squares, before = np.vecdot(residual, image, axis=0), squares
            direction = residual + squares / before * direction
            moved = image + squares / before * moved
        return step, change

    def decision_function(self, X):
        return X @ self.coef_.T + self.intercept_


# Each peer's maker and first value.
PEERS = {
    "one-vs-rest ridge": (RidgeClassifier, 1.0),
    "one-vs-rest logistic": (OneVsRestLogistic, 100.0),
    "multinomial logistic": (lambda C: LogisticRegression(C=C, max_iter=300), 100.0),
}
FACTOR = 10


def top(model, X, y, most=5):
    ranked = np.argsort(-model.decision_function(X), axis=1)[:, :most]
    return 100 * (ranked == y[:, None]).mean(axis=0).cumsum()


def tuned(make, value, X, y, validation):
    def score(value):
        model = make(value).fit(X[~validation], y[~validation])
        return top(model, X[validation], y[validation], 1)[0]

    best, first = score(value), value
    for factor in FACTOR, 1 / FACTOR:
        while (found := score(value * factor)) > best:
            best, value = found, value * factor
        if value != first:
            break
    return value


def plot_classes(model, folder, path):
    """Draw each class as its first character, at its place on the two main axes."""
    import matplotlib.pyplot as plt
    from matplotlib.offsetbox import AnnotationBbox, OffsetImage

    data = np.load(f"{folder}/omniglot28.npz")
    images = data["X"][np.unique(data["y"], return_index=True)[1]].reshape(-1, 28, 28)
    points = model.class_embedding_[:, :2]
    figure, ax = plt.subplots(figsize=(7, 6), layout="constrained")
    ax.scatter(*points.T, s=4, color="0.75")
    drawn = np.zeros((0, 2))
    for image, point in zip(images, points, strict=False):
        if (abs(drawn - point) / np.ptp(points, axis=0)).max(axis=1).min(initial=1) > 0.045:
            drawn = np.vstack([drawn, point])
            ax.add_artist(
                AnnotationBbox(OffsetImage(image, zoom=0.6, cmap="gray_r"), point, frameon=False)
            )
    ax.set(title=f"500 classes on 2 of {model.rank_} axes", xticks=[], yticks=[])
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--plot", help="a file for the picture of the class embedding")
    arguments = parser.parse_args()
    X, y, X_test, y_test, validation = fisher_vectors(arguments.folder)
    TraceNormClassifier(alpha_ratio=0.5).fit(X[:150, :20], y[:150])  # Loads the compiled kernels.

    def report(label, model):
        seconds, scores = timed(model.fit, X, y)[1], top(model, X_test, y_test)
        cells = label, f"{seconds:.1f}", *(f"{score:.1f}" for score in scores)
        print("|", " | ".join(cells), "|", getattr(model, "rank_", ""), "|", flush=True)

    print("| model | CPU seconds | top-1, % | 2 | 3 | 4 | 5 | rank |")
    report("early_stopping", TraceNormClassifier(early_stopping=True, random_state=0))
    report("certified", certified := TraceNormClassifier(random_state=0))
    if arguments.plot:
        plot_classes(certified, arguments.folder, arguments.plot)
    for label, (make, value) in {} if arguments.no_peers else PEERS.items():
        value = tuned(make, value, X, y, validation)
        report(f"{label} ({value:g})", make(value))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
