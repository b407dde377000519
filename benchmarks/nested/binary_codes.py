"""Binary autoencoders on SIFT descriptors beside ITQ. Times are CPU seconds on one thread."""

from pathlib import Path
from time import process_time

import click
import faiss
import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

from jointfit import JointAutoencoder
from jointfit.codes import neighbor_precision, pack_bits
from jointfit.stages import Binary, Linear


def textbook_itq(X, n_bits, seed):
    pca = PCA(n_bits, svd_solver="full").fit(X)
    V = pca.transform(X)
    R = np.linalg.qr(np.random.default_rng(seed).standard_normal((n_bits, n_bits)))[0]
    for _ in range(50):
        left, _, right = np.linalg.svd(V.T @ np.sign(V @ R))
        R = left @ right
    return with_decoder(lambda rows: pca.transform(rows) @ R > 0, X)


def faiss_itq(X, n_bits, seed):
    itq = faiss.ITQTransform(X.shape[1], n_bits, True)
    itq.train(X)
    return with_decoder(lambda rows: itq.apply(rows) > 0, X)


def with_decoder(encode, X):
    decoder = LinearRegression().fit(encode(X), X)
    return FunctionTransformer(encode, decoder.predict)


def autoencoder(X, n_bits, seed):
    return JointAutoencoder([Binary(n_bits), Linear()], random_state=seed).fit(X)


def check_faiss_reads(codes):
    index = faiss.IndexBinaryFlat(codes.shape[1])
    index.add(pack_bits(codes))
    distances, found = index.search(pack_bits(codes[:10]), 5)
    assert np.array_equal(distances, np.sum(codes[:10, None] != codes[found], axis=2))


def measure(method, X, queries, n_bits, seed):
    """Return the unexplained variance and the precision at 50, both in %, and the seconds."""
    began = process_time()
    model = method(X, n_bits, seed)
    seconds = process_time() - began
    check_faiss_reads(codes := model.transform(queries))
    error = np.sum((model.inverse_transform(codes) - queries) ** 2)
    error /= np.sum((queries - X.mean(axis=0)) ** 2)
    return 100 * error, 100 * neighbor_precision(model, queries, database=X), seconds


@click.command(help=__doc__)
@click.argument("folder", type=Path)
def main(folder):
    X = np.load(folder / "sift5k.npz")["X"].astype(np.float32)
    splits = list(KFold(5, shuffle=True, random_state=0).split(X))
    for n_bits in (16, 32):
        for method in (autoencoder, textbook_itq, faiss_itq):
            with threadpool_limits(1):
                found = np.array(
                    [measure(method, X[a], X[b], n_bits, i) for i, (a, b) in enumerate(splits)]
                )
            if method is autoencoder:
                own = found
            wins = np.sum(own[:, 0] < found[:, 0]), np.sum(own[:, 1] > found[:, 1])
            print(
                "{} bits, {:<13} error {:.2f}, precision {:.2f}, {:.2f} s; "
                "splits in which the autoencoder is better: {}, {}".format(
                    n_bits, method.__name__, *found.mean(axis=0), *wins
                ),
                flush=True,
            )


if __name__ == "__main__":
    main()
