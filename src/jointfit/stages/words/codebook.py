"""The stage that codes each row by a dictionary of words."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from jointfit.maps.words import Assignments, NearestWord, SparseCodes, WordMap
from jointfit.rows import Column, Rows
from jointfit.stages.base import Traits, check_number
from jointfit.stages.fit import Context
from jointfit.stages.words.coder import CODES, Coder
from jointfit.stages.words.starts import k_means, learn_dictionary
from jointfit.stages.words.units import SoftWords, UnitWords, Words, WordsFit

UNIT_TYPES = {"soft": SoftWords, "hard": Words, "sparse": UnitWords}
OUTPUTS = {"soft": "shares", "hard": "one-hot", "sparse": "codes"}
SAMPLE_ROWS, ROWS_PER_WORD = 10_000, 100
# gamma, times the mean squared distance to the nearest word.
SHARPNESS = {"soft": 4.0, "hard": 2.0}
# alpha, over the root mean square of the rows' lengths.
PENALTY = 0.1


class Codebook(Coder):
    """One value for each of `n_words` learned words: how much of that word a row is.

    Fitted alone it needs no `y`, and is k-means or dictionary learning. Inside a chain that is
    the start, and the words then learn from the chain's loss. Scale columns that are in different
    units first; `Pooled` does so itself.

    Parameters
    ----------
    n_words : int
    coding : {"soft", "hard", "sparse"}, default="soft"
        "soft" is ``softmax(-gamma_ * ||x - word||^2)``. "hard" is 1 for the nearest word and 0 for
        the others. "sparse" is the ``a >= 0`` that minimises
        ``||x - a @ words_||^2 / 2 + alpha_ * sum(a)``, for words of length one.
    alpha : float or "auto", default="auto"
        The penalty of sparse codes. "auto" is a tenth of the typical length of a row.
    random_state : int, RandomState instance or None, default=None

    Attributes
    ----------
    words_ : ndarray of shape (n_words, n_features)
    gamma_ : float
        For soft coding.
    alpha_ : float
        For sparse coding.
    n_components_ : int
    """

    _matrices, _input_axis = ("words",), 1

    def __init__(
        self,
        n_words: int,
        *,
        coding: str = "soft",
        alpha: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_words = n_words
        self.coding = coding
        self.alpha = alpha
        self.random_state = random_state

    @property
    def _width(self) -> int:
        return self.n_words

    @property
    def _traits(self) -> Traits:
        return CODES._replace(output=OUTPUTS[self.coding], pools=True)

    @property
    def _unit_type(self) -> type[Words]:
        return UNIT_TYPES[self.coding]

    def _check_parameters(self) -> None:
        check_number(self, "n_words", Integral, 1)
        check_number(self, "alpha", Real, 0, also="auto", strict=True)
        if not (isinstance(self.coding, str) and self.coding in UNIT_TYPES):
            raise ValueError(f"coding must be one of {list(UNIT_TYPES)}; got {self.coding!r}.")

    def _prepare(self, rows: Rows, inputs: Column, surrogate: Column, context: Context) -> WordsFit:
        return WordsFit.of(self, rows, inputs, context)

    def _first_words(self, rows: Rows, inputs: Column, seed: int) -> WordMap:
        size = min(max(SAMPLE_ROWS, ROWS_PER_WORD * self.n_words), rows.most_sampled(inputs))
        index = rows.sample(size, seed)
        X, weight = rows.collect(inputs, index), rows.weights(index)
        words, distance = k_means(X, weight, self.n_words, seed)
        origin = np.zeros(X.shape[1])
        if self.coding == "sparse":
            length = np.sqrt(np.sum(weight @ (X * X)) / weight.sum()) or 1.0
            alpha = float(PENALTY * length if self.alpha == "auto" else self.alpha)
            words = learn_dictionary(X, weight, SparseCodes(words, origin, alpha))
            return SparseCodes(words, origin, alpha)
        # Words far from zero would lose their digits. Otherwise no origin need be stored.
        centre = words.mean(axis=0)
        if isinstance(X, np.ndarray) and centre @ centre > words.var(axis=0).sum():
            origin = centre.astype(X.dtype).astype(np.float64)
        kind = NearestWord if self.coding == "hard" else Assignments
        return kind(words - origin, origin, float(SHARPNESS[self.coding] / distance))

    def _describe(self, fit: Any) -> None:
        self.words_ = fit.model.words + fit.model.origin
        for stale in ("gamma_", "alpha_"):
            self.__dict__.pop(stale, None)
        if self.coding == "soft":
            self.gamma_ = fit.model.gamma
        elif self.coding == "sparse":
            self.alpha_ = fit.model.alpha

    def _count_parameters(self) -> int:
        return int(self.words_.size)

    def _summary(self) -> str:
        return f" with {self.n_words} {self.coding} words"
