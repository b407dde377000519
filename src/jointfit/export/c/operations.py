"""C for the graph's operations on numbers, categories and dates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jointfit.export.c.data import flat, level, literal, plus
from jointfit.export.c.function import (
    ARRAYS,
    ELEMENTS,
    STREAMS,
    Consumer,
    Element,
    Function,
    Stream,
    writes,
)
from jointfit.graph.operations import Node, Tree
from jointfit.graph.quantized import Quantized
from jointfit.integer.trees import depth_of

# Tables of results for packed entries lie on the stack, and take at most 1.5 KiB of it.
MOST_TABLE_BITS, MOST_TABLE_ENTRIES = 4, 384

FORMULAS = {
    "add": "({} + {})",
    "sub": "({} - {})",
    "mul": "({} * {})",
    "div": "({} / {})",
    "max": "jf_max({}, {})",
    "min": "jf_min({}, {})",
    "greater": "(float)({} > {})",
    "greater_equal": "(float)({} >= {})",
    "equal": "(float)({} == {})",
    "is_nan": "(float)jf_is_nan({})",
    "is_inf": "(float)jf_is_inf({})",
    "not_finite": "(float)!jf_is_finite({})",
    "where": "({} != 0.0f ? {} : {})",
    "to_single": "{}",
    "abs": "fabsf({})",
    "square": "jf_square({})",
    "sqrt": "sqrtf({})",
    "sign": "jf_sign({})",
    "log_count": "jf_log_count({})",
    "exp": "expf({})",
    "floor": "floorf({})",
    "log": "logf({})",
    "tanh": "tanhf({})",
    "pow": "powf({}, {})",
}
# What a constant is called, by the operation that reads it.
CONSTANTS = {
    "add": "biases",
    "sub": "offsets",
    "mul": "scales",
    "div": "divisors",
    "max": "lower_bounds",
    "min": "upper_bounds",
    "where": "replacements",
}


@writes(ELEMENTS, *FORMULAS)
def _formula(f: Function, node: Node) -> Element:
    operands = [f.element(source) for source in node.inputs]
    return lambda at: FORMULAS[node.op].format(*(read(at) for read in operands))


@writes(STREAMS, *FORMULAS)
def _formula_stream(f: Function, node: Node) -> Stream:
    """The first operand that is as wide as the result drives the loop."""
    wide = [x for x in node.inputs if x.width == node.width and x.op not in ("constant", "literal")]
    if not wide:
        return f.over(node.width, _formula(f, node))
    others = {source: f.element(source) for source in node.inputs if source is not wide[0]}
    stream = f.stream(wide[0], dense=not node.sparse)

    def entry(at: str, value: str) -> str:
        return FORMULAS[node.op].format(
            *(others[x](at) if x in others else value for x in node.inputs)
        )

    return lambda consume: stream(lambda at, value: consume(at, entry(at, value)))


@writes(ARRAYS, "numbers")
def _numbers(f: Function, node: Node) -> str:
    return "x"


@writes(ELEMENTS, "literal")
def _literal(f: Function, node: Node) -> Element:
    return lambda at: literal(node["value"])


@writes(ELEMENTS, "constant")
def _constant(f: Function, node: Node) -> Element:
    stem = CONSTANTS.get(f.readers.get(node, ""), "constants")
    return f.data.called(stem).reals(node["value"]).read


@writes(ELEMENTS, "repeated")
def _repeated(f: Function, node: Node) -> Element:
    return f.element(node.inputs[0])


@writes(ELEMENTS, "take")
def _take(f: Function, node: Node) -> Element:
    read, columns = f.element(node.inputs[0]), f.data.called("columns").indices(node["columns"])
    return lambda at: read(columns.read(at))


@writes(STREAMS, "concat")
def _concat(f: Function, node: Node) -> Stream:
    parts = [(part.width, f.stream(part)) for part in node.inputs if part.width]

    def run(consume: Consumer) -> None:
        def shifted(at: str, value: str) -> None:
            consume(plus(at, start), value)

        start = 0
        for width, stream in parts:
            stream(shifted)
            start += width

    return run


def _grouped(f: Function, x: Node, groups: np.ndarray) -> tuple[Stream, Callable[[str], str]]:
    """Return a stream of `x`, and what writes the code that finds the group of an index in it."""
    if not groups.any():
        return f.stream(x), lambda at: "0"
    if (np.diff(groups) < 0).any():
        return f.stream(x), f.data.called("groups").integers(groups).read
    stream, ends = f.stream(x, dense=True), np.cumsum(np.bincount(groups))
    stored = f.data.called("group_ends").indices(ends, int(ends[0]))
    group = f.variable("int32_t", "group", "0")

    def find(at: str) -> str:
        f.line(f"while ({at} >= {stored.read(group)}) {group}++;")
        return group

    return stream, find


@writes(ARRAYS, "reduce")
def _reduce(f: Function, node: Node) -> str:
    (x,), kind = node.inputs, node["kind"]
    skips_zeros = kind == "sum" or (kind == "max" and x.op == "abs")
    if x.sparse and not skips_zeros:
        f.array(x)
    stream, group_of = _grouped(f, x, node["groups"])
    out, sums = f.zeros(node.width), f.zeros(node.width) if kind == "logsumexp" else ""
    if not skips_zeros:
        with f.loop(node.width) as at:
            f.line(f"{out}[{at}] = -INFINITY;")
    step = {
        "sum": "{out}[{group}] += {value};",
        "max": "{out}[{group}] = jf_max({out}[{group}], {value});",
        "logsumexp": "jf_add_exp(&{out}[{group}], &{sums}[{group}], {value});",
    }[kind]
    stream(
        lambda at, value: f.line(step.format(out=out, sums=sums, group=group_of(at), value=value))
    )
    if sums:
        with f.loop(node.width) as at:
            f.line(f"{out}[{at}] += logf({sums}[{at}]);")
    return out


@writes(ARRAYS, "argmax")
def _argmax(f: Function, node: Node) -> str:
    stream, out = f.stream(node.inputs[0], dense=True), f.zeros(1)
    best = f.variable("float", "best", "-INFINITY")

    def consume(at: str, value: str) -> None:
        score = f.variable("const float", "score", value)
        f.line(f"if ({score} > {best}) {{ {best} = {score}; {out}[0] = (float){at}; }}")

    stream(consume)
    return out


def _n_levels(matrix: Any, uses: int) -> int:
    """Return how many values a packed entry can take, if a table of results for each would pay.

    An entry then costs one addition, where it would take four or five operations on floats.
    """
    is_few = isinstance(matrix, Quantized) and matrix.bits <= MOST_TABLE_BITS
    return 2**matrix.bits if is_few and uses >= 2 * 2**matrix.bits else 0


@writes(ARRAYS, "product")
def _product(f: Function, node: Node) -> str:
    """Each input is added to all outputs at once, so the inputs need no array."""
    stream, group_of = _grouped(f, node.inputs[0], node["groups"])
    weight, width, out = node["weight"], node["weight"].shape[1], f.zeros(node.width)
    n_levels = 0 if node["groups"].any() else _n_levels(weight, width)  # these have no scale
    table, data = f.zeros(n_levels) if n_levels else "", f.data.called("weights")

    def consume(row: str, value: str) -> None:
        factor, group = f.variable("const float", "factor", value), group_of(row)
        with f.block(f"if ({factor} != 0.0f)"):
            if table:
                with f.loop(n_levels) as code:
                    f.line(f"{table}[{code}] = {factor} * {level(weight, code)};")
            with f.loop(width) as column:
                if table:
                    term = f"{table}[{data.code(weight, row, column)}]"
                else:
                    term = f"{factor} * {data.entry(weight, row, column)}"
                f.line(f"{out}[{flat(group, column, width)}] += {term};")

    stream(consume)
    return out


@writes(STREAMS, "distances")
def _distances(f: Function, node: Node) -> Stream:
    x, points, width = f.array(node.inputs[0]), node["points"], node.inputs[0].width
    n_levels, table, data = _n_levels(points, node.width), "", f.data.called("centres")
    if 0 < n_levels * width <= MOST_TABLE_ENTRIES and not points.scales_rows:
        table = f.zeros(n_levels * width)
        with f.loop(width) as column, f.loop(n_levels) as code:
            value = data.scaled(points, level(points, code), "0", column)
            f.line(f"{table}[{flat(column, code, n_levels)}] = jf_square({x}[{column}] - {value});")

    def run(consume: Consumer) -> None:
        with f.loop(node.width) as row:
            total = f.variable("float", "distance", "0.0f")
            with f.loop(width) as column:
                if table:
                    term = f"{table}[{flat(column, data.code(points, row, column), n_levels)}]"
                else:
                    term = f"jf_square({x}[{column}] - {data.entry(points, row, column)})"
                f.line(f"{total} += {term};")
            consume(row, total)

    return run


@writes(STREAMS, "leaves")
def _leaves(f: Function, node: Node) -> Stream:
    """The size of a split's left subtree says where both children are, and numbers the leaves."""
    x, splits = (
        f.element(node.inputs[0]),
        Tree(*map(np.concatenate, zip(*node["trees"], strict=True))),
    )
    sizes = f.data.called("tree_sizes").integers([len(tree.column) for tree in node["trees"]])
    left_splits = f.data.called("left_sizes").integers(splits.left_splits)
    column = f.data.called("split_columns").integers(splits.column)
    threshold = f.data.called("thresholds").repetitive(splits.threshold)
    gap_left = f.data.called("gap_goes_left").integers(splits.gap_left)
    depth = max(map(depth_of, node["trees"]))

    def run(consume: Consumer) -> None:
        root = f.variable("int32_t", "root", "0")
        with f.loop(node.width) as tree:
            size = f.variable("int32_t", "size", sizes.read(tree))
            split = f.variable("int32_t", "split", root)
            leaf = f.variable("int32_t", "leaf", f"{root} + {tree}")
            f.line(f"{root} += {size};")
            with f.block(f"while ({size} > 0) /* at most {depth} turns */"):
                left = f.variable("const int32_t", "left", left_splits.read(split))
                value = f.variable("const float", "value", x(column.read(split)))
                test = f"{value} <= {threshold.read(split)}"
                if node.inputs[0].unchecked:
                    test = f"jf_is_nan({value}) ? {gap_left.read(split)} != 0 : {test}"
                with f.block(f"if ({test})"):
                    f.line(f"{size} = {left}; {split} += 1;")
                with f.block("else"):
                    f.line(f"{size} -= {left} + 1; {split} += {left} + 1; {leaf} += {left} + 1;")
            consume(tree, f"(float){leaf}")

    return run


