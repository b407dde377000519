"""Consecutive stages with no coordinates between them, differentiated by the chain rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from array_api_compat import array_namespace

from jointfit.losses import Loss
from jointfit.maps import Affine, Composed, GaussianBasis, GaussianNetwork, Linearization
from jointfit.rows import Array, cast


class Unit(NamedTuple):
    """One stage as the chain rule sees it: ``after(readout(basis(x)))``, where `readout` trains.

    `ridge` has an entry for each row of the readout's weights, and `mask` for each weight.
    """

    basis: GaussianBasis | None
    readout: Affine
    ridge: np.ndarray
    mask: np.ndarray | None = None
    after: Composed = Composed(())


class Visit(NamedTuple):
    """What the forward pass leaves at one unit for the backward pass."""

    inputs: Array
    features: Array
    after: Linearization


@dataclass(frozen=True, eq=False)
class Span:
    """``mean(loss(units(features), targets)) + sum(ridge * W^2) / 2`` as a function of a vector.

    The vector `theta` holds each unit's weights W, with its bias as one more row. The first unit
    is handed its features less `origin`, so that they can be cached.
    """

    units: tuple[Unit, ...]
    loss: Loss
    origin: np.ndarray
    ridge: np.ndarray

    @classmethod
    def of(cls, units: list[Unit], loss: Loss, origin: np.ndarray) -> Self:
        ridges = [np.repeat([*unit.ridge, 0], len(unit.readout.bias)) for unit in units]
        return cls(tuple(units), loss, origin, np.concatenate(ridges))

    def theta(self) -> np.ndarray:
        """Return the parameters that the units came with."""
        parts = [np.vstack([unit.readout.weight, unit.readout.intercept]) for unit in self.units]
        parts[0][-1] += self.origin @ parts[0][:-1]
        return np.concatenate([part.ravel() for part in parts])

    def split(self, theta: np.ndarray) -> list[np.ndarray]:
        """Return views of `theta`, one matrix for each unit."""
        shapes = [(len(unit.ridge) + 1, len(unit.readout.bias)) for unit in self.units]
        cuts = pairwise(np.cumsum([0, *(rows * width for rows, width in shapes)]))
        return [theta[a:b].reshape(shape) for (a, b), shape in zip(cuts, shapes, strict=True)]

    def readouts(self, theta: np.ndarray) -> list[Affine]:
        parts = self.split(theta.astype(np.float64))
        origins = [self.origin, *(np.zeros(len(part) - 1) for part in parts[1:])]
        return [Affine(P[:-1], P[-1], origin) for P, origin in zip(parts, origins, strict=True)]

    def forward(self, theta: np.ndarray, features: Array) -> list[Visit]:
        visits: list[Visit] = []
        X = features
        for unit, P in zip(self.units, self.split(theta), strict=True):
            A = unit.basis(X) if visits and unit.basis else X
            scores = A @ cast(P[:-1], A)
            scores += cast(P[-1], A)
            visits.append(Visit(X, A, unit.after.linearize(scores)))
            X = visits[-1].after.output
        return visits

    def backward(self, theta: np.ndarray, visits: list[Visit], pull: Array) -> Iterator[Array]:
        """Carry a pull on the outputs back, and yield it at each readout from the last on."""
        for unit, P, visit in reversed([*zip(self.units, self.split(theta), visits, strict=True)]):
            pull = visit.after.pull(pull)
            yield pull
            if visit is visits[0]:
                return
            if unit.basis is None:
                pull = pull @ cast(P[:-1], pull).T
            else:
                readout = Affine(P[:-1], P[-1], np.zeros(len(P) - 1))
                pull = GaussianNetwork(unit.basis, readout).linearize(visit.inputs).pull(pull)

    def sums(
        self, theta: np.ndarray, features: Array, targets: Array, weight: Array
    ) -> tuple[float, Array]:
        """Return these rows' weighted sum of losses, and its gradient. The ridge is left out."""
        visits = self.forward(theta, features)
        scores = visits[-1].after.output
        xp = array_namespace(scores)
        weight = xp.astype(weight, scores.dtype, copy=False)
        value, residual = self.loss.residuals(scores, targets, weight)
        ones, parts = xp.ones_like(weight), []
        for visit, pull in zip(visits[::-1], self.backward(theta, visits, residual), strict=True):
            parts += [ones @ pull, xp.reshape(visit.features.T @ pull, (-1,))]
        return value, xp.concat(parts[::-1])
