"""The C of a model that computes in floats: a function for each method, written from the graph."""

from dataclasses import replace
from importlib.resources import files

from jointfit.export.c import operations, text, words  # noqa: F401
from jointfit.export.c.float_stream import FloatStream
from jointfit.export.c.function import Function, Unit
from jointfit.export.c.rewrites import for_c
from jointfit.export.c.runs import RunCode, RunStream, prefixed_runtime, without_formula
from jointfit.export.c.terms import with_text_routines
from jointfit.export.program import Program
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node


class FloatCode:
    """The `data`, the `helpers` and the `bodies` of the public functions, by method.

    `arguments` has the expression of each column of text or dates, and `inputs` their names.
    """

    includes = "#include <math.h>\n#include <stdint.h>\n#include <string.h>"

    def __init__(self, program: Program, arguments: dict[int, str], inputs: list[str]) -> None:
        outputs = graph.rewritten([*program.outputs.values()], without_formula)
        program = replace(program, outputs=dict(zip(program.outputs, outputs, strict=True)))
        self.unit = unit = Unit(_categories(program), arguments)
        self.data, self.categories = unit.data, unit.categories
        for node in program.nodes("integers"):
            if node["net"] not in unit.runs:
                unit.runs[node["net"]] = RunCode(node, unit)
        self.functions = {one: self._function(program, one, inputs) for one in program.outputs}
        self.bodies = {one: [line[4:] for line in f.lines] for one, f in self.functions.items()}
        stream = RunStream.of(unit) or FloatStream.of(program)
        self.stream = stream = stream if "predict" in program.outputs else None
        if stream is not None:
            lines, output = stream.from_frames(program.outputs["predict"])
            f = self._function(replace(program, outputs={"predict": output}), "predict", [])
            self.bodies |= {"reset": stream.reset(), "push": stream.push(unit)}
            self.bodies["predict_stream"] = [*lines, *(line[4:] for line in f.lines)]
        self.integer_helpers = [one for run in unit.runs.values() for one in run.helpers]
        self.helpers = [*self.integer_helpers, *(code for _, code in unit.helpers.values())]

    @property
    def runtime(self) -> str:
        runtime = with_text_routines(files(__package__).joinpath("runtime.h").read_text())
        return f"{runtime}\n{prefixed_runtime()}" if self.unit.runs else runtime

    def _function(self, program: Program, method: str, inputs: list[str]) -> Function:
        output = program.outputs[method]
        output, *conditions = graph.rewritten([output, *graph.refusals(output)], for_c)
        f = Function(self.unit, [output, *conditions])
        f.line(" ".join(f"(void){name};" for name in inputs))
        for condition in conditions:
            f.stream(condition)(lambda at, value: f.line(f"if ({value} != 0.0f) return -1;"))
        if program.gives_index(method):
            f.line(f"return (int){f.element(output)('0')};")
            return f
        stream = f.stream(output)
        if output.sparse:
            f.line(f"memset(y, 0, {output.width} * sizeof *y);")
        stream(lambda at, value: f.line(f"y[{at}] = {value};"))
        f.line("return 0;")
        return f


def _categories(program: Program) -> dict[int, list[str]]:
    """Return the categories that the model knows in each column, in its encoder's order."""
    known: dict[int, dict[str, None]] = {}
    lookups: list[Node] = sorted(program.nodes("lookup"), key=lambda node: -len(node["values"]))
    for node in lookups:
        known.setdefault(node.inputs[0]["position"], {}).update(dict.fromkeys(node["values"]))
    return {at: [name for name in known[at] if name] for at in sorted(known)}
