"""Integer nets among steps in floats. Each is called from the floats' code, as one function."""

import re
from dataclasses import replace
from functools import cache
from typing import Any, Self

from jointfit.export.c.function import STREAMS, Function, Stream, Unit, writes
from jointfit.export.c.integer.expressions import block, loop
from jointfit.export.c.integer.net import NetCode, integer_runtime
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node
from jointfit.integer.cost import WORD, Usage
from jointfit.integer.inputs import Origins
from jointfit.integer.signals import SignalReader

# Both runtimes have a jf_bits and a jf_square, so the routines of integers get this prefix.
ROUTINE = "jf_int_"


def prefixed_runtime() -> str:
    return integer_runtime().replace("jf_", ROUTINE)


@cache
def _routines() -> frozenset[str]:
    return frozenset(re.findall(r"\bjf_(\w+)", integer_runtime()))


def without_formula(node: Node) -> Node:
    """C has code of its own for an "integers" node."""
    return replace(node, inputs=node.inputs[:1]) if node.op == "integers" else node


class RunCode(NetCode):
    """The net of an "integers" node, under names that begin with `prefix`."""

    def __init__(self, node: Node, unit: Unit) -> None:
        net, self.prefix = node["net"], f"run{len(unit.runs) + 1}_"
        (x, *_), reader = node.inputs, replace(net.reader, takes_integers=False)
        while x.op == "guard":
            x = x.inputs[0]
        if isinstance(reader, SignalReader):
            reader = replace(reader, streams=reader.streams and x.op == "numbers")
        else:  # the floats' code has checked the row
            reader = replace(reader, checks_all=False)
        self.streams = isinstance(reader, SignalReader) and reader.streams
        net = replace(net, reader=reader, guard=None)
        super().__init__(net, Origins.of_matrix(x.width), unit.data.prefixed(self.prefix))
        self.helpers = [*map(self.renamed, self.helpers)]
        self._functions: set[str] = set()

    def renamed(self, code: str) -> str:
        def name(match: re.Match[str]) -> str:
            if match[1] == "data" or (match[1] == "stream" and self.streams):
                return match[0]
            return ROUTINE + match[1] if match[1] in _routines() else f"jf_{self.prefix}{match[1]}"

        return re.sub(r"\bjf_(\w+)", name, code)

    def function(self, node: Node, *, of_stream: bool = False) -> str:
        """Return the name of the one that writes the node to an array, or returns -1."""
        name = f"jf_{node['part']}_of_{'stream' if of_stream else 'row'}"
        if name not in self._functions:
            source, begin = "const float *x", ["jf_begin(&row, x);"]
            if of_stream:
                source, begin = "const jf_stream *s", self.stream.latest()  # type: ignore[union-attr]
            lines = ["jf_scores(jf_read, &row, out);"]
            if node["part"] == "coordinates":
                lines, value = self.coordinates()
                lines.append(loop("j", node.width, f"out[j] = {value};"))
            opening = f"JOINTFIT_CALLED int {name}({source}, int32_t *out)"
            definition = block(opening, "jf_row row;", *begin, *lines, "return -row.is_refused;")
            self.helpers.append(self.renamed(definition))
            self._functions.add(name)
        return self.renamed(name)

    def usage(self) -> Usage:
        """Without the data, which the whole model counts."""
        return self.net.usage(self.origins, False)._replace(data=0)


@writes(STREAMS, "integers")
def _integers(f: Function, node: Node) -> Stream:
    run, of_stream = f.unit.runs[node["net"]], not node.inputs
    source = "s" if of_stream else f.array(node.inputs[0])
    f.stack += WORD * node.width
    f.line(f"int32_t {(out := f.name('whole'))}[{node.width}];")
    f.line(f"if ({run.function(node, of_stream=of_stream)}({source}, {out})) return -1;")
    return f.over(node.width, lambda at: f"(float){out}[{at}]")


class RunStream:
    """What `FloatStream` is to floats, for a model that begins with `Filters` in integers."""

    # Its state is among the arrays of the net's usage.
    n_bytes = 0

    def __init__(self, run: Any) -> None:
        self.run, self.framing = run, run.stream.framing
        self.type = run.renamed(run.stream.type)

    @classmethod
    def of(cls, unit: Unit) -> Self | None:
        return next((cls(run) for run in unit.runs.values() if run.streams), None)

    def reset(self) -> list[str]:
        return [*map(self.run.renamed, self.run.stream.reset())]

    def push(self, unit: Unit) -> list[str]:
        return [*map(self.run.renamed, self.run.stream.push())]

    def from_frames(self, output: Node) -> tuple[list[str], Node]:
        def cut(node: Node) -> Node:
            is_first = node.op == "integers" and node["net"].branches is self.run.net.branches
            return replace(node, inputs=()) if is_first else node

        return [], graph.rewritten([output], cut)[0]
