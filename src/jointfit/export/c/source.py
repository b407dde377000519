"""A model's C as text: its functions, its names, and the comment that says how to call it."""

import re
from functools import cached_property
from importlib.resources import files
from textwrap import indent
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from jointfit.export.c.categories import finder
from jointfit.export.c.estimate import usage_of
from jointfit.export.c.floats import FloatCode
from jointfit.export.c.integer import IntegerCode
from jointfit.export.c.self_test import self_test
from jointfit.export.c.stream import STREAM_METHODS, signal_lines, signal_sizes, stream_signature
from jointfit.export.program import UNKNOWN, Program
from jointfit.graph.operations import TEXT_READERS
from jointfit.integer.budget import CHIPS, Cost
from jointfit.integer.cost import Usage
from jointfit.integer.text import TextReader
from jointfit.version import __version__

KEYWORDS = """
    auto break case char const continue default do double else enum extern float for goto if inline
    int long register restrict return short signed sizeof static struct switch typedef union
    unsigned void volatile while
"""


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
    """The C of one model. The names that the writers begin with ``jf_`` are given its own."""

    def __init__(self, program: Program, name: str) -> None:
        check_name(name)
        self.name = name
        self.program = program = program.marking_unknown()
        readers = program.nodes(*TEXT_READERS)
        self.texts = sorted({node.inputs[0]["position"] for node in readers})
        self.dates = sorted({node.inputs[0]["position"] for node in program.nodes("calendar")})
        self.takes_text = len(program.columns) == 1 and bool(self.texts)
        arguments = {
            at: "x" if self.takes_text else f"texts[{k}]" for k, at in enumerate(self.texts)
        }
        arguments |= {at: f"dates[{k}]" for k, at in enumerate(self.dates)}
        self.arguments = arguments
        self.code = IntegerCode.of(program) or FloatCode(program, arguments, [*self.inputs])
        self.categories, self.methods = self.code.categories, [*self.code.bodies]
        self.matched = {at: one for at, one in program.matched.items() if self.categories.get(at)}

    @property
    def n_bytes(self) -> int:
        return self.code.data.n_bytes

    @property
    def is_integer(self) -> bool:
        return isinstance(self.code, IntegerCode)

    @property
    def bound_method(self) -> str:
        """The one that a budget binds."""
        return "predict_int" if "predict_int" in self.methods else self.methods[0]

    def usage(self, method: str) -> Usage:
        if isinstance(self.code, IntegerCode):
            return self.code.usage(method)
        f = self.code.functions[method]
        stack = f.stack + f.scratch + (self.code.stream.n_bytes if self.code.stream else 0)
        in_floats = [one for one in self._helpers if one not in self.code.integer_helpers]
        own = usage_of(self.code.bodies[method], in_floats, self.n_bytes, stack)
        own = sum((run.usage() for run in self.code.unit.runs.values()), own)
        scans = (TextReader(node["trie"]).usage().scan for node in self.program.nodes("term_flags"))
        return sum((scan._replace(data=0) for scan in scans), own)

    def cost(self, chip: str) -> Cost:
        return self.usage(self.bound_method).on(chip)

    def numbers(self, cells: list[np.ndarray]) -> np.ndarray:
        """Return the argument x for each row, from the `cells` of the program."""
        numbers = np.zeros((len(cells[0]), len(cells)), np.float32)
        for at, column in enumerate(self.program.columns):
            if at in self.categories:
                places = {name: k for k, name in enumerate(self.categories[at])} | {"": np.nan}
                numbers[:, at] = [places.get(cell, -1) for cell in cells[at]]
            elif column.kind == "numbers":
                with np.errstate(all="ignore"):
                    numbers[:, at] = cells[at]
        return numbers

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

    def signature(self, method: str) -> str:
        arguments = [kind + name for name, kind in self.inputs.items()]
        if method == "self_test":
            arguments = ["void"]
        elif method in STREAM_METHODS:
            return stream_signature(self, method)
        elif method == "predict_int":
            arguments = ["const int16_t *x", "int32_t *y"][
                : 2 - self.program.gives_index("predict")
            ]
        elif not self.program.gives_index(method):
            arguments.append("float *y")
        return f"int {self.name}_{method}({', '.join(arguments)})"

    def finder_signature(self, at: int) -> str:
        return f"float {self.name}_category_{at}(const char *name)"

    def single_header(self) -> str:
        """Return a header that holds everything."""
        parts = (
            *self._types,
            *self._names("JOINTFIT_UNUSED static "),
            *self._definitions("static inline "),
        )
        return self._header(self._includes, *parts)

    def pair(self, header_name: str) -> tuple[str, str]:
        """Return a header of declarations, and the C file that includes it by that name."""
        if re.search(r"""["'\\\x00-\x1f]|\?\?""", header_name):
            raise ValueError(
                f"C cannot include a file named {header_name!r}. Choose a plainer name."
            )
        declared = [f"extern {self._declared(name)};" for name in self._strings]
        declared += [f"{self.signature(method)};" for method in (*self.methods, "self_test")]
        declared += [f"{self.finder_signature(at)};" for at in self.matched]
        header = self._header(
            "#include <stdint.h>",
            *self._types,
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            "\n".join(declared),
            "#ifdef __cplusplus\n}\n#endif",
        )
        opening = (
            f"/* The model that jointfit {__version__} wrote. Its header says how to call it. */"
        )
        parts = (
            opening,
            f'#include "{header_name}"',
            self._includes,
            *self._names(""),
            *self._definitions(""),
        )
        return header, "\n\n".join(parts) + "\n"

    @property
    def _types(self) -> list[str]:
        """Those that the caller needs."""
        if self.code.stream is None or "push" not in self.methods:
            return []
        return [self.code.stream.type.replace("jf_stream", f"{self.name}_stream")]

    @property
    def _includes(self) -> str:
        """Integers need no library, unless a gap must be written."""
        return FloatCode.includes if self.categories else self.code.includes

    @cached_property
    def _helpers(self) -> list[str]:
        """The model's own, after those of the runtime that are needed."""
        helpers = [*self.code.helpers]
        needed = "".join([*helpers, *map("".join, self.code.bodies.values())])
        for part in self.code.runtime.split("\n\n")[:0:-1]:
            defined = re.search(r"jf_\w+(?=[(;])", part)
            if defined and re.search(rf"{defined[0]}\b", needed):
                helpers.insert(0, part.strip())
                needed += part
        return helpers

    @cached_property
    def _bodies(self) -> dict[str, list[str]]:
        return self.code.bodies | {"self_test": [self_test(self)]}

    def _definitions(self, prefix: str) -> list[str]:
        """Return the data, the helpers that are needed, and the functions."""

        def named(code: str) -> str:
            public = "|".join(["data", "stream", *self.methods])
            return re.sub(
                rf"\bjf_(?:({public})\b)?",
                lambda m: f"{self.name}_{m[1]}" if m[1] else f"jf_{self.name}_",
                code,
            )

        helpers, bodies = self._helpers, self._bodies
        texts = {one: named("\n".join(filter(None, lines))) for one, lines in bodies.items()}
        data = self.code.data.definition().replace("jf_data", f"{self.name}_data")
        functions = [
            f"{prefix}{self.signature(m)} {{\n{indent(t, '    ')}\n}}" for m, t in texts.items()
        ]
        if self.matched:
            names = (name for at in self.matched for name in self.categories[at])
            functions += [
                named(finder(names, quoted)),
                *(prefix + self._finder(at) for at in self.matched),
            ]
        return [part for part in (data, *map(named, helpers), *functions) if part]

    def _finder(self, at: int) -> str:
        gaps = "".join(f" || !strcmp(name, {quoted(gap)})" for gap in self.matched[at]["gaps"])
        known = f"{self.name}_categories_{at}, {len(self.categories[at])}"
        return (
            f"{self.finder_signature(at)} {{\n    if (!name{gaps}) return NAN;\n"
            f"    return jf_{self.name}_category(name, {known});\n}}"
        )

    @cached_property
    def _strings(self) -> dict[str, list[Any]]:
        arrays = {f"categories_{at}": known for at, known in self.categories.items()}
        if is_classifier(self.program.model):
            arrays = {"classes": [*self.program.model.classes_]} | arrays
        return {f"{self.name}_{name}": strings for name, strings in arrays.items() if strings}

    def _declared(self, name: str) -> str:
        return f"const char *const {name}[{len(self._strings[name])}] JOINTFIT_FLASH"

    def _names(self, prefix: str) -> list[str]:
        """Return the arrays of strings. Only a string with a name can lie in program memory."""
        return [
            "".join(
                f"static const char {name}_{k}_text[] JOINTFIT_FLASH = {quoted(one)};\n"
                for k, one in enumerate(strings)
            )
            + f"{prefix}{self._declared(name)} = {{\n"
            + "".join(f"    {name}_{k}_text,\n" for k in range(len(strings)))
            + "};"
            for name, strings in self._strings.items()
        ]

    def _sizes(self) -> dict[str, int]:
        model = self.program.model
        widths = {method: node.width for method, node in self.program.outputs.items()}
        n_classes = len(model.classes_) if is_classifier(model) else 0
        shift = {"UNKNOWN": UNKNOWN} if self.program.marks_unknown else {}
        if (
            isinstance(self.code, IntegerCode)
            and "predict_int" in self.methods
            and not self.program.has_labels
        ):
            shift["OUTPUT_SHIFT"] = -int(self.code.net.exponents[0])
        return (
            shift
            | {
                "N_FEATURES": len(self.program.columns),
                "N_CLASSES": n_classes,
                "N_OUTPUTS": widths.get("decision_function", n_classes or widths.get("predict", 0)),
                "N_COORDINATES": widths.get("transform", 0),
            }
            | signal_sizes(self)
            | {f"N_CATEGORIES_{at}": len(known) for at, known in self.categories.items()}
        )

    def _header(self, includes: str, *parts: str) -> str:
        guard, upper = f"JOINTFIT_{self.name}_H", self.name.upper()
        sizes = "\n".join(
            f"#define {upper}_{name} {size if size >= 0 else f'({size})'}"
            for name, size in self._sizes().items()
        )
        portable = files(__package__).joinpath("portable.h").read_text().strip()
        opening = f"{self._comment()}\n#ifndef {guard}\n#define {guard}"
        return "\n\n".join([opening, includes, portable, sizes, *parts, "#endif"]) + "\n"

    def _comment(self) -> str:
        lines = [
            f"A model that jointfit {__version__} wrote as C99. It also compiles as C++.",
            "",
        ]
        for method in (one for one in self.methods if one not in STREAM_METHODS):
            lines += [f"{self.signature(method)};", f"    {self._result(method)}"]
        lines += [
            "Each returns -1 for a row that the model refuses.",
            "",
            f"{self.signature('self_test')};",
            "    Returns 0 if this build gives Python's answers to some made-up rows.",
            "",
            *(signal_lines(self, quoted) or self._row()),
            "",
            f"Flash: {self.n_bytes} bytes of constant data, and the code that you call.",
        ]
        for method in dict.fromkeys([self.bound_method, self.methods[0]]):
            usage = self.usage(method)
            lines.append(f"Built at -Os, a program that calls {self.name}_{method} takes at most:")
            for chip in CHIPS:
                _, flash, ram, count = usage.on(chip)
                lines.append(
                    f"    {chip:<9} {flash:6} bytes of flash, {ram:4} of stack, "
                    f"{count:7} instructions"
                )
        lines += [
            "Labels need no floating-point routine."
            if self.is_integer
            else "Link with the maths library (-lm).",
            "Nothing is allocated, and no state is hidden, so calls may run at the same time.",
            "On an AVR, names lie in program memory: pass JOINTFIT_STRING(names[k]) to strcpy_P.",
        ]
        return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */"

    def _result(self, method: str) -> str:
        if method == "predict_int":
            same = "The same for a row of whole numbers"
            is_shifted = not self.program.has_labels
            return same + f", with y times 2^{self.name.upper()}_OUTPUT_SHIFT" * is_shifted + "."
        if method == "score_samples":
            return "Writes to y a score that is negative for an unusual row, and returns 0."
        if self.program.gives_index(method) and not is_classifier(self.program.model):
            return "Returns 1 for an ordinary row, and 0 for an outlier."
        if self.program.gives_index(method):
            unknown = f", or {self.name.upper()}_UNKNOWN" * self.program.marks_unknown
            return f"Returns an index into {self.name}_classes{unknown}."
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
            if at in self.categories:
                role = f"an index into {self.name}_categories_{at}, or -1 if it is not there"
                role += f", as {self.name}_category_{at}(name) gives it" * (at in self.matched)
            else:
                role = "a number" if column.kind == "numbers" else "ignored"
            if at in self.arguments:
                kind = "UTF-8, or NULL" if at in self.texts else "seconds since 1970, or INT64_MIN"
                role += f"; {self.arguments[at]} is {kind} for a gap"
            lines.append(f"    x[{at}], {quoted(column.name)}: {role}")
        return lines
