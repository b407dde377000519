"""From a chain's fitted steps to the integer net that stands in for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, takewhile
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.utils import check_array

from jointfit.export.lowering.own import coded_map
from jointfit.export.tree_maps import TREES, tree_maps
from jointfit.features.scaler import AS_IS, GAP, SCALED, SCALERS, CoarseScaler, line_of
from jointfit.graph.quantized import Quantized
from jointfit.integer import arrays
from jointfit.integer.functions import LOG_ONE
from jointfit.integer.inputs import Origins, Reader
from jointfit.integer.model import IntegerNet
from jointfit.integer.rounding import Branch, NotIntegerError, Scaling, finished
from jointfit.integer.text import GAIN_BITS, TextBranch, TextReader
from jointfit.maps import Affine, Composed, Forest
from jointfit.stages.nearest import NearestPrototype

LINEAR = ElasticNet, Lasso, LinearRegression, LogisticRegression, PCA, Ridge
# The bits after the point of a standardised input: usually, for sparse rows, before thresholds that
# were floats, and before weights that were. Without a clip, it saturates at 2**REACH_BITS.
USUAL_BITS, SPARSE_BITS, THRESHOLD_BITS, WEIGHT_BITS = 8, 12, 13, 20
REACH_BITS, SPARSE_REACH_BITS, WEIGHT_REACH_BITS = 6, 3, 8
# A float has too few digits for a column whose mean is this many standard deviations.
MOST_OFFSET = 2**17
MOST_PLAIN_OFFSET = 4


@dataclass(frozen=True)
class Rounder:
    """What is known beside the steps.

    The rows may have gaps, and `saves_ram` is a `Branch`'s flag. The others are a `Reader`'s.
    """

    origins: Origins
    takes_integers: bool
    checks_all: bool
    may_be_plain: bool = field(default=False, kw_only=True)
    has_gaps: bool = field(default=False, kw_only=True)
    saves_ram: bool = field(default=False, kw_only=True)

    def reader(
        self, scaler: CoarseScaler, bits: int = USUAL_BITS, reach: int = REACH_BITS
    ) -> Reader:
        """Return the reader that gives the scaler's outputs times ``2**bits``."""
        n_logged, n_scaled, n_values = np.searchsorted(scaler.kinds_, [SCALED, AS_IS, GAP]).tolist()
        if n_logged and scaler.exact_log:
            raise NotIntegerError("its scaler takes exact logarithms")
        if (offset := abs(scaler.shift_).max(initial=0) * scaler.step) > MOST_OFFSET:
            raise NotIntegerError("a column's offset leaves a float too few digits")
        bits = min(bits, 29 - int(offset + 2**reach).bit_length())
        one, exponents = 2**bits, np.log2(scaler.factor_ * scaler.step) + bits
        low, high = np.full((2, len(scaler.sources_)), [[-(2**reach)], [2**reach]])
        if scaler.clip and not scaler._is_sparse:
            low[:n_scaled], high[:n_scaled] = scaler.low_, scaler.high_
            low[n_scaled:], high[n_scaled:] = 0, 1
        rest, shift = np.zeros(len(low) - n_scaled), scaler.shift_ * scaler.step
        # Later layers take in a small offset that all inputs share, so that the reader is plain.
        does_more = scaler.clip or n_logged or len(rest) or scaler.gaps == "fill"
        is_shared = not (does_more or np.ptp(shift) or np.ptp(exponents))
        if self.may_be_plain and is_shared and offset <= MOST_PLAIN_OFFSET:
            shift = 0 * shift
        exponent = np.concatenate(
            [np.log2(scaler.gain_ * LOG_ONE), exponents[n_logged:], rest + bits]
        )
        vectors = (
            exponent,
            exponents[:n_logged] - np.log2(LOG_ONE),
            np.append(shift * one, rest),
            low * one,
            high * one,
        )
        return self._reader(
            scaler.sources_, vectors, (n_logged, n_scaled, n_values), one, scaler.gaps == "fill"
        )

    def _reader(
        self, column: np.ndarray, vectors: Any, ends: Any, one: int, fills_gaps: bool
    ) -> Reader:
        """`vectors` are the fields from `exponent` to `high`."""
        fields: list[Any] = [np.rint(vector).astype(np.int64) for vector in vectors]
        fields += self.origins.is_trend[column], ends, one, fills_gaps, self.checks_all
        fields.append(self.takes_integers and ends[2] == len(column))
        fields.append(self.may_be_plain)
        return Reader(column, *fields)

    def _reader_by_sample(self, X: np.ndarray, slope: np.ndarray, bits: int, reach: int) -> Reader:
        """Return one whose units, times `slope`, are all within a factor of two."""
        spread = np.sqrt(np.mean((X * slope).var(axis=0))) or abs(X * slope).max() or 1.0
        exponent = np.log2(slope).round() - np.log2(spread).round()
        offset = np.rint(X.mean(axis=0) * 2**exponent / 4) * 4
        if abs(offset).max() > MOST_OFFSET:
            raise NotIntegerError("a column's offset leaves a float too few digits")
        offset *= abs(offset).max() > 2**reach / 8
        bits = min(bits, 29 - int(abs(offset).max() + 2**reach).bit_length())
        bound = np.full(len(slope), 2 ** (bits + reach))
        vectors = exponent + bits, np.zeros(0), offset * 2**bits, -bound, bound
        return self._reader(np.arange(len(slope)), vectors, (0, *[len(slope)] * 2), 2**bits, False)

    def net(self, steps: Sequence[Any], X: Any, kind: str, n_output_steps: int) -> IntegerNet:
        """Round the steps, the first of which reads the sample X.

        `transform` is the output of so many of them.
        """
        scaler = steps[0] if steps and isinstance(steps[0], CoarseScaler) else None
        rest, last = steps[(n_scalers := scaler is not None) :], steps[-1] if steps else None
        chains = [
            [_maps_of(step) for step in (*rest[:-1], *member)]
            for member in getattr(last, "members_", [rest[-1:]])
        ]
        if kind == "logarithms" and type(last) in TREES:  # whose leaves hold the means themselves
            kind = "numbers"
        if self.has_gaps and not scaler:
            raise NotIntegerError("it reads gaps that no step has filled")
        X = (
            scaler._checked(X)
            if scaler
            else check_array(X, accept_sparse="csr", ensure_all_finite=False)
        )
        reader, start = self._start(
            scaler, X.astype(float), [[maps[0] for maps in chain] for chain in chains]
        )
        branches, coordinates = [], start.coordinates()
        for chain in chains:
            branches.append(branch := replace(start, layers=[], saves_ram=self.saves_ram))
            for count, maps in enumerate(chain, n_scalers + 1):
                branch.extend(maps)
                if count == n_output_steps and len(branches) == 1:
                    coordinates = branch.coordinates()
        return finished(reader, branches, kind, coordinates)

    def _start(self, scaler: Any, X: Any, chains: list[list[Any]]) -> tuple[Reader, Branch]:
        """Return the reader for chains of such maps, and the branch that has no layer yet."""
        unscaled = (dropwhile(lambda one: isinstance(one, Scaling), chain) for chain in chains)
        firsts = [next(chain, None) for chain in unscaled]
        are_floats = all(
            isinstance(one, Affine) and not isinstance(one.weight, Quantized) for one in firsts
        )
        are_trees = all(isinstance(one, Forest) and one.resolution == 1 for one in firsts)
        is_sparse = scaler._is_sparse if scaler else sparse.issparse(X)
        bits, reach = (SPARSE_BITS, SPARSE_REACH_BITS) if is_sparse else (USUAL_BITS, REACH_BITS)
        if are_floats or are_trees:
            bits, reach = (
                (WEIGHT_BITS, WEIGHT_REACH_BITS) if are_floats else (THRESHOLD_BITS, reach)
            )
        real = arrays.take(scaler._of_checked(X) if scaler else X, slice(None))
        if scaler:
            reader = self.reader(scaler, bits, reach)
            unit = np.full(reader.width, 1 / reader.one)
            if all(isinstance(one, Affine) for one in firsts):
                reader = _keeping_zeros(reader)
        else:
            scalings = takewhile(lambda one: isinstance(one, Scaling), chains[0])
            slope = np.prod([np.ones(X.shape[1]), *(one.slope for one in scalings)], axis=0)
            if (are_floats or are_trees) and (spread := real.std(axis=0)).any():
                slope = 1 / np.where(spread > 0, spread, spread.max())
            reader = self._reader_by_sample(real, slope, bits, REACH_BITS if is_sparse else reach)
            unit = 0.5**reader.exponent
        return reader, Branch(reader.forward(arrays, X), real, unit, reader.bound)


