"""A model's C as text: its functions, its names, and the comment that says how to call it."""

import re
from importlib.resources import files
from typing import Any

from sklearn.base import is_classifier

from jointfit.export.c import operations, terms, text, words  # noqa: F401
from jointfit.export.c.categories import finder
from jointfit.export.c.function import Function, Unit
from jointfit.export.c.rewrites import for_c
from jointfit.export.program import Program
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node
from jointfit.version import __version__

# Saved registers and scalars, and the frames of the maths library, on a 32-bit processor.
FRAME_BYTES = 256
KEYWORDS = """
    auto break case char const continue default do double else enum extern float for goto if inline
    int long register restrict return short signed sizeof static struct switch typedef union
    unsigned void volatile while
"""
INCLUDES = "#include <math.h>\n#include <stdint.h>\n#include <string.h>"


def check_name(name: str) -> None:
    is_word = isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    if not is_word or name in KEYWORDS.split():
        raise ValueError(
            f"The name {name!r} is not a C identifier. Use ASCII letters, digits and underscores, "
            "begin with a letter, and avoid C's keywords."
        )


def quoted(name: Any) -> str:
    """Return a C string in UTF-8. With no * or ?, it can end no comment and start no trigraph."""
    data = str(name).encode(errors="backslashreplace")
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\*?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'


