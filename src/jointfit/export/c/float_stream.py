"""The functions that stream, for a model in floats that begins with `Filters`."""

from dataclasses import dataclass
from typing import Self

from jointfit.export.c.function import Function, Unit
from jointfit.export.c.integer.expressions import block, loop
from jointfit.export.c.rewrites import for_c
from jointfit.export.program import Program
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node
from jointfit.maps.filters import Framing

RESTART = "s->is_full = 0, s->n_frames = 0, s->n_taken = {}"


@dataclass(frozen=True)
class FloatStream:
    """`frames` is the node of the bank's outputs, and `codes` the graph of one frame."""

    frames: Node
    codes: Node
    framing: Framing

    @classmethod
    def of(cls, program: Program) -> Self | None:
        for node in (one for one in program.nodes("where") if "framing" in one.attributes):
            sliding = source = node.inputs[1]
            while (source := source.inputs[0]).op in ("guard", "take"):
                pass
            if source.op == "numbers" and source.width == sliding.inputs[0].width:
                return cls(node, sliding["codes"], node["framing"])
        return None

    @property
    def ring(self) -> int:
        return self.frames.width + self.framing.width

    @property
    def n_bytes(self) -> int:
        """Of the state, and of the copy of its frames that a prediction takes."""
        return 4 * (
            self.framing.frame * self.framing.n_channels + self.ring + self.frames.width + 4
        )

    @property
    def type(self) -> str:
        framing = self.framing
        members = (
            f"float samples[{framing.frame * framing.n_channels}]; /* of the frame under way */",
            f"float frames[{self.ring}]; /* a ring of {framing.n_frames}, and one to spare */",
            "int32_t n_taken, n_frames;",
            "volatile int32_t next; /* where the next frame goes */",
            "volatile uint8_t is_full;",
        )
        return f"{block('typedef struct', *members)} jf_stream;"

    def reset(self) -> list[str]:
        return ["s->next = 0;", f"{RESTART.format(-self.framing.skipped)};"]

    def push(self, unit: Unit) -> list[str]:
        framing, (codes,) = self.framing, graph.rewritten([self.codes], for_c)
        f = Function(unit, [])
        with f.within(codes, "window", "s->samples"):
            f.stream(codes, dense=True)(lambda j, value: f.line(f"frame[{j}] = {value};"))
        return [
            loop(
                "c",
                framing.n_channels,
                f"if (!jf_is_finite(sample[c])) return {RESTART.format(-framing.skipped)}, 0;",
                "if (s->n_taken < 0) continue;",
                f"s->samples[s->n_taken * {framing.n_channels} + (int32_t)c] = sample[c];",
            ),
            f"if (++s->n_taken < {framing.frame}) return 0;",
            "float *const frame = s->frames + s->next;",
            *(line[4:] for line in f.lines),
            "s->n_taken = 0;",
            f"s->next = (s->next + {framing.width}) % {self.ring};",
            f"if (!s->is_full) s->is_full = ++s->n_frames == {framing.n_frames};",
            "return s->is_full;",
        ]

    def from_frames(self, output: Node) -> tuple[list[str], Node]:
        """Return the lines that lay the latest frames out as `x`, and the output for those."""

        def cut(node: Node) -> Node:
            is_frames = node.attributes.get("framing") is self.framing
            return Node("numbers", node.width) if is_frames else node

        lines = [
            f"float x[{self.frames.width}];",
            "int32_t at;",
            "if (!s->is_full) return -1;",
            "do at = s->next; /* an interrupt may come between its bytes */",
            "while (at != s->next);",
            loop(
                "j",
                self.frames.width,
                f"x[j] = s->frames[(at + {self.framing.width} + (int32_t)j) % {self.ring}];",
            ),
        ]
        return lines, graph.rewritten([output], cut)[0]
