"""The operations that a model is lowered to, and that ONNX and C are written from.

A `Node` is a vector that each row has. The functions here build nodes, and the back ends have one
entry for each `op`. Truth values and indices are numbers like any other.

An operand may also be a value. An array, a NumPy scalar or a `Quantized` is fitted data, which C
stores and counts. A Python number belongs to the formula, and is written into the code.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from jointfit.graph.quantized import Quantized
from jointfit.text.trie import Trie

ARITHMETIC = {"add", "sub", "mul", "div", "max", "min", "to_single"}
TESTS = {"greater", "greater_equal", "equal", "is_nan", "is_inf", "not_finite"}
# These keep zeros. `log_count` is 1 + log(x) for counts above 0.
SPARSE_FUNCTIONS = {"abs", "square", "sqrt", "sign", "log_count"}
ELEMENTWISE = (
    ARITHMETIC | TESTS | SPARSE_FUNCTIONS | {"exp", "floor", "log", "tanh", "pow", "where"}
)
TEXT_READERS = "counts", "term_flags"


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """`width` numbers for each row. An operand of width 1 is broadcast."""

    op: str
    width: int
    inputs: tuple["Node", ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    single: bool = False
    """The Python model holds these numbers in float32."""
    sparse: bool = False
    """Most are zero, and C may visit only the others."""
    unchecked: bool = False
    """They may be NaN or infinite."""
    compressed: bool = False
    """The Python model holds them in a SciPy sparse matrix, which some steps treat differently."""
    narrow: bool = False
    """They are a column of booleans or short integers, which become float32 beside float32."""

    __array_ufunc__ = None  # so that `array * node` comes here

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def __add__(self, other: Any) -> "Node":
        return self if is_all(other, 0) else apply("add", self, other)

    def __sub__(self, other: Any) -> "Node":
        return self if is_all(other, 0) else apply("sub", self, other)

    def __mul__(self, other: Any) -> "Node":
        return self if is_all(other, 1) else apply("mul", self, other)

    def __truediv__(self, other: Any) -> "Node":
        return self if is_all(other, 1) else apply("div", self, other)

    def __rsub__(self, other: Any) -> "Node":
        return apply("sub", other, self)

    def __rtruediv__(self, other: Any) -> "Node":
        return apply("div", other, self)


class Tree(NamedTuple):
    """The splits of a binary tree, each before its left and then its right subtree.

    A row goes left if its value is at most the threshold. Leaves are numbered from left to right.
    """

    left_splits: np.ndarray
    """How many splits the left subtree has."""
    column: np.ndarray
    threshold: np.ndarray
    gap_left: np.ndarray


def trees_of(sizes: np.ndarray, *splits: np.ndarray) -> list[Tree]:
    """Cut the first three arrays of trees that see no gaps, and have so many splits each."""
    arrays = *splits, np.zeros(len(splits[0]), bool)
    return [*map(Tree, *(np.split(array, np.cumsum(sizes)[:-1]) for array in arrays))]


class Vocabulary(NamedTuple):
    """The term of each column, and how a text is cut into terms."""

    terms: Sequence[str]
    ngram_range: tuple[int, int]
    lowercase: bool = True
    shortest_word: int = 1
    stop_words: frozenset[str] = frozenset()
    letters: frozenset[str] | None = None
    """What words consist of. None stands for ``\\w``."""
    key_bits: int | None = None
    """If set, terms are known by this many bits of their `term_key`."""
    analyzer: str = "word"
    """As in scikit-learn. With "char" or "char_wb", the n-grams are of characters."""


def is_all(operand: Any, number: float) -> bool:
    return not isinstance(operand, Node) and bool(np.all(np.asarray(operand) == number))


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Yield the roots and all that they depend on, once each, inputs first."""
    seen: set[Node] = set()

    def visit(node: Node) -> Iterator[Node]:
        if node not in seen:
            seen.add(node)
            for source in node.inputs:
                yield from visit(source)
            yield node

    for root in roots:
        yield from visit(root)


def rewritten(roots: Sequence[Node], rule: Callable[[Node], Node]) -> list[Node]:
    """Return the roots with `rule` applied to every node, inputs first."""
    new: dict[Node, Node] = {}
    for node in walk(roots):
        new[node] = rule(replace(node, inputs=tuple(new[source] for source in node.inputs)))
    return [new[root] for root in roots]


