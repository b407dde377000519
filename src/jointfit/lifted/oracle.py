"""The trace norm's oracle: the top singular pairs of the gradient, by products alone."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from jointfit.lifted.covariance import whitener
from jointfit.lifted.gradient import Gradient, gradient, is_cheap
from jointfit.lifted.low_rank import LowRank
from jointfit.lifted.problem import Problem

# A dense gradient with a side this short has a Gram matrix that is quicker than Lanczos.
SHORT_SIDE = 512
MOST_LANCZOS_STEPS = 100


class Candidates(NamedTuple):
    """Orthonormal atoms, best first, with ``scores[j] = -left[:, j] @ G @ right[:, j]``."""

    left: np.ndarray
    scores: np.ndarray
    right: np.ndarray

    def first(self, count: int) -> "Candidates":
        return Candidates(self.left[:, :count], self.scores[:count], self.right[:, :count])


class Oracle:
    """Finds atoms, starting each search from the vectors that scored well in the last.

    Attributes
    ----------
    G : Gradient or None
        The gradient of the last `look`, until its candidates are taken.
    """

    def __init__(self, shape: tuple[int, int], seed: int) -> None:
        self.G: Gradient | None = None
        self.candidates = Candidates(np.zeros((shape[0], 0)), np.zeros(0), np.zeros((shape[1], 0)))
        self._probes = self.candidates.right
        self._place: tuple[Problem | None, LowRank | None] = None, None
        self._random = np.random.default_rng(seed)

    def can_form(self, problem: Problem, rank: int) -> bool:
        """Whether a certificate at this rank is cheapest from G as a matrix and its Gram matrix."""
        return min(problem.shape) <= max(SHORT_SIDE, 2 * rank) and is_cheap(problem, rank + 16, 24)

    def form(self, problem: Problem, point: LowRank, dense: bool) -> None:
        """Set G to the gradient at `point`, unless it is that already."""
        if self.G is None or self._place[0] is not problem or self._place[1] is not point:
            self.G, self._place = gradient(problem, point, dense), (problem, point)

    def look(self, problem: Problem, point: LowRank, count: int, thorough: bool) -> float:
        """Find `count` candidates at `point`, and return the best score."""
        # A thorough look is followed by the many products of a certificate.
        self.form(problem, point, is_cheap(problem, point.rank + count, 24 if thorough else 4))
        assert self.G is not None
        dense = isinstance(self.G, np.ndarray)
        # Some probes are always new, in case the old ones miss a direction altogether.
        known = self._probes[:, : count * 7 // 8]
        iterations = 4 if dense or point.rank == 0 else 1 + thorough
        probes = self._with_random(known, count - known.shape[1])
        self.candidates = best_atoms(self.G, point, probes, iterations)
        self._probes = self.candidates.right
        return float(self.candidates.scores.max(initial=0))

    def take(self, count: int) -> Candidates:
        """Return the best `count` candidates and let the rest go: the point is about to move."""
        taken, self.candidates = self.candidates.first(count), self.candidates.first(0)
        self.G, self._place, self._probes = None, (None, None), self._probes[:, count:]
        return taken

    def largest(self) -> float:
        """Return the largest singular value of G, to rounding, after a look at W = 0."""
        assert self.G is not None
        accuracy = np.finfo(self.G.dtype).eps ** 0.5
        return lanczos(self.G, self._with_random(self._probes[:, :4], 2), 1, accuracy)[0]

    def norms(self, point: LowRank, accuracy: float) -> tuple[float, float]:
        """Return upper bounds on the spectral and the Frobenius norm of G."""
        G = self.G
        assert G is not None
        start = self._with_random(np.hstack([point.right, self._probes[:, :16]]), 2)
        if isinstance(G, np.ndarray) and min(G.shape) <= max(SHORT_SIDE, 2 * start.shape[1]):
            spectral = exact_norm(G)
        else:
            _, spectral, vectors = lanczos(G, start, point.rank + 1, accuracy)
            self._probes = _singular_pairs(outside(vectors, point.right))[0]
        if isinstance(G, np.ndarray):
            return spectral, float(np.linalg.norm(G))
        return spectral, spectral * min(G.shape) ** 0.5

    def _with_random(self, known: np.ndarray, extra: int) -> np.ndarray:
        return np.hstack([known, self._random.normal(size=(len(known), extra)) / len(known) ** 0.5])


def best_atoms(G: Gradient, point: LowRank, probes: np.ndarray, iterations: int) -> Candidates:
    """Return the best atoms outside the subspaces of `point`, by block power iterations."""
    count, left = probes.shape[1], point.left.astype(G.dtype)
    if isinstance(G, np.ndarray) and min(G.shape) - point.rank <= 4 * count:
        # With so many probes, a Gram matrix gives the exact answer for less.
        return exact_atoms(G, point, count)
    probes = outside(probes, point.right)
    for _ in range(iterations):
        images = outside(G @ probes.astype(G.dtype), left).astype(G.dtype, copy=False)
        turn = whitener(_gram(images), _resolution(images))
        back = outside((G.T @ images) @ turn, point.right)
        probes, scores, rotation = _singular_pairs(back)
    return Candidates(images @ (-turn @ rotation).astype(G.dtype), scores, probes)


def exact_atoms(G: np.ndarray, point: LowRank, count: int) -> Candidates:
    """The same, from the Gram matrix of G's short side."""
    left, right = point.left.astype(G.dtype), point.right.astype(G.dtype)
    if G.shape[0] < G.shape[1]:
        right, scores, left = _pairs_outside(G.T, right, left, count)
    else:
        left, scores, right = _pairs_outside(G, left, right, count)
    return Candidates(-left, scores, right)


