"""scikit-learn's k-means, Nystroem features and dictionaries, trained as what they are.

Each stage here reads a fitted step as a word map, and writes the trained words into a copy of that
step. So the user gets back their own class, whose outputs mean what they did.
"""

import warnings
from abc import abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.decomposition import DictionaryLearning, MiniBatchDictionaryLearning
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.validation import validate_data

from jointfit.maps.words import Distances, KernelFeatures, SparseCodes, WordMap
from jointfit.rows import Column, Rows
from jointfit.stages.base import Stage, Traits
from jointfit.stages.fit import Context
from jointfit.stages.foreign import nystroem_gamma, weight_argument
from jointfit.stages.words.coder import CODES
from jointfit.stages.words.units import UnitWords, Words, WordsFit


class UserWords(Stage):
    """Trains the words of `step`, which is unfitted."""

    n_components = None
    _unit_type: type[Words] = Words

    def __init__(self, step: Any) -> None:
        self.step = step

    @property
    def _traits(self) -> Traits:
        return CODES._replace(in_place=True, on_device=False, countable=False)

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "UserFit":
        return UserFit.of(self, rows, inputs, context)

    def _first_words(self, rows: Rows, inputs: Column, seed: int) -> Any:
        index = rows.bounded(inputs, seed)
        # The sequential fit has given its warnings already.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            weights = weight_argument(self.step, rows.weights(index))
            return clone(self.step).fit(rows.collect(inputs, index), **weights)

    def _fitted(self, fit: Any, X: Any, width: int) -> Any:
        step = copy(fit.source)
        validate_data(step, X, skip_check_array=True)
        self._write(step, fit.coder)
        return step

    @abstractmethod
    def _read(self, step: Any) -> WordMap:
        """Return the map that the fitted step's `transform` computes."""

    @abstractmethod
    def _write(self, step: Any, coder: Any) -> None:
        """Replace the step's words, and all that follows from them alone."""


@dataclass(frozen=True, eq=False)
class UserFit(WordsFit):
    """It resumes from the user's fitted step, its `source`."""

    source: Any = None

    def resumed(self, model: Any) -> Self:
        return replace(self, coder=self.stage._read(model), source=model)


def _centred(words: Any) -> tuple[np.ndarray, np.ndarray]:
    words = words.toarray() if sparse.issparse(words) else words
    origin = words.mean(axis=0).astype(np.float64)
    return words - origin, origin


class KMeansStage(UserWords):
    def _read(self, step: Any) -> Distances:
        return Distances(*_centred(step.cluster_centers_))

    def _write(self, step: Any, coder: Distances) -> None:
        step.cluster_centers_ = (coder.words + coder.origin).astype(
            step.cluster_centers_.dtype, "C"
        )

    def _describe_rows(self, step: Any, X: Any, weight: np.ndarray | None) -> None:
        if hasattr(step, "labels_"):
            step.labels_, step.inertia_ = step.predict(X), -step.score(X, sample_weight=weight)


class NystroemStage(UserWords):
    def _read(self, step: Any) -> KernelFeatures:
        return KernelFeatures(*_centred(step.components_), nystroem_gamma(step))

    def _write(self, step: Any, coder: KernelFeatures) -> None:
        dtype = step.normalization_.dtype
        step.components_ = (coder.words + coder.origin).astype(dtype)
        kernel = rbf_kernel(step.components_.astype(np.float64), gamma=coder.gamma)
        values, axes = np.linalg.eigh(kernel)
        # Directions that the step's dtype cannot resolve would be rounding error, magnified.
        floor = max(np.finfo(dtype).eps, 1e-12)
        step.normalization_ = (axes / np.sqrt(np.maximum(values, floor)) @ axes.T).astype(dtype)


class DictionaryStage(UserWords):
    _unit_type = UnitWords

    def _read(self, step: Any) -> SparseCodes:
        words, most = step.components_.astype(np.float64), None
        alpha = step.alpha if step.transform_alpha is None else step.transform_alpha
        if step.transform_algorithm == "omp":
            default = min(max(words.shape[1] // 10, 1), len(words))
            alpha, most = 0.0, step.transform_n_nonzero_coefs or default
        return SparseCodes(
            words,
            np.zeros(words.shape[1]),
            float(alpha),
            signed=not step.positive_code,
            most=most,
            orthogonal=step.transform_algorithm == "threshold",
            split=step.split_sign,
        )

    def _write(self, step: Any, coder: SparseCodes) -> None:
        step.components_ = coder.words.astype(step.components_.dtype)


def words_stage(step: Any) -> UserWords | None:
    """Return the stage that trains a step, if there is one. A subclass may transform in any way."""
    if type(step) in (KMeans, MiniBatchKMeans):
        return KMeansStage(step)
    if type(step) is Nystroem and step.kernel == "rbf":
        return NystroemStage(step)
    is_dictionary = type(step) in (DictionaryLearning, MiniBatchDictionaryLearning)
    # Least-angle codes are the solution of no problem that could be differentiated.
    return DictionaryStage(step) if is_dictionary and step.transform_algorithm != "lars" else None