@dataclass(frozen=True)
class TextRounder(Rounder):
    """For the steps after the `Terms` of one text."""

    text: TextReader

    def _start(self, scaler: Any, X: Any, chains: list[list[Any]]) -> tuple[Any, Branch]:
        unit, bound = np.full((2, self.text.width), [[0.5**GAIN_BITS], [2**GAIN_BITS]])
        return self.text, TextBranch(self.text.forward(arrays, X), X, unit, bound)


def _keeping_zeros(reader: Reader) -> Reader:
    """Leave an offset that all inputs share to the biases. A product skips zeros, as in pixels."""
    shared = reader.offset[0]
    if reader.fills_gaps or (reader.offset != shared).any() or abs(shared) > reader.bound.min():
        return reader
    return replace(
        reader, offset=0 * reader.offset, low=reader.low + shared, high=reader.high + shared
    )


def _maps_of(step: Any) -> list[Any]:
    """Return what a fitted step computes, as maps one after another."""
    if hasattr(step, "forest_") and type(step).__module__.startswith("jointfit."):
        return [step.forest_]
    if isinstance(step, NearestPrototype):
        return [step.distance_]
    if type(step) in SCALERS and not getattr(step, "clip", False):
        return [Scaling(*line_of(step))]
    if type(step) in LINEAR:
        return [_affine(step)]
    if type(step) in TREES:
        return tree_maps(step)
    stage = step.stage_ if type(step).__name__ == "LogitClassifier" else step
    function = (
        coded_map(stage) if hasattr(stage, "_traits") and not hasattr(stage, "_decoder") else None
    )
    maps = _flat(function)
    if not isinstance(maps[0], Affine):
        raise NotIntegerError(f"a {type(stage).__name__} has no integer form")
    if np.any(stage._offset):
        if not isinstance(maps[-1], Affine):
            raise NotIntegerError(f"a {type(stage).__name__} has no integer form as the last step")
        maps[-1] = replace(maps[-1], bias=maps[-1].bias + stage._offset)
    return maps


def _flat(function: Any) -> list[Any]:
    return (
        [one for part in function.maps for one in _flat(part)]
        if isinstance(function, Composed)
        else [function]
    )


def _affine(step: Any) -> Affine:
    if isinstance(step, PCA):
        axes = step.components_.T / (np.sqrt(step.explained_variance_) if step.whiten else 1)
        return Affine(axes, np.zeros(axes.shape[1]), step.mean_)
    weight = np.atleast_2d(step.coef_).T
    return Affine(weight, np.zeros(weight.shape[1]) + step.intercept_, np.zeros(len(weight)))
