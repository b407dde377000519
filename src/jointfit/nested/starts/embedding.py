"""First coordinates from another method's embedding."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import check_array

from jointfit.data import Data
from jointfit.nested.chain import Chain
from jointfit.rows import Rows, features_of, to_host
from jointfit.stages.base import Traits

LEAST_TSNE_ROWS = 200
MOST_TSNE_ROWS = 2000
# Lower than usual: a decoder needs each row's nearest neighbours kept in order, not tight clusters.
PERPLEXITY = 12


class Embedding(NamedTuple):
    """First coordinates that their layer has yet to choose its "auto" parameters for."""

    values: np.ndarray


def check_init(init: Any) -> None:
    is_name = isinstance(init, str) and init in ("auto", "random")
    if not is_name and (isinstance(init, type) or not hasattr(init, "fit_transform")):
        raise ValueError(
            f"init must be 'auto', 'random' or an instance with fit_transform, such as TSNE(); "
            f"got {init!r}."
        )


def embedded_layer(chain: Chain, output_step: str | None) -> int:
    """Return the layer that `output_step` belongs to, or else the last of the narrowest."""
    layers = range(len(chain.layers))
    for k in layers:
        if output_step in [step.name for step in (chain.layers[k].step, *chain.layers[k].passes)]:
            return k
    if output_step is not None or not layers:
        raise ValueError(
            "init gives first coordinates to output_step, which must be a trained step before the "
            f"last. Choose from {[layer.step.name for layer in chain.layers]}, or use init='auto'."
        )
    return min(reversed(layers), key=lambda k: declared_width(chain, k) or np.inf)


def declared_width(chain: Chain, k: int) -> int | None:
    layer = chain.layers[k]
    width = getattr(layer.step.estimator, "n_components", layer.stage._width)
    return int(width) if isinstance(width, Integral) else None


def embed(init: Any, data: Data, seed: int, *, supervised: bool) -> np.ndarray:
    """Return a copy of `init`'s embedding of the rows, centred and with unit mean variance."""
    twin, data = clone(init, safe=False), data.in_memory()
    if getattr(twin, "random_state", 0) is None:
        twin.random_state = seed
    Z = twin.fit_transform(data.X, data.y) if supervised else twin.fit_transform(data.X)
    return _standardised(check_array(Z.toarray() if sparse.issparse(Z) else Z, input_name="init"))


def check_embedding(Z: np.ndarray, n_rows: int, width: int) -> np.ndarray:
    if Z.shape != (n_rows, width):
        raise ValueError(
            f"init gave an embedding of shape {Z.shape}, but there are {n_rows} training rows and "
            f"{width} outputs. Give init and this step the same n_components."
        )
    return Z


def suits_tsne(chain: Chain, head: Traits, k: int, n_rows: int) -> bool:
    """Whether an autoencoder's code is a map that its encoder and decoder could bend to."""
    is_curved = all(
        one.reads_distances and one.chain_rule for one in (chain.layers[k].stage._traits, head)
    )
    return is_curved and declared_width(chain, k) == 2 and n_rows >= LEAST_TSNE_ROWS


def tsne_start(X: Any, seed: int) -> np.ndarray:
    """Map a sample by a brief t-SNE, and put each other row where its nearest sampled row is."""
    rows = X if isinstance(X, Rows) else Rows(check_array(X, accept_sparse="csr"))
    index = rows.sample(MOST_TSNE_ROWS, seed)
    sample = rows.collect(features_of, index)
    is_flat = rows.is_sparse or rows.n_features < 2
    tsne = TSNE(
        perplexity=PERPLEXITY, max_iter=500, init="random" if is_flat else "pca", random_state=seed
    )
    nearest = rows.collect(lambda block: pairwise_distances_argmin(to_host(block.X), sample))
    return _standardised(tsne.fit_transform(sample)[nearest])


def _standardised(Z: np.ndarray) -> np.ndarray:
    Z = Z - Z.mean(axis=0, dtype=np.float64)
    return Z / (np.sqrt(np.mean(Z * Z)) or 1.0)
