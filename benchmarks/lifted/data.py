"""The data sets of the trace-norm benchmarks."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, normalize


class Split(NamedTuple):
    """Training and test rows. `validation` marks the training rows on which peers are tuned."""

    X: object
    y: np.ndarray
    X_test: object
    y_test: np.ndarray
    validation: np.ndarray | None = None


def omniglot(folder):
    """The first 500 characters: drawers 1 to 15 train; blurred, centred, rows of unit length."""
    data = np.load(Path(folder) / "omniglot28.npz")
    chosen = data["y"] < 500
    images = data["X"][chosen].reshape(-1, 28, 28) / 255
    X = gaussian_filter(images, (0, 1.3, 1.3)).reshape(-1, 784)
    y, drawer = data["y"][chosen].astype(np.intp), data["drawer"][chosen]
    train = drawer <= 15
    X = normalize(X - X[train].mean(axis=0))
    X = (X - X[train].mean(axis=0)).astype(np.float32)
    return Split(X[train], y[train], X[~train], y[~train], drawer[train] > 12)


def fisher_vectors(folder):
    """The same characters and drawers, as Fisher vectors of 8,192 values.

    The images are blurred by a pixel. Each 10 x 10 patch, at stride 2, is described by 30 principal
    components and its position. A vector holds the gradients in the means and the variances of 128
    diagonal Gaussians, as signed roots, at unit length.
    """
    data = np.load(Path(folder) / "omniglot28.npz")
    chosen = data["y"] < 500
    images = gaussian_filter(data["X"][chosen].reshape(-1, 28, 28) / np.float32(255), (0, 1, 1))
    y, drawer = data["y"][chosen].astype(np.intp), data["drawer"][chosen]
    train, random = drawer <= 15, np.random.default_rng(0)
    patches = sliding_window_view(images, (10, 10), (1, 2))[:, ::2, ::2].reshape(len(y), 100, 100)
    sample = random.choice(np.flatnonzero(train), 600, replace=False)
    axes = PCA(30, random_state=0).fit(patches[sample].reshape(-1, 100))
    places = np.indices((10, 10), np.float32).reshape(2, 100).T / 9 - 0.5

    def described(image):
        return np.hstack([(image - axes.mean_) @ axes.components_.T, places], dtype=float)

    mixture = GaussianMixture(128, covariance_type="diag", reg_covar=1e-4, tol=0.02, random_state=0)
    mixture.fit(np.vstack([described(image) for image in patches[sample]]))
    means, variances, weights = mixture.means_, mixture.covariances_, mixture.weights_[:, None]
    X = np.empty((len(y), 8192), np.float32)
    for row, points in zip(X, map(described, patches), strict=True):
        shares = mixture.predict_proba(points).T
        mass, first = shares.sum(axis=1, keepdims=True), shares @ points
        second = shares @ points**2 - 2 * means * first + mass * means**2
        row[:4096] = ((first - mass * means) / np.sqrt(variances * weights)).ravel()
        row[4096:] = ((second / variances - mass) / np.sqrt(2 * weights)).ravel()
    X = normalize(np.sign(X) * np.sqrt(abs(X)))
    # Subnormal numbers, from Gaussians that are far from every patch, would slow every solver.
    X[abs(X) < 1e-10] = 0
    return Split(X[train], y[train], X[~train], y[~train], drawer[train] > 12)


def gaussian_classes(classes, correlation, features=250):
    """Ten centred rows a class. The means are random signs in a fifth of the features.

    Features i and j of the noise have correlation ``correlation ** abs(i - j)``, and its standard
    deviation is a third of the mean distance between the class means.
    """
    rng = np.random.default_rng(0)
    means = np.zeros((classes, features))
    means[:, : features // 5] = rng.choice([-1, 1], (classes, features // 5))
    y = np.repeat(np.arange(classes), 10)
    index = np.arange(features)
    root = np.linalg.cholesky(correlation ** abs(index[:, None] - index))
    X = means[y] + pdist(means).mean() / 3 * rng.normal(size=(len(y), features)) @ root.T
    return (X - X.mean(axis=0)).astype(np.float32), y


def clinc(folder, embed=None):
    """CLINC150's training and validation rows against its test rows, as TF-IDF or `embed(text)`."""
    table = pd.read_csv(Path(folder) / "clinc150.csv.gz")
    test, y = (table["split"] == "test").to_numpy(), pd.factorize(table["label"])[0]
    if embed is None:
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
        X = words.fit(table["text"][~test]).transform(table["text"])
    else:
        X = embed(table["text"].tolist())
    return Split(X[~test], y[~test], X[test], y[test], (table["split"] == "val").to_numpy()[~test])


def multi_label(folder, name):
    data = np.load(Path(folder) / f"{name}.npz")
    X, X_test = (sparse.csr_array(data[key], dtype=np.float32) for key in ("X_train", "X_test"))
    return Split(X, data["y_train"], X_test, data["y_test"])


def multi_output(folder, name):
    """A random quarter of the rows is the test set. Features and targets are standardised."""
    data = np.load(Path(folder) / f"{name}.npz")
    X, X_test, y, y_test = train_test_split(
        data["X"].astype(float), data["y"].astype(float), random_state=0
    )
    features, targets = StandardScaler().fit(X), StandardScaler().fit(y)
    return Split(
        *(
            s.transform(a)
            for s, a in zip([features, targets] * 2, (X, y, X_test, y_test), strict=True)
        )
    )


def school(folder):
    """One target for each school, observed only for its pupils; a quarter of each are test rows."""
    data = np.load(Path(folder) / "school.npz")
    task = data["task"]
    y = np.full((len(task), task.max() + 1), np.nan)
    y[np.arange(len(task)), task] = data["y"].ravel()
    X, X_test, y, y_test = train_test_split(
        data["X"][:, :-1].astype(float), y, stratify=task, random_state=0
    )
    features = StandardScaler().fit(X)
    return Split(features.transform(X), y, features.transform(X_test), y_test)