def atoms_along(images: np.ndarray, probes: np.ndarray, point: LowRank) -> Candidates:
    """Return the best atoms in the span of orthonormal `probes`, from ``images = G @ probes``."""
    left, scores, rotation = _singular_pairs(outside(images, point.left))
    return Candidates(-left, scores, probes @ rotation)


def _pairs_outside(
    tall: np.ndarray, left: np.ndarray, right: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the top singular triplets of `tall` outside the spans of `left` and `right`."""
    rest = np.linalg.qr(right, mode="complete")[0][:, right.shape[1] :]
    beyond = outside(tall @ rest, left) if right.size else tall
    found, scores, rotation = _singular_pairs(beyond, count)
    return found, scores, rest @ rotation


def exact_norm(G: np.ndarray) -> float:
    """Return the largest singular value of a matrix with a short side."""
    size = np.abs(G).max() or 1.0
    tall = (G if G.shape[0] >= G.shape[1] else G.T) / size
    last = tall.shape[1] - 1
    square = eigh(tall.T @ tall, eigvals_only=True, subset_by_index=(last, last))[0]
    return float(size) * float(square) ** 0.5


def lanczos(
    G: Gradient, start: np.ndarray, leading: int, accuracy: float
) -> tuple[float, float, np.ndarray]:
    """Return G's largest singular value from below and from above, and its top right vectors.

    Near the optimum as many singular values as the rank lie close together, so single-vector
    methods converge slowly and can miss a larger one. This is block Lanczos with thick restarts,
    from the columns of `start`. It bounds each of the `leading` Ritz values by its residual, and
    stops when no bound exceeds the largest value by more than the relative `accuracy`.
    """
    fresh = _orthonormal(start)
    width = fresh.shape[1]
    basis = image = np.zeros((G.shape[1], 0))
    for step in range(MOST_LANCZOS_STEPS):
        basis = np.hstack([basis, fresh])
        image = np.hstack([image, G.T @ (G @ fresh.astype(G.dtype)).astype(G.dtype)])
        squares, rotation = np.linalg.eigh(basis.T @ image)
        squares, rotation = squares[::-1][: 2 * width], rotation[:, ::-1][:, : 2 * width]
        basis, image = basis @ rotation, image @ rotation
        residual = image[:, :width] - basis[:, :width] * squares[:width]
        bound = np.max((squares[:width] + np.linalg.norm(residual, axis=0))[:leading])
        if step >= 2 and bound <= squares[0] * (1 + accuracy) ** 2:
            break
        fresh = outside(_orthonormal(outside(residual, basis)), basis)
        # What a second projection shortens was rounding error inside the basis.
        fresh = _orthonormal(fresh[:, np.linalg.norm(fresh, axis=0) > 0.5])
        if fresh.shape[1] == 0:
            break
    return abs(float(squares[0])) ** 0.5, abs(float(bound)) ** 0.5, basis[:, :width]


def outside(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    inside = basis @ (basis.T @ vectors)
    return np.subtract(vectors, inside, out=inside)


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return vectors @ whitener(vectors.T @ vectors, 1e-12)


def _gram(tall: np.ndarray) -> np.ndarray:
    return (tall.T @ tall).astype(np.float64, copy=False)


def _resolution(tall: np.ndarray) -> float:
    """Return the least share of the largest eigenvalue that the Gram matrix of `tall` resolves."""
    return 32 * float(np.finfo(tall.dtype).eps)


def _singular_pairs(
    tall: np.ndarray, count: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the top of the thin SVD, without the values that the Gram matrix cannot resolve."""
    squares, right = np.linalg.eigh(_gram(tall))
    order = np.flatnonzero(squares > _resolution(tall) * squares.max(initial=0))[::-1][:count]
    values, right = np.sqrt(squares[order]), right[:, order]
    return tall @ (right / values).astype(tall.dtype), values, right