def constant(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    if type(value) in (int, float):
        return Node("literal", 1, (), {"value": float(value)}, single=True)
    value = value if isinstance(value, Quantized) else np.ravel(value)
    return Node("constant", int(np.prod(value.shape)), (), {"value": value}, single=True)


def repeated(values: np.ndarray, x: Node) -> Node:
    """The same values for every row of `x`."""
    return Node("repeated", len(values), (constant(values), x))


def apply(op: str, *operands: Any) -> Node:
    """One of the `ELEMENTWISE` functions."""
    inputs = tuple(map(constant, operands))
    first, width = inputs[0], max(node.width for node in inputs)
    keeps_zeros = op in SPARSE_FUNCTIONS or op in ("mul", "div", "to_single")
    return Node(
        op,
        width,
        inputs,
        single=all(node.single for node in inputs),
        sparse=keeps_zeros and first.sparse and first.width == width,
        unchecked=op not in TESTS and any(node.unchecked for node in inputs),
        compressed=any(node.compressed for node in inputs),
    )


def take(x: Node, columns: Any) -> Node:
    columns = np.asarray(columns, np.int64)
    if np.array_equal(columns, np.arange(x.width)):
        return x
    source, columns = (x.inputs[0], x["columns"][columns]) if x.op == "take" else (x, columns)
    attributes = {"columns": columns}
    return replace(
        x, op="take", width=len(columns), inputs=(source,), attributes=attributes, sparse=False
    )


def concat(parts: Sequence[Node]) -> Node:
    if len(parts) == 1:
        return parts[0]
    single = all(part.single or part.narrow for part in parts) and any(p.single for p in parts)
    if all(part.op == "take" and part.inputs == parts[0].inputs for part in parts):
        columns = np.concatenate([part["columns"] for part in parts])
        whole = Node("take", len(columns), parts[0].inputs, {"columns": columns})
    else:
        width, sparse = sum(part.width for part in parts), any(part.sparse for part in parts)
        whole = Node("concat", width, tuple(parts), sparse=sparse)
    unchecked, compressed = any(p.unchecked for p in parts), any(p.compressed for p in parts)
    return replace(whole, single=single, unchecked=unchecked, compressed=compressed)


def reduce(x: Node, kind: str, groups: Any = None, width: int | None = None) -> Node:
    """The "sum", "max" or "logsumexp" of all of `x`, or of each group.

    `groups` has the output column of each column of `x`. C stores least for groups that are
    sorted, and nothing if they are also of one size.
    """
    groups = np.zeros(x.width, np.int64) if groups is None else np.asarray(groups, np.int64)
    width = width or int(groups.max()) + 1
    if x.op == "softmax" and kind == "sum" and len(np.unique(groups)) == width:
        # The same in one pass, for which C needs no array as wide as x.
        return softmax(reduce(x.inputs[0], "logsumexp", groups))
    return Node("reduce", width, (x,), {"kind": kind, "groups": groups})


def argmax(x: Node) -> Node:
    """The first column with the highest value."""
    return Node("argmax", 1, (x,))


def softmax(x: Node) -> Node:
    return Node("softmax", x.width, (x,))


def product(x: Node, weight: Any, groups: Any = None) -> Node:
    """``x @ weight``; with sorted `groups` of columns, each group's product side by side."""
    groups = np.zeros(x.width, np.int64) if groups is None else np.asarray(groups, np.int64)
    if not isinstance(weight, Quantized):
        weight = np.reshape(weight, (x.width, -1))
    if isinstance(weight, Quantized):
        # Scaling the vector costs less than scaling each weight.
        scale, codes = weight.scale, replace(weight, scale=np.ones(()))
        if weight.scales_rows:
            x, weight = x * scale, codes
        elif not groups.any() and not is_all(scale, 1):
            return product(x, codes) * scale
    width = weight.shape[1] * (int(groups.max()) + 1)
    return Node("product", width, (x,), {"weight": weight, "groups": groups})


def squared_distances(x: Node, points: Any) -> Node:
    """To each row of `points`. ONNX expands the square, so centre both near zero."""
    return Node("distances", points.shape[0], (x,), {"points": points})


def leaves(x: Node, trees: Sequence[Tree], *, is_coded: bool = False) -> Node:
    """The leaf that each tree reaches. The numbers run on from one tree to the next.

    Thresholds that are coded are small whole numbers, and must not be converted to other units.
    """
    return Node("leaves", len(trees), (x,), {"trees": tuple(trees), "is_coded": is_coded})


def sum_of_rows(table: np.ndarray, rows: Node, turns: int = 1) -> Node:
    """The sum of the table's `rows`; with `turns`, that many sums, which take the rows in turn."""
    table = np.reshape(table, (len(table), -1))
    return Node("sum_of_rows", turns * table.shape[1], (rows,), {"table": table, "turns": turns})


def lookup(x: Node, values: Mapping[Any, float], default: float) -> Node:
    """The value of a column's category. Among strings a gap is "", and among numbers NaN."""
    unchecked = bool(np.isnan([default, *values.values()]).any())
    if x.op == "strings":
        renamed = {old: values.get(new, default) for old, new in x["renamed"].items()}
        attributes = {"values": {**values, **renamed}, "default": default}
        return Node("lookup", 1, (x,), attributes, unchecked=unchecked)
    known = {key: value for key, value in values.items() if key == key}
    gap = next((value for key, value in values.items() if key != key), default)
    found = repeated(np.zeros(1), x)
    if known:
        found = product(apply("equal", x, np.array([*known], float)), 1.0 + np.arange(len(known)))
    found = apply("where", apply("is_nan", x), len(known) + 1, found)
    table = np.array([default, *known.values(), gap], float)
    return replace(sum_of_rows(table, found), unchecked=unchecked)


def one_hot(column: Node, width: int) -> Node:
    """A 1 in the given column; all zeros if that is negative."""
    return Node("one_hot", width, (column,), sparse=True)


def counts(strings: Node, vocabulary: Vocabulary) -> Node:
    """How often each term occurs in a text."""
    attributes = {"vocabulary": vocabulary}
    return Node(
        "counts", len(vocabulary.terms), (strings,), attributes, sparse=True, compressed=True
    )


def terms(strings: Node, trie: Trie) -> Node:
    """For each term that a text has, 1 over the root of how many it has."""
    flags = Node("term_flags", trie.n_terms, (strings,), {"trie": trie})
    return Node("terms", flags.width, (flags,), single=True, sparse=True, compressed=True)


def whole_unit_rows(x: Node, bits: int) -> Node:
    """For a row whose n entries are equal, ``floor(2**bits / sqrt(n))`` in place of each."""
    flags = apply("sign", x)
    return flags * apply("floor", apply("sqrt", 4**bits / apply("max", reduce(flags, "sum"), 1)))


def calendar(dates: Node, parts: Sequence[str], origin: int = 0) -> Node:
    """The "trend" in days since day `origin`, the "month", "weekday" or "hour"; NaN for gaps."""
    attributes = {"parts": tuple(parts), "origin": origin}
    return Node("calendar", len(parts), (dates,), attributes, unchecked=True)


def places(shape: tuple[int, ...], axis: int) -> Node:
    """For each entry of a flat array of this shape, its index along an axis."""
    return Node("places", int(np.prod(shape)), (), {"shape": shape, "axis": axis})


def pooled(x: Node, extents: Sequence[Node], pooling: Any, code: Callable[[Node], Node]) -> Node:
    """What `maps.pooling.Pooling` computes, if `code` lowers its inner map.

    The codes are a graph of their own, whose source is one standardised window.
    """
    codes = code(Node("window", pooling.windows.width))
    attributes = {
        "windows": pooling.windows,
        "how": pooling.how,
        "n_means": pooling.n_means,
        "codes": codes,
    }
    inputs = x, constant(pooling.mean), constant(pooling.scale), *extents
    return Node("pooled", codes.width * int(np.prod(pooling.windows.regions)), inputs, attributes)


def sliding(
    x: Node, starts: Any, offsets: Any, code: Callable[[Node], Node], *, adds: bool = False
) -> Node:
    """`code` of ``x[start + offsets]`` for each start, side by side or, if it `adds`, summed.

    The codes are a graph of their own, whose source is one such window.
    """
    codes = code(Node("window", len(offsets)))
    attributes = {"starts": starts, "offsets": offsets, "codes": codes, "adds": adds}
    return Node("sliding", codes.width * (1 if adds else len(starts)), (x,), attributes)


def lasso(x: Node, words: Any, alpha: Any) -> Node:
    """The ``a >= 0`` that minimises ``||x - a @ words||^2 / 2 + alpha * sum(a)``."""
    return Node("lasso", words.shape[0], (x, constant(alpha)), {"words": words})


def integers(x: Node, formula: Node, net: Any, part: str) -> Node:
    """The "scores" or the "coordinates" of an integer net for `x`, as whole numbers.

    `formula` computes them exactly in doubles. Floats could not, so C calls the net's own code.
    """
    return Node("integers", formula.width, (x, formula), {"net": net, "part": part})


def guarded(x: Node, refused: Node) -> Node:
    """`x`, for the rows in which all of `refused` is zero. The model refuses the others."""
    return replace(x, op="guard", inputs=(x, refused), attributes={})


def refusals(root: Node) -> list[Node]:
    """Return the conditions of the guards that `root` depends on, less repeats."""
    found = [node.inputs[1] for node in walk([root]) if node.op == "guard"]
    distinct = {(node.op, node.inputs): node for node in found}
    return [
        node
        for (op, inputs), node in distinct.items()
        if op != "is_inf" or ("not_finite", inputs) not in distinct
    ]


def finite(x: Node, *, allow_nan: bool = False) -> Node:
    """`x`, refused where it is infinite or NaN."""
    if not x.unchecked:
        return x
    source = x  # scaling changes neither, so it need not be computed for the test
    while source.op == "guard" or (
        source.op in ("add", "sub", "mul", "div", "to_single")
        and all(operand.op in ("constant", "literal") for operand in source.inputs[1:])
    ):
        source = source.inputs[0]
    refused = apply("is_inf" if allow_nan else "not_finite", source)
    return replace(guarded(x, refused), unchecked=allow_nan)
