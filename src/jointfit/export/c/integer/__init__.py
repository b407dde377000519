"""The C of a model that is all integers: its public functions, which share those of its net."""

from textwrap import wrap
from typing import Any, Self

from jointfit.export.c.data import Data, literal
from jointfit.export.c.integer.expressions import block, entry, loop
from jointfit.export.c.integer.net import NetCode, integer_runtime
from jointfit.export.c.terms import with_text_routines
from jointfit.export.program import UNKNOWN, Program
from jointfit.features.tables.origins import origins_of
from jointfit.integer.cost import Usage
from jointfit.integer.inputs import Origins
from jointfit.integer.signals import SignalReader
from jointfit.integer.step import IntegerStep
from jointfit.integer.text import TextReader
from jointfit.integer.unknown import OCTAVE

REFUSAL = "if (row.is_refused) return -1;"


class IntegerCode(NetCode):
    """The data, the helpers and the bodies of the public functions. See `source.FloatCode`."""

    # The model needs neither of the last two, but its caller may want NAN.
    includes = (
        "#include <stdint.h>\n#if __STDC_HOSTED__\n#include <math.h>\n#include <string.h>\n#endif"
    )

    def __init__(self, step: IntegerStep, origins: Origins, methods: list[str], row: str) -> None:
        """`row` is the arguments from which the reader begins."""
        super().__init__(net := step.net, origins, Data())
        self.step, self.categories, self._arguments = step, origins.categories, row
        self.helpers += [self._label()] if net.kind == "classes" else []
        methods = [*methods[:1], *["predict_int"] * net.takes_integers, *methods[1:]]
        self.bodies = {method: getattr(self, f"_{method}")() for method in methods}
        if self.stream and net.reader.streams:
            answer = self.bodies["predict_int" if net.takes_integers else "predict"]
            self.bodies |= self.stream.stream_bodies(answer)

    @classmethod
    def of(cls, program: Program) -> Self | None:
        """Return the code of a model that is an integer net, alone or behind a table's encoder."""
        model, front = program.model, []
        if hasattr(model, "encoder_"):
            model, front = model.estimator_, [model.encoder_]
        if getattr(model, "_integer", None) is None:
            return None
        *front, step = *front, *(step for _, step in model._pipeline().steps)
        origins: Any = Origins.of_matrix(len(program.columns))
        if isinstance(step.net.reader, TextReader):
            row = "x" if len(program.columns) == 1 else "((void)x, texts[0])"
            return cls(step, origins, [*program.outputs], row)
        if isinstance(step.net.reader, SignalReader):
            return cls(step, origins, [*program.outputs], "x")
        if front:
            origins = origins_of(front[0], [column.name for column in program.columns])
        if (
            origins is None
            or (origins.is_trend[step.net.reader.column] != step.net.reader.is_trend).any()
        ):
            return None
        if any(program.columns[at].kind != "strings" for at in origins.categories):
            return None
        return cls(step, origins, [*program.outputs], "x" + ", dates" * bool(origins.dates))

    @property
    def runtime(self) -> str:
        return with_text_routines(integer_runtime())

    def usage(self, method: str) -> Usage:
        return self.net.usage(self.origins, method == "predict_int")

    def _label(self) -> str:
        net = self.net
        lines = [f"int32_t scores[{net.width}];", "jf_scores(read, row, scores);"]
        if net.guard is not None:
            label = "best" if net.width > 1 else f"scores[0] > {net.cut(self.step.threshold)}"
            lines += ["int best;", f"if (jf_known(read, row, scores, &best) < 0) return {UNKNOWN};"]
            lines.append(f"return {label};")
        elif net.nearest is not None:
            lines, array = self.calls(net.branches[0][:-1])
            lines.append(f"return jf_{self.names[net.nearest]}_label({array});")
        elif net.width == 1:
            lines.append(f"return scores[0] > {net.cut(self.step.threshold)};")
        else:
            higher = "if (scores[j] > top) top = scores[best = j];"
            highest = block(f"for (int j = 1; j < {net.width}; j++)", higher)
            lines += ["int32_t top = scores[0];", "int best = 0;", highest, "return best;"]
        return block("JOINTFIT_INLINE int jf_label(jf_reader *read, jf_row *row)", *lines)

    @property
    def _row(self) -> list[str]:
        return ["jf_row row;", f"jf_begin(&row, {self._arguments});"]

    def _from_scores(self, *lines: str) -> list[str]:
        scores = f"int32_t scores[{self.net.width}];"
        return [
            scores,
            *self._row,
            "jf_scores(jf_read, &row, scores);",
            REFUSAL,
            *lines,
            "return 0;",
        ]

    def _each(self, value: str) -> str:
        return loop("j", self.net.width, f"y[j] = {value};")

    def _predict(self) -> list[str]:
        net = self.net
        if net.kind == "classes":
            return [
                *self._row,
                "const int label = jf_label(jf_read, &row);",
                "return row.is_refused ? -1 : label;",
            ]
        if net.kind == "labels":
            return self._from_scores(
                self._each(f"scores[j] > {net.cut(self.step.threshold)} ? 1.0f : 0.0f")
            )
        value = (
            f"jf_real(scores[j], (int){entry(self.data, 'output_exponents', net.exponents, 'j')})"
        )
        return self._from_scores(
            self._each(f"jf_exp({value})" if net.kind == "logarithms" else value)
        )

    def _predict_int(self) -> list[str]:
        net, row = (
            self.net,
            ["jf_row row;", "jf_begin_int(&row, x);" if self.stream else "row.x = x;"],
        )
        if net.kind == "classes":
            return [*row, "return jf_label(jf_read_int, &row);"]
        labels = (
            self._each(f"y[j] > {net.cut(self.step.threshold)}") if net.kind == "labels" else ""
        )
        return [*row, "jf_scores(jf_read_int, &row, y);", labels, "return 0;"]

    def _decision_function(self) -> list[str]:
        return self._from_scores(self._each(f"(float)scores[j] * {literal(self.net.unit[0])}"))

    def _score_samples(self) -> list[str]:
        if self.net.guard is None:
            return self._decision_function()
        known = "(float)jf_known(jf_read, &row, scores, &best)"
        return [
            "int best;",
            *self._from_scores(f"y[0] = {known} * {literal(1 / OCTAVE)};", REFUSAL),
        ]

    def _predict_proba(self) -> list[str]:
        net, unit = self.net, literal(self.net.unit[0])
        if net.kind == "labels":
            return self._from_scores(
                self._each(f"1.0f / (1.0f + jf_exp((float)scores[j] * -{unit}))")
            )
        if net.width == 1:
            lines = (
                f"y[{k}] = 1.0f / (1.0f + jf_exp((float)scores[0] * {sign}{unit}));"
                for k, sign in enumerate(("", "-"))
            )
            return self._from_scores(*lines)
        return self._from_scores(
            "int32_t top = scores[0];",
            "float total = 0.0f;",
            loop("j", net.width, "if (scores[j] > top) top = scores[j];"),
            loop(
                "j",
                net.width,
                f"total += y[j] = jf_exp((float)((uint32_t)top - (uint32_t)scores[j]) * -{unit});",
            ),
            self._each("y[j] / total"),
        )

    def _transform(self) -> list[str]:
        (calls, whole), (_, *vectors) = self.coordinates(), self.net.coordinates
        constants, terms = [], []
        for name, values in zip(("unit", "zero"), vectors, strict=True):
            if (values == values[0]).all():
                terms.append(literal(values[0]))
                continue
            cells = "\n    ".join(wrap(", ".join(map(literal, values)), 92))
            constants.append(
                f"static const float {name}[{len(values)}] JOINTFIT_FLASH = {{\n    {cells}\n}};"
            )
            terms.append(f"JOINTFIT_FLOAT32({name}[j])")
        value = f"(float){whole} * {' + '.join(terms)}"
        return [
            *constants,
            *self._row,
            *calls,
            loop("j", len(vectors[0]), f"y[j] = {value};"),
            "return -row.is_refused;",
        ]
