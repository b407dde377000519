"""The nested autoencoder."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array

from jointfit.data import Data
from jointfit.estimators.base import JointModel
from jointfit.estimators.docstrings import SHARED_ATTRIBUTES, SHARED_PARAMETERS
from jointfit.nested.adapters.forward import on_block, run_pipeline
from jointfit.nested.targets import squared_task
from jointfit.rows import Place, Rows, check_weights, fetched, map_rows, place_of, settled
from jointfit.rows.shapes import row_shape
from jointfit.rows.summaries import column_moments, dense_features
from jointfit.search.chains.training import Training
from jointfit.stages.ridge import mean_error
from jointfit.steps import Step
from jointfit.tasks import Reconstruction, Regression

# Reconstructions are dense, so sparse rows are compared with them in dense form.
MOST_DENSE_TARGETS = 2**28


class JointAutoencoder(JointModel):
    __doc__ = f"""A chain of steps that reproduces its input through a narrow code.

    It minimises the squared error of the reconstruction, in the units of X. The steps up to
    `output_step` are the encoder, and the rest are the decoder. With ``mu=1`` this is
    dimensionality reduction by unsupervised regression.

    Parameters
    ----------
    {SHARED_PARAMETERS}

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The training rows' own coordinates. Rows that had none, such as the validation rows, have
        their `transform`.
    {SHARED_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from jointfit.stages import RBF
    >>> X = load_iris().data
    >>> model = JointAutoencoder([RBF(2), RBF()], random_state=0).fit(X)
    >>> model.inverse_transform(model.transform(X)).shape
    (150, 4)
    """

    def _task(self, data: Data, last: Step) -> Regression:
        return squared_task(Reconstruction, data, False, last)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train the encoder and the decoder together.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Finite numbers.
        y, y_val : ignored
        sample_weight : array-like of shape (n_samples,), optional
        groups : array-like of shape (n_samples,), optional
            Goes to `cv`. Without `cv`, whole groups are set aside for validation.
        X_val, sample_weight_val : optional
            Validation rows, in place of a split of X. They are never trained on.

        Returns
        -------
        self
        """
        if self.steps is None and row_shape(X):
            raise ValueError("An autoencoder reads a matrix. Pass X.reshape(len(X), -1).")
        X, X_val = settled(self._as_matrix(X)), settled(self._as_matrix(X_val))
        return super().fit(
            X,
            self._as_targets(X, "X"),
            sample_weight,
            groups=groups,
            X_val=X_val,
            y_val=None if X_val is None else self._as_targets(X_val, "X_val"),
            sample_weight_val=sample_weight_val,
        )

    def _as_targets(self, X: Any, name: str) -> Any:
        if place_of(X) is not Place.MEMORY:
            return X
        dtypes = [np.float64, np.float32]
        X = check_array(X, accept_sparse="csr", dtype=dtypes, input_name=name, estimator=self)
        if not sparse.issparse(X):
            return X
        if X.shape[0] * X.shape[1] > MOST_DENSE_TARGETS:
            raise ValueError(
                f"Reconstructions are dense, and those of a sparse {name} of shape {X.shape} are "
                "too large. Reduce it first: make_pipeline(TruncatedSVD(256), JointAutoencoder())."
            )
        return X.toarray()

    def _adopt(self, training: Training, X: Any, given: Data) -> None:
        super()._adopt(training, X, given)
        encoder = self._through_output()
        self.embedding_ = np.array(fetched(run_pipeline(encoder, "transform", X, self.n_jobs)))
        if (own := training.coordinates_of(encoder.steps[-1][0])) is not None:
            self.embedding_[given.weighted_rows[training.trained_rows]] = own

    def inverse_transform(self, Z: Any) -> np.ndarray:
        """Decode what `transform` returns, of shape (n_samples, n_components)."""
        first = len(self._through_output()) if len(self._steps) > 1 or self.output_step else 0
        decoder, last = self._pipeline()[first:], self._steps[-1].estimator
        if place_of(Z := settled(Z)) is Place.MEMORY:
            Z = check_array(Z, accept_sparse="csr", input_name="Z")
        if not decoder.steps:  # the last step is the output step, and so its own decoder
            decode = getattr(last, "_decoder", getattr(last, "inverse_transform", None))
            return Z if decode is None else map_rows(decode, Z, self.n_jobs)
        return run_pipeline(decoder, "predict", Z, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """Return the reconstructions of X."""
        return super().predict(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the share of the variance of X that the reconstructions explain."""
        if place_of(X := settled(self._as_matrix(X))) is not Place.MEMORY:
            weight = check_weights(sample_weight, X.shape[0])
            return self._score_in_place(Rows(X, None, weight, n_jobs=self.n_jobs))
        return r2_score(
            self._as_targets(X, "X"),
            self.predict(X),
            sample_weight=sample_weight,
            multioutput="variance_weighted",
        )

    def _score_in_place(self, rows: Rows) -> float:
        reconstruct = on_block(self._pipeline(), "predict")
        error = mean_error(rows, lambda block: reconstruct(block.raw), dense_features)
        variance = column_moments(rows)[2].sum()
        return float(1 - error / variance) if variance else float(error == 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = False
        return tags
