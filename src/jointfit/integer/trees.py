"""The integer layer of trees: its arithmetic, how it is packed, and its cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jointfit.graph.operations import Tree, trees_of
from jointfit.integer.cost import WORD, Usage, products
from jointfit.integer.packing import Packed, matrix, window

# A weight in a tree's axis is a code of so many bits, less the second.
AXIS_BITS, AXIS_ZERO = 4, 8


@dataclass(frozen=True, eq=False)
class Trees:
    """The sum of the `values` of the leaves that a row reaches. The arrays are a `Forest`'s.

    Attributes
    ----------
    n_buffered : int
        If all inputs are first read into an array of int16, how many they are. Otherwise each
        split reads its own.
    is_aligned : bool
        Whether splits and leaves take whole bytes, which are quicker to read.
    axes : ndarray or None
        C works out only those of the splits that a row passes.
    """

    sizes: np.ndarray
    left_splits: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    values: np.ndarray
    n_buffered: int = 0
    is_aligned: bool = False
    axes: np.ndarray | None = None

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def trees(self) -> list[Tree]:
        return trees_of(self.sizes, self.left_splits, self.column, self.threshold)

    def forward(self, ops: Any, x: Any) -> Any:
        x = x if self.axes is None else ops.product(x, 1.0 * self.axes)
        return ops.sum_of_rows(1.0 * self.values, ops.leaves(x, self.trees, is_coded=True))

    @property
    def fields(self) -> tuple[Packed, Packed, Packed]:
        """Of a split's record, from its lowest bits on."""
        column = unpacked(self.column) if self.axes is None else Packed.of(0 * self.column)
        return unpacked(self.left_splits), column, Packed.of(self.threshold, slopes=(0,))

    @property
    def terms(self) -> np.ndarray:
        """For each split, those of its axis: an input, with its weight's code in the bits above."""
        assert self.axes is not None
        weights = self.axes.T[self.column].astype(np.int64)
        n_terms = np.count_nonzero(weights, axis=1).max(initial=1)
        inputs = np.argsort(weights == 0, axis=1, kind="stable")[:, :n_terms]
        codes = np.take_along_axis(weights, inputs, axis=1) + AXIS_ZERO
        return inputs | codes << input_bits(len(self.axes))

    @property
    def record_bits(self) -> int:
        return stored_bits(sum(field.bits for field in self.fields), self.is_aligned)

    @property
    def are_votes(self) -> bool:
        """Whether each leaf adds to one output alone."""
        is_one = (np.count_nonzero(self.values, axis=1) <= 1).all()
        return bool(self.width > 2 and is_one and self.values.min() >= 0)

    @property
    def leaves(self) -> Packed:
        """For votes, the weight stands above the bits of the output."""
        if not self.are_votes:
            return unpacked(self.values, int(self.values.min()))
        weight = self.values.max(axis=1)
        return unpacked(
            (weight - weight.min()) << (self.width - 1).bit_length() | self.values.argmax(axis=1)
        )

    @property
    def leaf_bits(self) -> int:
        return stored_bits(self.leaves.bits, self.is_aligned)

    def usage(self, is_first: bool) -> Usage:
        return trees_usage(
            (len(self.sizes), len(self.column), sum(map(depth_of, self.trees))),
            (self.record_bits, self.leaf_bits),
            self.width,
            self.are_votes,
            self.n_buffered if is_first else None,
            Packed.of(self.sizes).usage(len(self.sizes)),
            axes=None if self.axes is None else (len(self.axes), self.terms.shape[1]),
        )


def input_bits(n_inputs: int) -> int:
    """Return those of an input in a term of an axis. The whole term takes whole bytes."""
    return 4 if n_inputs <= 16 else 8 if n_inputs <= 256 else 12


def unpacked(values: np.ndarray, least: int = 0) -> Packed:
    """Return values as codes with no shift and no slope, of one bit at least."""
    codes = np.ravel(values).astype(np.int64) - least
    return Packed(codes, max(int(codes.max(initial=0)).bit_length(), 1), least, 0, 0)


def stored_bits(bits: int, is_aligned: bool) -> int:
    """Return those that a split or a leaf takes. It is read in one piece of four bytes at most."""
    return -(-bits // 8) * 8 if is_aligned or window(bits) > WORD else bits


def depth_of(tree: Tree) -> int:
    deepest, pending = 0, [(len(tree.column), 1)]
    for left in tree.left_splits.tolist():
        size, depth = pending.pop()
        deepest = max(deepest, depth)
        pending += [(count, depth + 1) for count in (size - left - 1, left) if count]
    return deepest


def trees_usage(
    counts: tuple[int, int, int],
    bits: tuple[int, int],
    width: int,
    are_votes: bool,
    n_buffered: int | None,
    sizes: Usage,
    is_known: bool = True,
    axes: tuple[int, int] | None = None,
) -> Usage:
    """`counts` are of trees, of splits, and of those on the longest paths.

    `bits` are of a split and of a leaf's entry, and `is_known` is as in `window`. `n_buffered` is
    None behind another layer. `axes` has the numbers of inputs, and of the terms of a split.
    """
    (n_trees, n_splits, depth), each = counts, 1 if are_votes else width
    leaf = "vote" if are_votes else "leaf" if width > 1 else "one_leaf"
    usage = sizes + Usage(arrays=WORD * width) + matrix(n_splits, bits[0], depth, is_known)
    usage += matrix((n_splits + n_trees) * each, bits[1], n_trees * each, is_known)
    work = {leaf: n_trees * each, "tree": n_trees, "tree_output": width, "layer": 1}
    usage += Usage.of("trees", leaf, *["many_trees"] * (n_trees > 1), **work) + products(
        depth + n_trees, 12
    )
    if axes is None:
        n_reads, frame, steps = depth, "trees", {"split": depth}
    else:
        n_reads, frame, size = depth * axes[1], "axis_trees", 1 + (input_bits(axes[0]) > 4)
        usage += (
            Usage(n_splits * axes[1] * size) + products(n_reads, AXIS_BITS - 1) + products(depth, 6)
        )
        usage += Usage.of("axes")
        steps = {"axis_split": depth, "axis_term": n_reads}
    if n_buffered == 0:
        lazy = {f"lazy_{part}": count for part, count in steps.items()}
        usage += Usage(reads=max(n_reads, 1)) + Usage.of("lazy_trees", **lazy)
        return usage.in_function(f"lazy_{frame}")
    usage += Usage.of(**steps)
    if n_buffered is not None:
        usage += Usage(arrays=-(-n_buffered // 2) * WORD, reads=n_buffered)
        usage += Usage.of("buffer", buffer=n_buffered)
    return usage.in_function(frame)