@writes(ARRAYS, "sum_of_rows")
def _sum_of_rows(f: Function, node: Node) -> str:
    table, turns = node["table"], node["turns"]
    data = f.data.called("leaves" if node.inputs[0].op == "leaves" else "table")
    different, places = np.unique(table, axis=0, return_inverse=True)
    values, place = data.repetitive(different), data.called("places").integers(places)
    if values.n_bytes + place.n_bytes >= (whole := data.repetitive(table)).n_bytes:
        values, place = whole, data.indices(np.arange(len(table)))
    stream, out = f.stream(node.inputs[0], dense=True), f.zeros(node.width)
    turn, width = f.variable("int32_t", "turn", "0") if turns > 1 else "0", table.shape[1]

    def consume(at: str, value: str) -> None:
        row = f.variable("const int32_t", "row", place.read(f"(int32_t){value}"))
        with f.loop(width) as column:
            f.line(
                f"{out}[{flat(turn, column, width)}] += {values.read(flat(row, column, width))};"
            )
        if turns > 1:
            f.line(f"if (++{turn} == {turns}) {turn} = 0;")

    stream(consume)
    return out


@writes(ARRAYS, "lookup")
def _lookup(f: Function, node: Node) -> str:
    position, values, default = node.inputs[0]["position"], node["values"], node["default"]
    known, out = f.unit.categories[position], f.zeros(1)
    codes = np.array([values.get(category, default) for category in known], float)
    if len(known) and (np.diff(codes) == 1).all() and codes[0].is_integer():
        code = f"(float){plus(f'(int32_t)x[{position}]', int(codes[0]))}"
    else:
        code = f.data.called("category_values").reals(codes).read(f"(int32_t)x[{position}]")
    f.line(f"if (jf_is_nan(x[{position}])) {out}[0] = {literal(values.get('', default))};")
    is_known = f"x[{position}] >= 0.0f && x[{position}] < {literal(len(known))}"
    f.line(f"else if ({is_known}) {out}[0] = {code};")
    f.line(f"else {out}[0] = {literal(default)};")
    return out


@writes(STREAMS, "one_hot")
def _one_hot(f: Function, node: Node) -> Stream:
    column = f.element(node.inputs[0])("0")

    def run(consume: Consumer) -> None:
        with f.block(f"if ({column} >= 0.0f && {column} < {literal(node.width)})"):
            consume(f"(int32_t){column}", "1.0f")

    return run


@writes(ARRAYS, "calendar")
def _calendar(f: Function, node: Node) -> str:
    seconds, out = f.unit.arguments[node.inputs[0]["position"]], f.zeros(node.width)
    data = f.data.called("first_date")
    for at, part in enumerate(node["parts"]):
        origin = f", {data.reals(np.array(node['origin'])).read('0')}" if part == "trend" else ""
        f.line(f"{out}[{at}] = {seconds} == INT64_MIN ? NAN : jf_{part}({seconds}{origin});")
    return out