class Source:
    """The C of one model. In the text that the writers give, ``jf_`` stands for its name."""

    def __init__(self, program: Program, name: str) -> None:
        check_name(name)
        self.program, self.name = program, name
        readers = program.nodes(*graph.TEXT_READERS)
        self.texts = sorted({node.inputs[0]["position"] for node in readers})
        self.dates = sorted({node.inputs[0]["position"] for node in program.nodes("calendar")})
        self.takes_text = len(program.columns) == 1 and bool(self.texts)
        arguments = {
            at: "x" if self.takes_text else f"texts[{k}]" for k, at in enumerate(self.texts)
        }
        arguments |= {at: f"dates[{k}]" for k, at in enumerate(self.dates)}
        self.unit = Unit(_categories(program), arguments)
        self.matched = {
            at: one for at, one in program.matched.items() if self.unit.categories.get(at)
        }
        self.functions = {method: self._function(method) for method in program.outputs}

    @property
    def n_bytes(self) -> int:
        return self.unit.data.n_bytes

    @property
    def inputs(self) -> dict[str, str]:
        """The type of each argument that holds the row, by its name."""
        if self.takes_text:
            return {"x": "const char *"}
        return (
            {"x": "const float *"}
            | ({"texts": "const char *const *"} if self.texts else {})
            | ({"dates": "const int64_t *"} if self.dates else {})
        )

    def stack(self, method: str) -> int:
        return self.functions[method].stack + self.functions[method].scratch + FRAME_BYTES

    def signature(self, method: str) -> str:
        arguments = [kind + name for name, kind in self.inputs.items()]
        if not self.program.gives_index(method):
            arguments.append("float *y")
        return f"int {self.name}_{method}({', '.join(arguments)})"

    def finder_signature(self, at: int) -> str:
        return f"float {self.name}_category_{at}(const char *name)"

    def single_header(self) -> str:
        """Return a header that holds everything."""
        unused = "#ifdef __GNUC__\n__attribute__((unused))\n#endif\n"
        names = [f"{unused}static {head} = {body};" for head, body in self._names().items()]
        return self._header(INCLUDES, *names, *self._definitions("static inline "))

    def pair(self, header_name: str) -> tuple[str, str]:
        """Return a header of declarations, and the C file that includes it by that name."""
        if re.search(r"""["'\\\x00-\x1f]|\?\?""", header_name):
            raise ValueError(
                f"C cannot include a file named {header_name!r}. Choose a plainer name."
            )
        declared = [f"extern {head};" for head in self._names()]
        declared += [f"{self.signature(method)};" for method in self.functions]
        declared += [f"{self.finder_signature(at)};" for at in self.matched]
        header = self._header(
            "#include <stdint.h>",
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            "\n".join(declared),
            "#ifdef __cplusplus\n}\n#endif",
        )
        names = [f"{head} = {body};" for head, body in self._names().items()]
        opening = (
            f"/* The model that jointfit {__version__} wrote. Its header says how to call it. */"
        )
        parts = opening, f'#include "{header_name}"', INCLUDES, *names, *self._definitions("")
        return header, "\n\n".join(parts) + "\n"

    def _function(self, method: str) -> Function:
        output = self.program.outputs[method]
        output, *conditions = graph.rewritten([output, *graph.refusals(output)], for_c)
        f = Function(self.unit, [output, *conditions])
        f.line(" ".join(f"(void){name};" for name in self.inputs))
        for condition in conditions:
            f.stream(condition)(lambda at, value: f.line(f"if ({value} != 0.0f) return -1;"))
        if self.program.gives_index(method):
            f.line(f"return (int){f.element(output)('0')};")
            return f
        stream = f.stream(output)
        if output.sparse:
            f.line(f"memset(y, 0, {output.width} * sizeof *y);")
        stream(lambda at, value: f.line(f"y[{at}] = {value};"))
        f.line("return 0;")
        return f

    def _definitions(self, prefix: str) -> list[str]:
        """Return the data, the helpers that are needed, and the functions."""
        helpers = [definition for _, definition in self.unit.helpers.values()]
        bodies = {method: "\n".join(f.lines) for method, f in self.functions.items()}
        needed = "".join([*helpers, *bodies.values()])
        for part in files(__package__).joinpath("runtime.h").read_text().split("\n\n")[:0:-1]:
            defined = re.search(r"jf_\w+(?=[(;])", part)
            if defined and re.search(rf"{defined[0]}\b", needed):
                helpers.insert(0, part.strip())
                needed += part

        def named(code: str) -> str:
            return re.sub(r"\bjf_", f"{self.name}_", code)

        data = self.unit.data.definition().replace("jf_data", f"{self.name}_data")
        functions = [f"{prefix}{self.signature(m)} {{\n{named(b)}\n}}" for m, b in bodies.items()]
        if self.matched:
            names = (name for at in self.matched for name in self.unit.categories[at])
            functions += [
                named(finder(names, quoted)),
                *(prefix + self._finder(at) for at in self.matched),
            ]
        return [part for part in (data, *map(named, helpers), *functions) if part]

    def _finder(self, at: int) -> str:
        gaps = "".join(f" || !strcmp(name, {quoted(gap)})" for gap in self.matched[at]["gaps"])
        known = f"{self.name}_categories_{at}, {len(self.unit.categories[at])}"
        return (
            f"{self.finder_signature(at)} {{\n    if (!name{gaps}) return NAN;\n"
            f"    return {self.name}_category(name, {known});\n}}"
        )

    def _names(self) -> dict[str, str]:
        """Return the declaration and the value of each array of strings."""
        arrays = {f"categories_{at}": known for at, known in self.unit.categories.items()}
        if is_classifier(self.program.model):
            arrays = {"classes": [*self.program.model.classes_]} | arrays
        return {
            f"const char *const {self.name}_{name}[{len(strings)}]": "{\n"
            + "".join(f"    {quoted(string)},\n" for string in strings)
            + "}"
            for name, strings in arrays.items()
            if strings
        }

    def _sizes(self) -> dict[str, int]:
        model = self.program.model
        widths = {method: node.width for method, node in self.program.outputs.items()}
        n_classes = len(model.classes_) if is_classifier(model) else 0
        return {
            "N_FEATURES": len(self.program.columns),
            "N_CLASSES": n_classes,
            "N_OUTPUTS": widths.get("decision_function", n_classes or widths.get("predict", 0)),
            "N_COORDINATES": widths.get("transform", 0),
        } | {f"N_CATEGORIES_{at}": len(known) for at, known in self.unit.categories.items()}

    def _header(self, includes: str, *parts: str) -> str:
        guard, upper = f"JOINTFIT_{self.name}_H", self.name.upper()
        sizes = "\n".join(f"#define {upper}_{name} {size}" for name, size in self._sizes().items())
        opening = f"{self._comment()}\n#ifndef {guard}\n#define {guard}"
        return "\n\n".join([opening, includes, sizes, *parts, "#endif"]) + "\n"

    def _comment(self) -> str:
        lines = [
            f"A model that jointfit {__version__} wrote as C99. It also compiles as C++.",
            "",
        ]
        for method in self.functions:
            lines += [f"{self.signature(method)};", f"    {self._result(method)}"]
        lines += ["Each returns -1 for a row that the model refuses.", "", *self._row(), ""]
        lines += [
            f"Flash: {self.n_bytes} bytes of constant data, and the code of the functions that you",
            "call. Unused names are dropped. Link with the maths library (-lm).",
            "Stack on a 32-bit processor, at most about:",
            *(f"    {self.stack(method)} bytes for {method}" for method in self.functions),
            "Nothing is allocated, and no state is kept, so calls may run at the same time.",
        ]
        return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */"

    def _result(self, method: str) -> str:
        if self.program.gives_index(method):
            return f"Returns an index into {self.name}_classes."
        size, what = {
            "predict": (
                "OUTPUTS",
                "labels, 0 or 1," if is_classifier(self.program.model) else "values",
            ),
            "predict_proba": ("CLASSES", "probabilities"),
            "decision_function": ("OUTPUTS", "scores"),
            "transform": ("COORDINATES", "coordinates"),
        }[method]
        return f"Writes {self.name.upper()}_N_{size} {what} to y, and returns 0."

    def _row(self) -> list[str]:
        if self.takes_text:
            return ["x is a text in UTF-8, which ends with a zero. Malformed text is refused."]
        lines = [f"x has {self.name.upper()}_N_FEATURES values. NaN is a gap."]
        for at, column in enumerate(
            self.program.columns if hasattr(self.program.sample, "columns") else ()
        ):
            if at in self.unit.categories:
                role = f"an index into {self.name}_categories_{at}, or -1 if it is not there"
                role += f", as {self.name}_category_{at}(name) gives it" * (at in self.matched)
            else:
                role = "a number" if column.kind == "numbers" else "ignored"
            if at in self.unit.arguments:
                kind = "UTF-8, or NULL" if at in self.texts else "seconds since 1970, or INT64_MIN"
                role += f"; {self.unit.arguments[at]} is {kind} for a gap"
            lines.append(f"    x[{at}], {quoted(column.name)}: {role}")
        return lines


def _categories(program: Program) -> dict[int, list[str]]:
    """Return the categories that the model knows in each column, in its encoder's order."""
    known: dict[int, dict[str, None]] = {}
    lookups: list[Node] = sorted(program.nodes("lookup"), key=lambda node: -len(node["values"]))
    for node in lookups:
        known.setdefault(node.inputs[0]["position"], {}).update(dict.fromkeys(node["values"]))
    return {at: [name for name in known[at] if name] for at in sorted(known)}
